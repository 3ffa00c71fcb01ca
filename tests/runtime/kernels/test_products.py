"""Convolutions and dense layers against plain loops and Python's exact integers."""

import math
from itertools import product

import numpy as np
import pytest

from nnconv.spec.enums import Op
from nnconv.spec.graph import Operand
from tests.runtime.kernels.running import compute, constant
from tests.spec.operands import f32, i8, i32, per_channel, u8

pytestmark = pytest.mark.filterwarnings("error")


def rescaled(total, real):
    """gemmlowp's two roundings."""
    fraction, exponent = math.frexp(real)
    high = (total * 2 ** max(exponent, 0) * math.floor(fraction * 2**31 + 0.5) + 2**30) >> 31
    divisor = 2 ** max(-exponent, 0)
    return (abs(high) + divisor // 2) // divisor * (1 if high >= 0 else -1)


def requantized(sums, x, weight_scales, out, relu):
    reals = (np.float32(x.scale) * np.float32(weight_scales)).astype(float) / out.scale
    steps = np.frompyfunc(rescaled, 2, 1)(sums.astype(object), reals).astype(np.int64)
    limits = np.iinfo(out.dtype)
    return np.clip(steps + out.zero_point, out.zero_point if relu else limits.min, limits.max)


def random(rng, type):
    if type.dtype.kind == "f":
        return rng.standard_normal(type.shape).astype(type.dtype)
    limits = np.iinfo(type.dtype)
    return rng.integers(limits.min, limits.max, type.shape, type.dtype, endpoint=True)


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("relu", [0, 1])
@pytest.mark.parametrize("real", [3.0, 0.75, 0.5, 0.25, 2**-7, 0.0013, 2**-14, 3e-6, 1e-7, 1e-8])
def test_sums_on_both_sides_of_every_step_round_as_in_gemmlowp(real, relu, rows):
    edges = np.round((np.arange(-20, 20) + 0.5) / real)
    sums = (edges[:, None] + np.arange(-3, 4)).ravel().clip(-(2**30), 2**30).astype(np.int64)
    x, out = u8(rows, 1, scale=real), u8(rows, len(sums), scale=1, zero=100)
    weights = constant(u8(len(sums), 1, scale=1), np.zeros(len(sums)))
    bias = constant(i32(len(sums), scale=real), sums)
    actual = compute(Op.FULLY_CONNECTED, [x, weights, bias, relu], out, [[0]] * rows)
    np.testing.assert_array_equal(actual[-1], requantized(sums, x, 1, out, relu))


@pytest.mark.parametrize("relu", [0, 1])
@pytest.mark.parametrize("real", [0.75, 0.0013, 1.3e-4, 6.2e-5])
def test_a_bias_that_cancels_most_of_the_sum_loses_no_bit(real, relu):
    """Each row's sum is one more than the last, and each channel's bias puts a step among them."""
    depth, base = 200, 255 * 127 * 199
    x, out = i8(256, depth, scale=real, zero=-128), i8(256, 250, scale=1, zero=-120)
    data = np.full(x.shape, 255)
    data[:, 0] = range(256)
    weights = constant(i8(250, depth, scale=1), [[1] + [127] * 199] * 250)
    offsets = np.round((np.arange(-8, 242) + 0.5) / real).astype(np.int64) - 128
    inputs = [x, weights, constant(i32(250, scale=real), offsets - base), relu]
    actual = compute(Op.FULLY_CONNECTED, inputs, out, data - 128)
    sums = np.arange(256)[:, None] + offsets
    np.testing.assert_array_equal(actual, requantized(sums, x, 1, out, relu))


@pytest.mark.parametrize("width", [1, 3], ids=["one pixel", "several"])
@pytest.mark.parametrize("largest", [0.75, 3.0])
def test_channels_of_very_different_scales_in_one_layer(largest, width):
    scales = tuple(np.float32([largest, 0.5, 0.25, 1e-3, 1e-6, 1e-12]).repeat(9).tolist())
    sums = np.round(np.tile(np.arange(-4.5, 4), 6) / np.maximum(scales, 1e-6)).astype(np.int64)
    x, out = i8(1, 1, width, 1, scale=1), i8(scale=1, zero=3)
    filters = per_channel(len(sums), 1, 1, 1, axis=0)._replace(channel_scales=scales)
    inputs = [x, constant(filters, [1] * len(sums)), constant(i32(len(sums)), sums), 2, 1, 1, 0]
    actual = compute(Op.CONV_2D, inputs, out, np.zeros(x.shape))
    np.testing.assert_array_equal(actual[0, 0, -1], requantized(sums, x, scales, out, relu=False))


def test_a_sum_beyond_the_integers_of_float32_stays_exact():
    depth, x = 1001, np.full((1, 1001), 255)
    bias = constant(i32(1, scale=1), 7 - 255 * 255 * depth)
    inputs = [u8(1, depth, scale=1), constant(u8(1, depth, scale=1), x), bias, 0]
    assert compute(Op.FULLY_CONNECTED, inputs, u8(1, 1, scale=1), x).item() == 7


def correlated(x, filters, padding, stride, dilation, groups):
    left, right, top, bottom = padding
    x = np.pad(x, ((0, 0), (top, bottom), (left, right), (0, 0)))
    count, height, width, depth = filters.shape
    rows = x.shape[1] - (height - 1) * dilation[1]
    columns = x.shape[2] - (width - 1) * dilation[0]
    total = np.zeros((len(x), rows, columns, count), x.dtype)
    for i, j, channel in product(range(height), range(width), range(count)):
        first = channel // (count // groups) * depth
        cells = x[:, i * dilation[1] :, j * dilation[0] :, first : first + depth]
        total[..., channel] += cells[:, :rows, :columns] @ filters[channel, i, j]
    return total[:, :: stride[1], :: stride[0]]


def spread(x, filters, padding, stride):
    (left, right, top, bottom), (_, height, width, _) = padding, filters.shape
    rows, columns = (x.shape[1] - 1) * stride[1] + 1, (x.shape[2] - 1) * stride[0] + 1
    sparse = np.zeros((len(x), rows, columns, x.shape[3]), x.dtype)
    sparse[:, :: stride[1], :: stride[0]] = x
    border = width - 1 - left, width - 1 - right, height - 1 - top, height - 1 - bottom
    return correlated(sparse, filters[:, ::-1, ::-1], border, (1, 1), (1, 1), 1)


# Operation, image, channels out, filter, padding, stride, dilation, groups. Width comes first in
# the last four, as in NNAPI. The larger images take several blocks.
CONVOLUTIONS = [
    (Op.CONV_2D, (2, 50, 41, 24), 5, (3, 3), (1, 1, 1, 1), (1, 1), (1, 1), 1),
    (Op.CONV_2D, (1, 50, 41, 24), 2, (5, 4), (2, 1, 0, 3), (1, 1), (1, 1), 1),
    (Op.CONV_2D, (1, 120, 41, 24), 9, (3, 3), (1, 1, 1, 1), (1, 1), (1, 1), 1),
    (Op.CONV_2D, (2, 190, 60, 24), 3, (3, 3), (1, 2, 4, 3), (2, 1), (1, 2), 1),
    (Op.CONV_2D, (3, 9, 8, 3), 4, (3, 2), (0, 1, 2, 0), (2, 3), (1, 1), 1),
    (Op.CONV_2D, (1, 11, 12, 1), 3, (2, 3), (2, 2, 1, 1), (1, 2), (3, 2), 1),
    (Op.CONV_2D, (1, 7, 7, 6), 7, (1, 1), (0, 0, 0, 0), (2, 2), (1, 1), 1),
    (Op.CONV_2D, (5, 1, 1, 6), 7, (1, 1), (0, 0, 0, 0), (1, 1), (1, 1), 1),
    (Op.CONV_2D, (1, 5, 2, 6), 7, (5, 2), (0, 0, 0, 0), (1, 3), (1, 1), 1),
    (Op.CONV_2D, (3, 32, 31, 64), 64, (1, 1), (0, 0, 0, 0), (1, 1), (1, 1), 1),
    (Op.DEPTHWISE_CONV_2D, (1, 5, 2, 4), 8, (5, 2), (0, 0, 0, 0), (1, 1), (1, 1), 4),
    (Op.DEPTHWISE_CONV_2D, (1, 330, 61, 20), 20, (3, 3), (1, 1, 1, 1), (1, 1), (1, 1), 20),
    (Op.DEPTHWISE_CONV_2D, (1, 450, 61, 32), 32, (3, 3), (0, 1, 0, 1), (2, 2), (1, 1), 32),
    (Op.DEPTHWISE_CONV_2D, (2, 13, 14, 3), 6, (2, 3), (1, 3, 2, 0), (3, 2), (2, 3), 3),
    (Op.DEPTHWISE_CONV_2D, (1, 1, 30, 1), 1, (1, 5), (4, 0, 0, 0), (2, 1), (1, 1), 1),
    (Op.GROUPED_CONV_2D, (2, 9, 8, 6), 9, (3, 2), (1, 0, 1, 1), (2, 1), (1, 1), 3),
    (Op.GROUPED_CONV_2D, (1, 9, 8, 4), 8, (3, 3), (1, 1, 1, 1), (1, 1), (1, 1), 4),
    (Op.TRANSPOSE_CONV_2D, (2, 5, 6, 3), 4, (3, 4), (1, 2, 0, 1), (2, 3), (1, 1), 1),
    (Op.TRANSPOSE_CONV_2D, (1, 5, 6, 3), 2, (2, 2), (0, 0, 0, 0), (2, 2), (1, 1), 1),
]


@pytest.mark.parametrize("kind", ["float", "uint8", "per channel"])
@pytest.mark.parametrize("live", [False, True], ids=["constant", "live weights, 2 threads"])
@pytest.mark.parametrize("case", CONVOLUTIONS, ids=lambda case: case[0].name)
def test_convolutions(case, live, kind):
    op, image, count, size, padding, stride, dilation, groups = case
    rng, depthwise, relu = np.random.default_rng(0), op == Op.DEPTHWISE_CONV_2D, int(live)
    shape = (1, *size, count) if depthwise else (count, *size, image[3] // groups)
    if kind == "float":
        x, w, b, out = f32(*image), f32(*shape), f32(count), f32()
    elif kind == "uint8":
        x, w = u8(*image, scale=0.25, zero=120), u8(*shape, scale=0.03, zero=131)
        b, out = i32(count, scale=0.25 * w.scale), u8(scale=2.7, zero=90)
    else:
        scales = tuple(rng.uniform(0.003, 0.03, count).astype(np.float32).tolist())
        w = per_channel(*shape, axis=3 * depthwise)._replace(channel_scales=scales)
        x, b, out = i8(*image, scale=0.3, zero=-77), i32(count), i8(scale=2.7, zero=5)
    data, filters = random(rng, x), random(rng, w)
    bias = rng.integers(-99, 99, count).astype(b.dtype)

    tensors = [x, w, b] if live else [x, Operand(w, filters), Operand(b, bias)]
    tail = {
        Op.CONV_2D: [relu, False, *dilation],
        Op.DEPTHWISE_CONV_2D: [count // groups, relu, False, *dilation],
        Op.GROUPED_CONV_2D: [groups, relu, False],
        Op.TRANSPOSE_CONV_2D: [relu, False],
    }[op]
    values = [data, filters, bias] if live else [data]
    actual = compute(op, [*tensors, *padding, *stride, *tail], out, *values, threads=1 + live)

    data, filters = data.astype(float) - x.zero_point, filters.astype(float) - w.zero_point
    if op == Op.TRANSPOSE_CONV_2D:
        sums = spread(data, filters, padding, stride) + bias
    else:
        filters = filters.swapaxes(0, 3) if depthwise else filters
        sums = correlated(data, filters, padding, stride, dilation, groups) + bias
    if kind == "float":
        np.testing.assert_allclose(actual, np.maximum(sums, 0) if relu else sums, atol=1e-4)
    else:
        expected = requantized(sums.astype(np.int64), x, w.channel_scales or w.scale, out, relu)
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("size", [5, 150], ids=["computed", "from a table"])
@pytest.mark.parametrize("other", [(1,), (7,), None], ids=["scalar", "channels", "whole"])
def test_8_bit_products_round_as_in_gemmlowp(size, other):
    rng, x = np.random.default_rng(0), i8(size, 20, 7, scale=0.11, zero=-3)
    y, out = i8(*other or x.shape, scale=0.07, zero=20), i8(scale=0.6, zero=9)
    left, right = random(rng, x), random(rng, y)
    actual = compute(Op.MUL, [x, Operand(y, right), 0], out, left)
    products = (left.astype(int) + 3) * (right.astype(int) - 20)
    np.testing.assert_array_equal(actual, requantized(products, x, y.scale, out, relu=False))


def test_a_single_channel_may_come_with_any_stride():
    x = np.arange(12, dtype=np.float32).reshape(1, 1, 3, 4)
    filters, bias = constant(f32(1, 1, 2, 1), [1, 10]), constant(f32(1), 0)
    inputs = [f32(*x.shape), filters, bias, 2, 1, 1, 1, 0, True]
    actual = compute(Op.DEPTHWISE_CONV_2D, inputs, f32(), x)
    np.testing.assert_array_equal(actual, x[..., :-1] + 10 * x[..., 1:])
