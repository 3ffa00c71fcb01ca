"""A right program passes, and one made from other weights fails, in every precision."""

import json
import pickle
from dataclasses import replace

import numpy as np
import onnx
import pytest
from ai_edge_litert.tools import flatbuffer_utils

import nnconv
from nnconv.program.steps import Transpose
from tests import tflite_models
from tests.examples import images, onnx_example, tflite_example
from tests.harness import f32, onnx_model


def scaled(model, name, factor):
    tensor = next(each for each in model.graph.initializer if each.name == name)
    array = onnx.numpy_helper.to_array(tensor) * np.float32(factor)
    tensor.CopyFrom(onnx.numpy_helper.from_array(array, name))
    return model


def altered_tflite(content, place, change):
    """With `change` applied to the weights of one of the operators that have any."""
    model = flatbuffer_utils.read_model_from_bytearray(content)
    graph = model.subgraphs[0]
    operator = [each for each in graph.operators if len(each.inputs) == 3][place]
    buffer = model.buffers[graph.tensors[operator.inputs[1]].buffer]
    buffer.data = change(np.array(buffer.data).view(np.int8)).astype(np.int8).view(np.uint8)
    layer = graph.tensors[operator.outputs[0]].name.decode()
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model)), layer


@pytest.mark.parametrize("level", [27, 29, 33])
def test_a_right_float_program_passes(level):
    report = nnconv.verify(onnx_example(), nnconv.convert(onnx_example(), api_level=level))
    assert report.ok and report.outputs[0].error < 1e-5
    assert str(report).endswith("PASSED: the outputs agree")


@pytest.mark.parametrize("layer", ["stem", "depthwise", "pointwise", "head"])
def test_float_weights_altered_by_two_percent_fail_at_their_layer(layer):
    program = nnconv.convert(scaled(onnx_example(), f"{layer}_weights", 1.02))
    report = nnconv.verify(onnx_example(), program)
    assert not report.ok and not report
    assert [each.name for each in report.layers if not each.ok] == [layer]
    assert report.layers[0].name == layer


@pytest.mark.parametrize("level", [29, 30])
def test_a_right_8_bit_program_passes(level):
    report = nnconv.verify(tflite_example(), nnconv.convert(tflite_example(), api_level=level))
    assert (report.ok, report.precision, report.runtime) == (True, "8-bit", "LiteRT")
    assert "a pass allows errors up to one step or 5% of an output's range" in report.notes[0]


@pytest.mark.parametrize("place", range(4))
def test_8_bit_weights_altered_by_a_tenth_fail_at_their_layer(place):
    altered, layer = altered_tflite(tflite_example(), place, lambda codes: np.rint(codes * 0.9))
    report = nnconv.verify(tflite_example(), nnconv.convert(altered))
    assert not report.ok
    assert [each.name for each in report.layers if not each.ok] == [layer]


@pytest.mark.parametrize("precision", ["uint8", "int8", "float16"])
def test_our_own_quantization_passes_unless_the_weights_differ(precision):
    options = {"quantize": precision, "api_level": 30}
    options |= {} if precision == "float16" else {"calibration": images(16)}
    right, wrong = (
        nnconv.convert(scaled(onnx_example(), "depthwise_weights", factor), **options)
        for factor in (1, 0.7)
    )
    for inputs in (None, images(4, seed=1)):
        assert nnconv.verify(onnx_example(), right, inputs).ok
        assert not nnconv.verify(onnx_example(), wrong, inputs).ok


def test_outputs_that_hide_everything_do_not_pass_wrong_weights():
    def saturated(weights):
        text = "[dense] h = Gemm(x, w, b) y = Softmax(h)"
        return onnx_model(text, {"x": f32(1, 8)}, {"w": weights, "b": np.float32([99, 0, 0])})

    report = nnconv.verify(saturated(f32(8, 3)), nnconv.convert(saturated(-f32(8, 3))))
    assert report.outputs[0].error < 1e-6
    assert not report.ok and "'dense'" in report.reason


def test_rounding_that_the_model_magnifies_is_inconclusive_and_fails_a_tolerance():
    text = "h = Gemm(x, w) k = Mul(h, big) [whole] f = Floor(k) y = Sub(k, f)"
    model = onnx_model(text, {"x": f32(4, 999)}, {"w": f32(999, 64), "big": np.float32(1e4)})
    program = nnconv.convert(
        scaled(onnx.ModelProto.FromString(model.SerializeToString()), "w", 1 + 1e-6)
    )
    report = nnconv.verify(model, program)
    assert (report.ok, report.verdict) == (False, "inconclusive")
    assert report.outputs[0].error > 0.1 and "magnifies" in report.notes[0]
    assert "INCONCLUSIVE: " in str(report) and report.summary()["verdict"] == "inconclusive"
    assert nnconv.verify(model, program, tolerance=0.01).verdict == "failed"


