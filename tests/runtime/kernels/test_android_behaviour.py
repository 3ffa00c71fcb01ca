"""Corners that the conformance vectors leave out. Expected values are Android 13's results."""

from math import inf, nan

import numpy as np
import pytest

from nnconv.runtime.devices.base import DeviceError
from nnconv.spec.enums import Op, OperandCode, ResultCode
from nnconv.spec.graph import Operand, OperandType
from tests.runtime.kernels.running import compute, constant, run
from tests.spec.operands import f16, f32, i8, i32, single, u8

pytestmark = pytest.mark.filterwarnings("error")

MAX = float(np.finfo(np.float32).max)
BYTES = [[0, 1, 100, 127, 128, 129, 200, 255]]
ONE = constant(f32(1, 1), 1)


def pool(x):
    return [x, 2, 2, 1, 2, 1, 0]


def resize(x, width):
    return [x, width, 1, False, False, True]


CASES = {
    "sums clamp infinity": (
        Op.ADD, [f32(3), f32(1), 0], f32(3), [[inf, -inf, nan], [1]], [MAX, -MAX, nan],
    ),
    "so do quotients": (Op.DIV, [f32(2), f32(1), 0], f32(2), [[1, 0], [0]], [MAX, nan]),
    "and dense layers": (
        Op.FULLY_CONNECTED, [f32(1, 1), ONE, constant(f32(1), 0), 0], f32(1, 1), [[[-inf]]], [-MAX],
    ),
    "but not in float16": (Op.MUL, [f16(1), f16(1), 0], f16(1), [[300], [300]], [inf]),
    "logarithms do not": (Op.LOG, [f32(2)], f32(2), [[0, -1]], [-inf, nan]),
    "a fused RELU keeps NaN": (Op.ADD, [f32(1), f32(1), 1], f32(1), [[nan], [0]], [nan]),
    "RELU does not": (Op.RELU, [f32(3)], f32(3), [[nan, inf, -1]], [0, MAX, 0]),
    "nor does RELU1": (Op.RELU1, [f32(1)], f32(1), [[nan]], [-1]),
    "MAXIMUM keeps a first NaN": (
        Op.MAXIMUM, [f32(2), f32(2)], f32(2), [[nan, 1], [1, nan]], [nan, 1],
    ),
    "pools skip NaN": (
        Op.MAX_POOL_2D, pool(f32(1, 1, 4, 1)), f32(), [[[[[nan], [2], [nan], [nan]]]]], [2, -MAX],
    ),
    "so do reductions": (
        Op.REDUCE_MAX, [f32(2, 2), [1], False], f32(2), [[[nan, 2], [-inf, -inf]]], [2, -MAX],
    ),
    "ARGMAX keeps a first NaN": (
        Op.ARGMAX, [f32(2, 3), 1], i32(2), [[[nan, 5, 1], [1, nan, 5]]], [0, 2],
    ),
    "zero beats infinity": (Op.REDUCE_PROD, [f32(2), [0], False], f32(1), [[inf, 0]], [0]),
    "float16 sums in float16": (
        Op.REDUCE_SUM, [f16(3), [0], False], f16(1), [[2048, 1, 1]], [2048],
    ),
    "integers divide down": (
        Op.DIV, [i32(3), i32(3), 0], i32(3), [[-7, 7, 5], [2, -2, 0]], [-4, -4, 0],
    ),
    "halves quantize outward": (
        Op.QUANTIZE, [f32(5)], i8(5, scale=1),
        [[0.5, -2.5, 0.49999997, nan, -inf]], [1, -3, 0, 127, -128],
    ),
    "casts saturate": (Op.CAST, [f32(3)], u8(3, scale=9), [[-4, 2.9, 300]], [0, 2, 255]),
    "means truncate": (Op.MEAN, [i8(2, 2), [1], 0], i8(2), [[[1, 2], [-1, -2]]], [1, -1]),
    "averages round outward": (
        Op.AVERAGE_POOL_2D, pool(i8(1, 1, 4, 1)), i8(), [[[[[1], [2], [-1], [-2]]]]], [2, -2],
    ),
    "resizes add a half and truncate": (
        Op.RESIZE_BILINEAR, resize(i8(1, 1, 2, 1), 4), i8(), [[[[[-9], [9]]]]], [-8, -4, 5, 9],
    ),
    "also with inexact shares": (
        Op.RESIZE_BILINEAR, resize(u8(1, 1, 2, 1), 5), u8(),
        [[[[[0], [255]]]]], [0, 26, 128, 230, 255],
    ),
    "a coarse logistic": (
        Op.LOGISTIC, [u8(3, scale=9, zero=1)], u8(scale=1 / 256), [[0, 1, 2]], [0, 128, 255],
    ),
    "8-bit logistic": (
        Op.LOGISTIC, [u8(1, 8, scale=0.04, zero=128)], u8(scale=1 / 256),
        [BYTES], [2, 2, 63, 125, 128, 131, 242, 254],
    ),
    "8-bit tanh": (
        Op.TANH, [u8(1, 8, scale=0.02, zero=128)], u8(scale=1 / 128, zero=128),
        [BYTES], [2, 2, 63, 125, 128, 131, 242, 254],
    ),
    "8-bit softmax": (
        Op.SOFTMAX, [u8(1, 8, scale=0.02), 0.7], u8(scale=1 / 256),
        [BYTES], [3, 3, 14, 20, 20, 20, 55, 120],
    ),
    "8-bit hard swish": (
        Op.HARD_SWISH, [u8(1, 8, scale=0.04, zero=128)], u8(scale=0.03, zero=20),
        [BYTES], [20, 20, 8, 19, 20, 21, 114, 189],
    ),
    "8-bit L2 norm": (
        Op.L2_NORMALIZATION, [u8(1, 8, zero=128)], u8(scale=1 / 128, zero=128),
        [BYTES], [58, 58, 113, 127, 128, 129, 167, 198],
    ),
    "8-bit difference": (
        Op.SUB, [u8(1, 8, scale=0.3), u8(1, scale=0.7), 0], u8(scale=0.4, zero=50),
        [BYTES, [9]], [34, 35, 109, 130, 130, 131, 184, 226],
    ),
    "seeded samples": (
        Op.RANDOM_MULTINOMIAL, [f32(1, 4), 8, [3, -5]], i32(1, 8),
        [[[0, 1, 0, 1]]], [1, 1, 3, 2, 1, 2, 3, 3],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_result(name):
    op, inputs, output, values, expected = CASES[name]
    np.testing.assert_array_equal(compute(op, inputs, output, *values).ravel(), expected)


def test_top_k_puts_the_higher_index_first():
    _, indices = run(single(Op.TOPK_V2, [f32(4), 3], f32(3), i32(3)), [5, 7, 5, 7])
    assert indices.tolist() == [3, 1, 2]


@pytest.mark.parametrize("index", [-1, 3])
def test_gather_refuses_an_index_outside_the_axis(index):
    with pytest.raises(DeviceError, match=f"index {index} is outside 0 to 2") as caught:
        compute(Op.GATHER, [f32(3), 0, i32(2)], f32(2), [1, 2, 3], [0, index])
    assert caught.value.result_code == ResultCode.OP_FAILED


@pytest.mark.parametrize(
    ("op", "first", "omitted", "rule"),
    [
        (Op.FILL, i32(1), OperandType(OperandCode.FLOAT32), "fill is not omitted"),
        (Op.SQUEEZE, f32(1), i32(1, 0), "axes is a vector even if omitted"),
    ],
)
def test_an_omitted_operand_that_android_refuses(op, first, omitted, rule):
    with pytest.raises(DeviceError, match=rule) as caught:
        compute(op, [first, Operand(omitted, omitted=True)], f32(1), [1])
    assert caught.value.result_code == ResultCode.OP_FAILED


# One length for each of FarmHash's routines, counting the four bytes of the seed.
HASHES = {2: 9430, 9: 48622, 20: 8061, 50: 54789, 124: 27886, 150: 33231}


@pytest.mark.parametrize("length", HASHES)
def test_hashes_of_any_length(length):
    seeds, omitted = constant(f32(1, 16), np.arange(16)), Operand(f32(0), omitted=True)
    inputs = [seeds, u8(1, length), omitted, 3]
    assert compute(Op.LSH_PROJECTION, inputs, i32(1), [np.arange(length)]).item() == HASHES[length]
