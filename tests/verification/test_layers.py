"""Layers are ranked by the noise that each adds, not by the noise that reaches it."""

import numpy as np
import pytest

import nnconv
from tests.harness import onnx_model

INPUTS = np.random.default_rng(1).random((8, 8, 6, 6), np.float32)


def chain(activation, change=lambda weights: None):
    random = np.random.default_rng(0)
    weights = {f"w{n}": random.normal(0.1, 0.3, (8, 8, 1, 1)).astype(np.float32) for n in range(5)}
    change(weights)
    nodes = [f"[conv{n}] c{n} = Conv(x{n}, w{n}) x{n + 1} = {activation}(c{n})" for n in range(5)]
    return onnx_model(" ".join(nodes), {"x0": INPUTS[:1]}, weights, outputs="x5")


def quantized_report(model, **options):
    program = nnconv.convert(model, quantize="uint8", calibration=INPUTS, **options)
    return program, nnconv.verify(model, program, INPUTS, by_layer=True)


def test_a_gain_of_one_percent_is_40_db_at_its_layer_and_from_there_on():
    def amplify(weights):
        weights["w1"] *= 1.01

    program = nnconv.convert(chain("Relu", amplify))
    report = nnconv.verify(chain("Relu"), program, INPUTS, by_layer=True)
    first, *others = report.layers
    assert (first.name, first.operator, first.snr_db) == ("conv1", "Conv", pytest.approx(40, 1e-3))
    assert all(each.snr_db > 100 for each in others)
    so_far = {each.name: each.accumulated_snr_db for each in report.layers}
    assert so_far["conv0"] > 100 and so_far["conv4"] == pytest.approx(40, 1e-3)


def test_an_8_bit_convolution_along_one_axis_is_compared_apart_from_the_floats_after_it():
    text = """a = QuantizeLinear(x, s, z) b = DequantizeLinear(a, s, z) w = DequantizeLinear(q, s)
        [conv] c = Conv(b, w) d = QuantizeLinear(c, s, z) e = DequantizeLinear(d, s, z)
        [after] y = Sin(e)"""
    codes = np.random.default_rng(0).integers(-20, 20, (8, 8, 3)).astype(np.int8)
    signals = INPUTS.reshape(8, 8, 36)
    constants = {"q": codes, "s": np.float32(0.02), "z": np.int8(0)}
    model = onnx_model(text, {"x": signals[:1]}, constants)
    report = nnconv.verify(model, nnconv.convert(model), signals, by_layer=True)
    errors = {each.name: each.error for each in report.layers}
    assert report.ok and "conv" in errors and errors["after"] < 1e-6


def test_float16_rounding_is_no_fault_in_a_hybrid_model():
    text = """q, s, z = DynamicQuantizeLinear(x) i = MatMulInteger(q, w, z) f = Cast <to=1> (i)
        both = Mul(s, ws) h = Mul(f, both) g = Mul(h, gain) [curve] y = Exp(g)"""
    codes = np.random.default_rng(0).integers(0, 128, (6, 6)).astype(np.uint8)
    constants = {"w": codes, "ws": np.float32(0.02), "gain": np.float32(1.5)}
    model = onnx_model(text, {"x": INPUTS[:1]}, constants)
    report = nnconv.verify(model, nnconv.convert(model, quantize="float16"), INPUTS, by_layer=True)
    curve = next(each for each in report.layers if each.name == "curve")
    assert curve.error > 1e-3 and curve.ok and report.ok


def huge_weight_on_a_dead_channel(weights):
    weights["w1"][0] = 0
    weights["w2"][:, 0] = 100


def one_channel_far_larger(weights):
    weights["w2"][0] = np.abs(weights["w2"][0]) * 100
    weights["w3"][:, 0] = 0


@pytest.mark.parametrize("plant", [huge_weight_on_a_dead_channel, one_channel_far_larger])
def test_a_layer_that_quantizes_badly_is_first(plant):
    _, report = quantized_report(chain("Elu", plant), equalize=False)
    noisiest, second, *_ = sorted(report.layers, key=lambda each: each.snr_db)
    assert noisiest.name == "conv2" and noisiest.snr_db < second.snr_db - 3
    assert noisiest in report.layers[:2]  # a bad tensor counts against both its ends


def test_equalized_channels_are_no_error():
    program, report = quantized_report(chain("Relu", one_channel_far_larger))
    assert program.options["gains"]
    assert report.ok and report.layers[0].snr_db > 30
