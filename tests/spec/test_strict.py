"""Levels and refusals by the strictest reading. The expectations are from Android's header."""

from dataclasses import replace

import numpy as np
import pytest

from nnconv.spec import checks
from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.graph import Operand, OperandType, Operation
from tests.spec.operands import bool8, f16, f32, i8, i32, operand, per_channel, single, u8

FL6, FL7 = FeatureLevel.FL6, FeatureLevel.FL7
SAME, VALID = 1, 2
IMAGE = f32(1, 4, 4, 2)
FLOAT_CONV = [IMAGE, f32(3, 1, 1, 2), f32(3)]
UINT8_CONV = [u8(1, 4, 4, 2), u8(3, 1, 1, 2), i32(3, scale=0.25)]
STRIDE_1 = [1, 1, 0]
UNIT = {"scale": 1 / 256}


@pytest.mark.parametrize(
    ("op", "inputs", "output", "level"),
    [
        (Op.CONV_2D, [*FLOAT_CONV, SAME, *STRIDE_1], f32(1, 4, 4, 3), 27),
        (Op.CONV_2D, [*FLOAT_CONV, 0, 0, 0, 0, *STRIDE_1], f32(1, 4, 4, 3), 27),
        (Op.CONV_2D, [*FLOAT_CONV, SAME, *STRIDE_1, False, 1, 1], f32(1, 4, 4, 3), 29),
        (Op.CONV_2D, [*UINT8_CONV, SAME, *STRIDE_1], u8(1, 4, 4, 3, scale=0.26), 27),
        (Op.CONV_2D, [*UINT8_CONV, SAME, *STRIDE_1], u8(1, 4, 4, 3, scale=0.25), 29),
        (
            Op.CONV_2D,
            [u8(1, 1, 1, 2), per_channel(3, 1, 1, 2), i32(3), SAME, *STRIDE_1],
            u8(1, 1, 1, 3),
            29,
        ),
        (Op.FULLY_CONNECTED, [u8(1, 2), u8(3, 2), i32(3, scale=0.25), 0], u8(1, 3, scale=0.1), 29),
        (Op.ADD, [f16(2), f16(3, 1), 0], f16(3, 2), 29),
        (Op.ADD, [i32(2), i32(2), 0], i32(2), 30),
        (Op.SUB, [u8(2), u8(2), 0], u8(2), 29),
        (Op.SELECT, [bool8(2), i8(2), i8(2)], i8(2), 30),
        (Op.DEQUANTIZE, [u8(2)], f16(2), 29),
        (Op.QUANTIZE, [f32(2)], i8(2), 30),
        (Op.SOFTMAX, [u8(2, 3), 1.0], u8(2, 3, **UNIT), 27),
        (Op.SOFTMAX, [f32(3), 1.0], f32(3), 29),
        (Op.SOFTMAX, [f32(2, 3), 1.0, -1], f32(2, 3), 29),
        (Op.L2_NORMALIZATION, [f32(2, 3)], f32(2, 3), 30),
        (Op.PAD, [u8(1, 1, 1, 2), [[0, 0]] * 3 + [[1, 0]]], u8(1, 1, 1, 3), 28),
        (Op.PAD, [u8(2, zero=3), [[1, 0]]], u8(3, zero=3), 29),
        (Op.CONCATENATION, [u8(2), u8(1), 0], u8(3), 27),
        (Op.CONCATENATION, [u8(2), u8(1, zero=1), 0], u8(3), 29),
        (Op.RESIZE_BILINEAR, [IMAGE, 8, 8], f32(1, 8, 8, 2), 27),
        (Op.RESIZE_BILINEAR, [IMAGE, 8, 6], f32(1, 6, 8, 2), 29),
        (Op.RESIZE_BILINEAR, [IMAGE, 1.6, 1.6], f32(1, 6, 6, 2), 29),
        (Op.RESIZE_BILINEAR, [IMAGE, 8, 8, False, True], f32(1, 8, 8, 2), 30),
        (Op.SLICE, [f32(5), i32(1), [2]], f32(2), 29),
        (Op.RESHAPE, [i32(2, 3), [-1]], i32(6), FL6),
        (Op.RSQRT, [u8(2)], u8(2), FL7),
    ],
)
def test_level(op, inputs, output, level):
    assert checks.check_model(single(op, inputs, output)) == level