def test_a_near_tie_in_a_sort_is_inconclusive_until_the_scores_lie_apart():
    def ranking(gains):
        text = "s = Mul(x, gains) [sort] v, y = TopK(s, k)"
        constants = {"gains": np.float32(gains), "k": np.array([2])}
        return onnx_model(text, {"x": f32(3)}, constants, "v y")

    source, program = ranking([2.000001, 2, 2]), nnconv.convert(ranking([2, 2.000001, 2]))
    report = nnconv.verify(source, program, {"x": np.float32([1, 1, 0])})
    assert (report.ok, report.verdict) == (False, "inconclusive")
    assert "TopK 'sort'" in report.notes[0] and "well apart" in report.notes[-1]
    assert nnconv.verify(source, program, {"x": np.float32([1, 2, 0])}).verdict == "passed"


def test_nothing_but_nan_proves_nothing():
    model = onnx_model("y = Sqrt(x)", {"x": f32(2)})
    report = nnconv.verify(model, nnconv.convert(model), {"x": np.float32([-1, -2])})
    assert report.verdict == "inconclusive" and "only NaN" in report.reason


def test_a_wrong_step_at_the_boundary_fails():
    model = onnx_model("y = Tanh(x)", {"x": f32(3, 3)})
    program = nnconv.convert(model)
    (port,) = program.outputs
    transposed = replace(port, steps=(*port.steps, Transpose((1, 0))))
    assert not nnconv.verify(model, replace(program, outputs=(transposed,))).ok


def test_the_error_is_the_largest_as_a_share_of_full_scale():
    source, other = (
        onnx_model("y = Add(x, c)", {"x": f32(3)}, {"c": np.float32([0, 0, c])}) for c in (0, 0.5)
    )
    inputs = {"x": np.float32([3, -4, 0])}
    (output,) = nnconv.verify(source, program := nnconv.convert(other), inputs).outputs
    assert (output.error, output.snr_db) == pytest.approx((0.5 / 4, 20))
    verdicts = [nnconv.verify(source, program, inputs, tolerance=t).ok for t in (0.12, 0.13)]
    assert verdicts == [False, True]


def test_a_nan_on_one_side_fails_and_is_valid_json():
    source, other = (onnx_model(f"y = {op}(x)", {"x": f32(2)}) for op in ("Abs", "Sqrt"))
    report = nnconv.verify(source, nnconv.convert(other), {"x": np.float32([1, -1])}, tolerance=9)
    assert not report.ok and "NaN" in str(report)
    assert json.loads(json.dumps(report.summary(), allow_nan=False))["outputs"][0]["error"] is None
    assert pickle.loads(pickle.dumps(report)) == report


def test_wrong_indices_fail():
    source, other = (onnx_model(f"y = {op}(x)", {"x": f32(9, 4)}) for op in ("ArgMax", "ArgMin"))
    assert nnconv.verify(source, nnconv.convert(source)).ok
    assert "100.00% of the values differ" in str(nnconv.verify(source, nnconv.convert(other)))


def test_hybrid_layers_are_named_as_the_cause():
    model = tflite_models.Model()
    weights = tflite_models.symmetric(f32(8, 64))
    model.output(model.op("FULLY_CONNECTED", model.input(f32(1, 64)), weights, None, name="dense"))
    program = nnconv.convert(model.pack())
    for tolerance, ok in ((None, True), (1e-5, False)):
        report = nnconv.verify(model.pack(), program, tolerance=tolerance)
        assert report.ok == ok
        assert "hybrid" in report.notes[0] and "'dense'" in report.notes[0]


def test_another_model_is_named_as_such():
    program = nnconv.convert(onnx_model("y = Relu(x)", {"x": f32(2)}))
    with pytest.raises(nnconv.InputError, match="not made from this model: it takes 'image'"):
        nnconv.verify(onnx_example(), program)


@pytest.mark.parametrize("option", [{"tolerance": -1}, {"samples": 0}, {"inputs": []}])
def test_a_wrong_option(option):
    with pytest.raises(nnconv.InputError, match=next(iter(option))):
        nnconv.verify(onnx_example(), nnconv.convert(onnx_example()), **option)
