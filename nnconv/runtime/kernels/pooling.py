"""Pools, computed down the rows and then across the columns."""

import numpy as np

from nnconv.runtime.kernels.fused import clamped_without_nan, clamper, quantized_range
from nnconv.runtime.kernels.layout import in_layout, nhwc_shape, padded
from nnconv.runtime.kernels.quantized import Unary, is_quantized, limits, round_half_away
from nnconv.runtime.kernels.reductions import summer
from nnconv.runtime.kernels.registry import Run, kernel
from nnconv.runtime.kernels.requantization import exact_dtype
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments, Shape
from nnconv.spec.windows import Window, window

_LONGEST_LOOP = 16


def _slid(combine: np.ufunc, x: Array, axis: int, size: int, stride: int, count: int) -> Array:
    """A new array of `count` windows along one axis, each reduced."""
    before = (slice(None),) * axis
    if size > _LONGEST_LOOP:
        view = np.lib.stride_tricks.sliding_window_view(x, size, axis)
        return combine.reduce(view[*before, : count * stride : stride], -1, x.dtype)
    taps = [x[*before, tap : tap + count * stride : stride] for tap in range(size)]
    taps = [tap[*before, :count] for tap in taps]
    if size == 1:
        return taps[0].copy()
    result = combine(taps[0], taps[1])
    for tap in taps[2:]:
        combine(result, tap, out=result)
    return result


def _pooler(combine: np.ufunc, fill: float, geometry: Window, shape: Shape) -> Unary:
    padding = ((0, 0), *geometry.padding)
    rows, columns = zip(geometry.size, geometry.stride, shape[1:3], strict=True)
    return lambda x: _slid(combine, _slid(combine, padded(x, padding, fill), 1, *rows), 2, *columns)


def _averager(a: Arguments, out: OperandType) -> Unary:
    """Padding is left out of the count."""
    geometry, source, shape = window(a), nhwc_shape(a.x, a.nchw), nhwc_shape(out, a.nchw)
    total = _pooler(np.add, 0, geometry, shape)
    cells = total(np.ones((1, *source[1:3], 1), np.float32))
    if cells.min() == cells.max():
        cells = cells[0, 0, 0]
    if shape[1:3] == (1, 1) and cells.item() == source[1] * source[2]:
        total = summer(source, (1, 2))
    return lambda x: total(x).reshape(shape) / cells


@kernel(Op.AVERAGE_POOL_2D)
def average_pool(a: Arguments, out: OperandType) -> Run:
    average = _averager(a, out)
    if not is_quantized(out):
        clamp = clamper(a.activation)
        return in_layout(lambda x: clamp(average(x)), a.nchw)
    low, high = quantized_range(a.activation, out)
    # Wide enough that a quotient just short of a half is not rounded up to one.
    dtype = exact_dtype(1024 * a.filter_height * a.filter_width)

    def run(x: Array) -> Array:
        return round_half_away(average(x.astype(dtype))).clip(low, high).astype(out.dtype)

    return in_layout(run, a.nchw)


@kernel(Op.L2_POOL_2D)
def l2_pool(a: Arguments, out: OperandType) -> Run:
    average, clamp = _averager(a, out), clamper(a.activation)
    return in_layout(lambda x: clamp(np.sqrt(average(x * x))), a.nchw)


@kernel(Op.MAX_POOL_2D)
def max_pool(a: Arguments, out: OperandType) -> Run:
    geometry, shape = window(a), nhwc_shape(out, a.nchw)
    if is_quantized(out):
        largest = _pooler(np.maximum, limits(out)[0], geometry, shape)
        low, high = map(out.dtype.type, quantized_range(a.activation, out))
        return in_layout(lambda x: largest(x).clip(low, high), a.nchw)
    largest = _pooler(np.fmax, -np.inf, geometry, shape)
    return in_layout(lambda x: clamped_without_nan(largest(x), a.activation), a.nchw)
