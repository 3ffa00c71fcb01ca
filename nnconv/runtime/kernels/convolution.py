"""The four convolutions. Each works through the image in blocks of rows that stay in the cache."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from nnconv.runtime.kernels.accumulation import Layer, layer_of
from nnconv.runtime.kernels.dense import one_row_product
from nnconv.runtime.kernels.layout import (
    in_layout,
    nhwc_shape,
    padded,
    row_blocks,
    strided,
    transposed,
    whole_rows,
    windows,
)
from nnconv.runtime.kernels.registry import Run, kernel, weight
from nnconv.runtime.threads import share, thread_count
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments, Shape
from nnconv.spec.windows import Window, window

Accumulate = Callable[[Array, Array], None]

_BLOCK_ELEMENTS = 1 << 18
# BLAS packs the weights anew for each product, which fewer pixels than this do not repay.
_BLOCK_PIXELS = 512
_FEW_FILTERS = 8
# Work is counted in multiply-adds of BLAS. Waking a thread pays from about 0.2 ms of it.
_EINSUM_WORK, _FINISHING_WORK = 12, 24
_WORK_FOR_A_THREAD = 8_000_000


def _by_blocks(
    a: Arguments, layer: Layer, shape: Shape, rows: int, accumulate: Accumulate, tap_work: int = 1
) -> Run:
    """`accumulate(strip, sums)` fills a block's sums from the padded rows that it depends on."""
    geometry, (batch, height, _, _) = window(a), shape
    in_height, ((top, _), sides) = nhwc_shape(a.x, a.nchw)[1], geometry.padding
    work = prod(shape) * (_FINISHING_WORK + len(layer.weights) * tap_work)
    threads = min(thread_count(), int(work // _WORK_FOR_A_THREAD)) or 1
    blocks = []
    for images, band in row_blocks(batch, height, max(rows, 1), threads):
        start = band.start * geometry.stride[0] - top
        stop = (band.stop - 1) * geometry.stride[0] - top + geometry.extent[0]
        padding = (0, 0), (max(-start, 0), max(stop - in_height, 0)), sides
        blocks.append(((images, slice(max(start, 0), stop)), padding, (images, band)))

    def compute(x: Array, result: Array, block: Any) -> None:
        source, padding, target = block
        out = result[target]
        sums = layer.sums_for(out)
        accumulate(padded(x[source], padding, layer.zero, layer.dtype), sums)
        layer.finish(sums, out)

    def run(x: Array) -> Array:
        result = np.empty(shape, layer.result_dtype)
        if threads > 1:
            share(partial(compute, x, result), blocks)
        else:
            for block in blocks:
                compute(x, result, block)
        return result

    return run


def _gathered(view: Array, run_axes: int) -> Array:
    """A contiguous copy of a view whose last `run_axes` axes are contiguous together."""
    if view.flags.c_contiguous:
        return view
    return whole_rows(view.reshape(*view.shape[:-run_axes], -1)).copy().view(view.dtype)


def _product_rows(shape: Shape, depth: int) -> int:
    _, _, width, channels = shape
    return -(-max(_BLOCK_ELEMENTS // max(depth, channels), _BLOCK_PIXELS) // width)


def _is_one_window(a: Arguments, geometry: Window) -> bool:
    """Whether the filter covers the whole input just once."""
    is_padded = any(map(any, geometry.padding))
    return not is_padded and nhwc_shape(a.x, a.nchw)[:3] == (1, *geometry.size)


def _dense(a: Arguments, out: OperandType) -> Run:
    geometry, shape, filters = window(a), nhwc_shape(out, a.nchw), weight(a, "filter")
    layer = layer_of(a, filters.reshape(len(filters), -1).T, out, repeats=shape[2])
    if _is_one_window(a, geometry):
        return one_row_product(layer, shape)
    depth, channels = layer.weights.shape
    run_axes = 2 if geometry.dilation[1] == 1 else 1

    row_depth = depth // geometry.size[0]
    if geometry.stride[0] == 1 < geometry.size[0] and channels <= min(_FEW_FILTERS, row_depth / 3):
        rows = max(_product_rows(shape, row_depth), 4 * geometry.extent[0])
        return _by_blocks(a, layer, shape, rows, _by_filter_row(layer, geometry, run_axes))
    pointwise = geometry.size == geometry.stride == (1, 1)

    def accumulate(strip: Array, sums: Array) -> None:
        patches = strip if pointwise else _gathered(windows(strip, geometry, sums.shape), run_axes)
        np.matmul(patches.reshape(-1, depth), layer.weights, sums.reshape(-1, channels))

    return _by_blocks(a, layer, shape, _product_rows(shape, depth), accumulate)


def _by_filter_row(layer: Layer, geometry: Window, run_axes: int) -> Accumulate:
    """For few channels out, where gathering whole windows would cost more than multiplying them.

    Each input row is gathered once and multiplied by every row of the filters.
    """
    filter_rows, channels = geometry.size[0], layer.weights.shape[1]
    stacked = layer.weights.reshape(filter_rows, -1, channels).mT.reshape(
        filter_rows * channels, -1
    )
    one_row = geometry._replace(size=(1, geometry.size[1]))

    def accumulate(strip: Array, sums: Array) -> None:
        lines = (*strip.shape[:2], sums.shape[2])
        patches = _gathered(windows(strip, one_row, lines), run_axes).reshape(-1, stacked.shape[1])
        parts = (stacked @ patches.T).reshape(filter_rows, channels, *lines)
        total = parts[0, :, :, : sums.shape[1]]
        for row in range(1, filter_rows):
            total += parts[row, :, :, row * geometry.dilation[0] :][:, :, : sums.shape[1]]
        sums[...] = transposed(total, (1, 2, 3, 0))

    return accumulate


def _grouped(a: Arguments, out: OperandType) -> Run:
    geometry, shape, filters = window(a), nhwc_shape(out, a.nchw), weight(a, "filter")
    layer = layer_of(a, filters.reshape(len(filters), -1).T, out, repeats=shape[2])
    groups, (depth, channels) = a.groups, layer.weights.shape
    weights = layer.weights.reshape(depth, groups, -1).swapaxes(0, 1)

    def accumulate(strip: Array, sums: Array) -> None:
        taps = windows(strip, geometry, sums.shape)
        by_group = np.moveaxis(taps.reshape(*taps.shape[:-1], groups, -1), -2, 0)
        patches = _gathered(by_group, 1).reshape(groups, -1, depth)
        np.matmul(patches, weights, sums.reshape(-1, groups, channels // groups).swapaxes(0, 1))

    return _by_blocks(a, layer, shape, _product_rows(shape, depth * groups), accumulate)


def _depthwise(a: Arguments, out: OperandType, weights: Array) -> Run:
    """`weights` is [taps, channels]."""
    geometry, shape = window(a), nhwc_shape(out, a.nchw)
    _, _, width, channels = shape
    layer = layer_of(a, weights, out, repeats=width)
    multiplier = channels // nhwc_shape(a.x, a.nchw)[3]
    run = (_one_window if _is_one_window(a, geometry) else _by_image_row)(a, layer, shape)
    return run if multiplier == 1 else lambda x: run(x.repeat(multiplier, axis=3))


def _one_window(a: Arguments, layer: Layer, shape: Shape) -> Run:
    weights, dtype, finish = layer.weights, layer.dtype, layer.finisher()
    taps, ones = weights.shape, np.ones(len(weights), dtype)
    return lambda x: finish(ones.dot(x.reshape(taps).astype(dtype) * weights)).reshape(shape)


def _by_image_row(a: Arguments, layer: Layer, shape: Shape) -> Run:
    """A whole row of the image is one vector to einsum."""
    geometry, (_, _, width, channels) = window(a), shape
    row_weights = np.tile(layer.weights, width).reshape(*geometry.size, width * channels)
    (down, across), (tap_down, tap_across) = geometry.stride, geometry.dilation

    def accumulate(strip: Array, sums: Array) -> None:
        # numpy may give an axis of one cell any stride, so the channels' is not taken from it.
        (image, row, column, _), item = strip.strides, strip.itemsize
        tap = column * tap_across
        if across > 1:
            # Each tap's columns are copied together, so that its rows are contiguous again.
            by_tap = (*strip.shape[:2], geometry.size[1], width, channels)
            strip = _gathered(strided(strip, by_tap, (image, row, tap, column * across, item)), 1)
            image, row, tap = strip.strides[:3]
        lines = (*sums.shape[:2], width * channels)
        taps = strided(
            strip, (*geometry.size, *lines), (row * tap_down, tap, image, row * down, item)
        )
        np.einsum("ijnhx,ijx->nhx", taps, row_weights, out=sums.reshape(lines))

    rows = _BLOCK_ELEMENTS // (width * channels * across)
    return _by_blocks(a, layer, shape, rows, accumulate, _EINSUM_WORK)


@kernel(Op.CONV_2D, feeds=("x",))
def conv(a: Arguments, out: OperandType) -> Run:
    return in_layout(_dense(a, out), a.nchw)


@kernel(Op.DEPTHWISE_CONV_2D, feeds=("x",))
def depthwise_conv(a: Arguments, out: OperandType) -> Run:
    filters = weight(a, "filter")
    return in_layout(_depthwise(a, out, filters.reshape(-1, filters.shape[3])), a.nchw)


@kernel(Op.GROUPED_CONV_2D, feeds=("x",))
def grouped_conv(a: Arguments, out: OperandType) -> Run:
    if a.filter.shape[3] > 1:
        return in_layout(_grouped(a, out), a.nchw)
    filters = weight(a, "filter")
    return in_layout(_depthwise(a, out, filters.reshape(len(filters), -1).T), a.nchw)


@kernel(Op.TRANSPOSE_CONV_2D, feeds=("x",))
def transpose_conv(a: Arguments, out: OperandType) -> Run:
    geometry, shape, filters = window(a), nhwc_shape(out, a.nchw), weight(a, "filter")
    batch, height, width, channels = shape
    _, in_height, in_width, depth = nhwc_shape(a.x, a.nchw)
    layer = layer_of(a, filters.reshape(channels, -1).T, out, repeats=width)
    weights = layer.weights.reshape(*geometry.size, depth, channels)
    # Every cell is to be as if all taps had reached it, with `zero` from those that did not.
    background = layer.zero * layer.weights.sum(0) if layer.zero else 0
    (down, across), ((top, _), (left, _)) = geometry.stride, geometry.padding
    rows = [_landing(i - top, down, in_height, height) for i in range(geometry.size[0])]
    columns = [_landing(j - left, across, in_width, width) for j in range(geometry.size[1])]

    def run(x: Array) -> Array:
        pixels = x.reshape(-1, depth).astype(layer.dtype, copy=False)
        if layer.zero:
            pixels = pixels - layer.zero
        result = np.empty(shape, layer.result_dtype)
        sums = layer.sums_for(result)
        sums[...] = background
        for i, (from_rows, to_rows) in enumerate(rows):
            for j, (from_columns, to_columns) in enumerate(columns):
                spread = (pixels @ weights[i, j]).reshape(batch, in_height, in_width, channels)
                sums[:, to_rows, to_columns] += spread[:, from_rows, from_columns]
        layer.finish(sums, result)
        return result

    return in_layout(run, a.nchw)


def _landing(offset: int, stride: int, size: int, out_size: int) -> tuple[slice, slice]:
    """The cells `i` for which `i * stride + offset` is within the output, and where they land."""
    first = max(0, -(offset // stride))
    count = max(0, min(size, -((offset - out_size) // stride)) - first)
    start = first * stride + offset
    return slice(first, first + count), slice(start, start + count * stride, stride)