@pytest.mark.parametrize(
    ("op", "inputs", "output", "message"),
    [
        (Op.GATHER, [u8(4), 0, i32(2)], u8(2, scale=0.25), "the scale and zero point of x"),
        (Op.GATHER, [f32(4), 0, [-1]], f32(1), "indices are within x"),
        (Op.RELU, [u8(4)], u8(4, zero=1), "the scale and zero point of x"),
        (Op.LOGISTIC, [i8(4)], i8(4, **UNIT), "zero point -128"),
        (Op.MUL, [u8(2), u8(2), 0], u8(2, scale=0.25), "above that of x times that of y"),
        (Op.RELU6, [u8(2, scale=1e-9)], u8(2, scale=1e-9), "express the bound"),
        (Op.ADD, [u8(2, scale=1e-9)] * 2 + [3], u8(2, scale=1e-9), "express the bound"),
        (Op.HARD_SWISH, [u8(2)], u8(2, scale=200), "at most 256 times"),
        (Op.CONCATENATION, [u8(2), 0], u8(2, scale=1e-8), "at most 2"),
        (Op.DIV, [i8(2), i8(2), 0], i8(2), "x is not TENSOR_QUANT8_ASYMM_SIGNED"),
        (Op.ADD, [i32(2), i32(2), 1], i32(2), "no activation"),
        (Op.ADD, [f32(2), f32(3), 0], f32(3), r"x is TENSOR_FLOAT32 \[2\] and y is"),
        (Op.ADD, [f32(2), f32(2), OperandType(OperandCode.INT32)], f32(2), "has a known value"),
        (Op.ADD, [f32(2), f32(2)], f32(2), "takes 3 inputs, but has 2"),
        (Op.BATCH_MATMUL, [f32(2, 1, 2), f32(1, 2, 1), False, False], f32(2, 1, 1), "equal batch"),
        (
            Op.CONV_2D,
            [*FLOAT_CONV, 1, 1, 1, 1, *STRIDE_1],
            f32(1, 6, 6, 3),
            "smaller than the window",
        ),
        (Op.CONV_2D, [*FLOAT_CONV, 0, *STRIDE_1], f32(1, 4, 4, 3), "SAME or VALID"),
        (Op.MAX_POOL_2D, [IMAGE, VALID, 2, 2, 5, 5, 0], f32(1, 1, 1, 2), "no size is 0"),
        (Op.MAX_POOL_2D, [IMAGE, VALID, 2, 2, 8, 8, 0], f32(1, 1, 1, 2), "the window fits"),
        (Op.RESHAPE, [f32(2), [1, 1, 1, 1, 2]], f32(1, 1, 1, 1, 2), "at most 4"),
        (Op.SLICE, [f32(5), [1], [0]], f32(1), "no size is 0"),
        (Op.SLICE, [f32(5), i32(1), [-1]], f32(2), "unless begin is known"),
        (Op.STRIDED_SLICE, [f32(3), [-1], [0], [1], 0, 0, 1], f32(1), "shrink_mask"),
        (Op.MIRROR_PAD, [f32(2), [[2, 0]], 0], f32(4), "enough cells"),
        (Op.EXP, [f32(2)], f32(3), "the shape that its inputs give"),
        (Op.EXP, [f32(0)], f32(0), "every size of a tensor is known"),
        (Op.DEQUANTIZE, [per_channel(2, scale=0.0)], f32(2), "scale is positive"),
    ],
)
def test_refusal(op, inputs, output, message):
    with pytest.raises(checks.Violation, match=message):
        checks.check_model(single(op, inputs, output))


