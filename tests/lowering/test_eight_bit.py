"""Models that come quantized stay in 8 bits wherever NNAPI allows."""

import numpy as np
import pytest

from tests.harness import Refused, check, f32, ints, onnx_model, operations

AROUND = "d = DequantizeLinear(x, s, z) {} y = QuantizeLinear(r, t, z)"


def convert(
    text, level, dtype=np.uint8, result_scale=0.03, shape=(1, 4, 6, 6), expect=None, **more
):
    limits = np.iinfo(dtype)
    inputs = {"x": ints(*shape, low=limits.min, high=limits.max, dtype=dtype)}
    grid = {"s": np.float32(0.04), "t": np.float32(result_scale), "z": dtype(limits.min + 120)}
    return check(
        onnx_model(AROUND.format(text), inputs, grid | more), inputs, level, expect, steps=1
    )


def is_all_8_bit(program):
    return not any(o.type.is_tensor and o.type.dtype.kind == "f" for o in program.model.operands)


@pytest.mark.parametrize("level", [29, 33])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("text", "scale", "constants"),
    [
        ("r = Identity(d)", 0.03, {}),
        ("r = HardSwish(d)", 0.03, {}),
        ("r = Sigmoid(d)", 0.008, {}),
        ("r = Abs(d)", 0.04, {}),
        ("r = Clip(d, a, b)", 0.01, {"a": np.float32(-1), "b": np.float32(1)}),
        ("r = Mul(d, d)", 0.001, {}),
        ("r = GlobalAveragePool(d)", 0.005, {}),
        ("r = ReduceMean(d, a)", 0.005, {"a": [1, 3]}),
        ("r = ReduceSum(d, a)", 0.1, {"a": [1]}),
        ("m = Mul(d, k) r = Softmax(m)", 1 / 256, {"k": np.float32(0.5)}),
        ('r = Pad<mode="reflect">(d, p)', 0.04, {"p": [0, 0, 1, 2] * 2}),
        ("r = Pad(d, p, k)", 0.04, {"p": [0, 0, 1, 2] * 2, "k": np.float32(-4.8)}),
        ('r = Resize<mode="linear">(d, , , n)', 0.04, {"n": [1, 4, 12, 12]}),
    ],
)
def test_no_float_is_left(text, scale, constants, dtype, level):
    assert is_all_8_bit(convert(text, level, dtype, scale, **constants))


@pytest.mark.parametrize(("level", "dtype"), [(27, np.uint8), (29, np.uint8), (30, np.int8)])
def test_int8_is_shifted_to_uint8_until_nnapi_has_it(level, dtype):
    program = convert("r = Add(d, d)", level, np.int8, expect="ADD")
    assert program.model.operands[program.model.inputs[0]].type.dtype == dtype
    assert (program.inputs[0].dtype, program.inputs[0].zero_point) == (np.int8, -8)


def per_channel(axis=1):
    weights = ints(6, 5, low=-127, high=127, dtype=np.int8)
    scales = f32(weights.shape[axis], low=0.001, high=0.003)
    return {"w": weights, "u": scales, "o": np.zeros(scales.shape, np.int8)}


def test_a_per_channel_dense_layer_is_a_convolution():
    text = "v = DequantizeLinear<axis=1>(w, u, o) r = MatMul(d, v)"
    convert(text, 29, expect="CONV_2D", **per_channel())
    convert(text, 28, expect=Refused("api_level=29"), **per_channel())


def test_scales_on_the_summed_axis_are_computed_in_float():
    text = "v = DequantizeLinear<axis=0>(w, u, o) r = MatMul(d, v)"
    assert "DEQUANTIZE" in operations(convert(text, 29, **per_channel(axis=0)))


def test_a_dead_channel_whose_bias_overflows_stays_in_8_bits():
    constants = per_channel()
    constants["u"][0] = 1e-12
    text = "v = DequantizeLinear<axis=1>(w, u, o) m = MatMul(d, v) r = Add(m, b)"
    convert(text, 29, expect="CONV_2D", b=f32(5), **constants)


def test_a_transposed_convolution_keeps_its_channels_scales_when_its_filter_is_padded():
    text = """v = DequantizeLinear<axis=1>(w, u, o)
              r = ConvTranspose<strides=[2,2], output_padding=[1,1]>(d, v)"""
    constants = per_channel() | {"w": ints(4, 5, 3, 3, low=-127, high=127, dtype=np.int8)}
    convert(text, 29, expect="TRANSPOSE_CONV_2D", **constants)


def test_what_has_no_8_bit_form_runs_in_float_and_is_reported():
    program = convert("r = Exp(d)", 29, result_scale=1.0, expect="DEQUANTIZE EXP QUANTIZE")
    (notice,) = program.notices
    assert notice.kind == "float"
    assert "EXP" in notice.text


def test_scales_too_far_apart_for_fixed_point_are_bridged_in_float():
    convert("r = Identity(d)", 29, result_scale=1e-9, expect="DEQUANTIZE QUANTIZE")


@pytest.mark.parametrize("level", [27, 29, 33])
@pytest.mark.parametrize("factors", [[-0.5] * 3, [-0.5, 0.25, -1]])
@pytest.mark.parametrize(("dtype", "zero_point"), [(np.uint8, 60), (np.int8, 0)])
def test_a_negative_factor_is_folded_into_weights_of_any_code(dtype, zero_point, factors, level):
    limits = np.iinfo(dtype)
    codes = np.resize([limits.min, limits.max, limits.min, 3, 100], (3, 4, 1, 1)).astype(dtype)
    constants = {"w": codes, "ws": np.float32(0.001), "wz": dtype(zero_point)}
    constants["k"] = np.float32(factors).reshape(3, 1, 1)
    expect = Refused("api_level=29") if level == 27 and len(set(factors)) > 1 else None
    text = "v = DequantizeLinear(w, ws, wz) c = Conv(d, v) r = Mul(c, k)"
    convert(text, level, result_scale=0.004, expect=expect, **constants)


def test_a_coarse_grid_that_an_old_level_imposes_is_told():
    inputs = {"x": ints(50, low=0, high=255, dtype=np.uint8)}
    grids = {"s": np.float32(0.04), "t": np.float32(2**-11), "z": np.uint8(120)}
    program = check(onnx_model(AROUND.format("r = Sigmoid(d)"), inputs, grids), inputs, 27, steps=8)
    assert any("steps of 0.0039" in notice.text for notice in program.notices)