@pytest.mark.parametrize(("error", "valid"), [(8e-7, True), (1.5e-6, False)])
def test_bias_scale_tolerance(error, valid):
    model = single(
        Op.FULLY_CONNECTED, [u8(1, 2), u8(1, 2), i32(1, scale=0.25 * (1 + error)), 0], u8(1, 1)
    )
    if valid:
        assert checks.check_model(model) == 27
    else:
        with pytest.raises(checks.Violation, match="the scale of bias"):
            checks.check_model(model)


def test_an_inner_operand_gets_the_required_scale_and_a_model_output_is_refused():
    declared = u8(4, scale=0.1)
    (inferred,) = checks.infer_outputs(Op.TANH, [operand(u8(4))], [declared])
    assert inferred == u8(4, scale=1 / 128, zero=128)
    checks.check_output(inferred, declared, is_model_output=False)
    with pytest.raises(checks.Violation):
        checks.check_output(inferred, declared, is_model_output=True)


def test_a_window_that_nearly_fits_gives_an_empty_output_as_on_android():
    inputs = list(map(operand, [f32(1, 3, 11, 19), VALID, 1, 3, 1, 4, 0]))
    assert checks.infer_outputs(Op.AVERAGE_POOL_2D, inputs, [f32()]) == [f32(1, 0, 11, 19)]


def test_bodies_are_checked_and_raise_the_level():
    body = single(Op.REVERSE, [f32(2), [0]], f32(2))
    assert checks.check_model(single(Op.IF, [bool8(1), body, body, f32(2)], f32(2))) == FL7
    broken = single(Op.REVERSE, [f32(2), [-1]], f32(2))
    with pytest.raises(checks.Violation, match="REVERSE"):
        checks.check_model(single(Op.IF, [bool8(1), body, broken, f32(2)], f32(2)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": ()}, "must have an input"),
        ({"outputs": (0,)}, "written by an operation"),
        ({"outputs": (1, 1)}, "must differ"),
        ({"outputs": (-1,)}, "must name an operand"),
        ({"operations": (Operation(Op.RELU, (1,), (1,)),)}, "before it is read"),
        ({"operands": (operand(f32(2)),) * 3}, "operand 2 has none"),
        ({"operands": (operand(f32(2)),) * 2 + (Operand(f32(2), np.zeros(2)),)}, "float64"),
    ],
)
def test_graph_rule(change, message):
    with pytest.raises(checks.Violation, match=message):
        checks.check_model(replace(single(Op.RELU, [f32(2)], f32(2)), **change))


def test_relaxed_precision_needs_level_28():
    assert checks.check_model(replace(single(Op.RELU, [f32(2)], f32(2)), relaxed=True)) == 28


@pytest.mark.parametrize(
    "type",
    [f32(2, scale=1.0), u8(2, scale=0.0), u8(2, zero=256), i8(2, zero=128), f32(2**15, 0, 2**15)],
)
def test_invalid_operand_type(type):
    with pytest.raises(checks.Violation):
        checks.check_operand_type(type)


def test_first_levels_follow_the_operation_codes():
    first_codes = {27: 0, 28: 29, 29: 38, 30: 95, FL6: 102, FL7: 104}
    for op in Op:
        assert checks.first_level(op) == max(
            level for level, code in first_codes.items() if op >= code
        )


def test_first_level_of_a_type_or_an_operand():
    assert checks.first_level(Op.DIV, i8().code) is None
    assert checks.first_level(Op.EMBEDDING_LOOKUP, f16().code) == 30
    assert checks.first_level(Op.CONV_2D, operand="dilation_width") == 29
    assert checks.first_level(Op.GROUPED_CONV_2D, operand="dilation_width") is None
    assert checks.first_level(Op.RESIZE_BILINEAR, u8().code, "half_pixel_centers") == 30


def test_output_quantization():
    assert checks.output_quantization(Op.TANH, i8().code) == (1 / 128, 0)
    assert checks.output_quantization(Op.SLICE, u8().code) == "same"
    assert checks.output_quantization(Op.ADD, u8().code) == "free"
