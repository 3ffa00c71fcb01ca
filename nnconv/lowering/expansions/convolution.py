"""Bring convolutions into the forms that NNAPI has."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from nnconv.ir import ops
from nnconv.ir.axes import dilated
from nnconv.ir.builder import NO_PADS
from nnconv.ir.formulas.windows import with_holes
from nnconv.ir.types import ImagePads, Pair
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands, normalizes

_NONE = (0, 0)
_MOST_TAPS = 64
_STRIPS = (2, 4, 8, 16, 32, 64)


@expands(ops.conv)
def as_depthwise(b: Legalizer, x: Value, weights: Value, bias: Value, **attrs: Any) -> Value | None:
    if not weights.shape[3] == 1 < x.shape[3]:
        return None
    return b.apply(ops.depthwise_conv, x, weights.transpose(3, 1, 2, 0), bias, **attrs)


@expands(ops.conv)
def pad_apart(
    b: Legalizer, x: Value, weights: Value, bias: Value, *, pads: ImagePads, **attrs: Any
) -> Value | None:
    """NNAPI's padding must be smaller than the window."""
    extent = dilated(weights.shape[1:3], attrs["dilations"])
    if max(pads[0]) < extent[0] and max(pads[1]) < extent[1]:
        return None
    return b.conv(b.pad(x, [_NONE, *pads, _NONE]), weights, bias, **attrs)


@expands(ops.conv)
def by_groups(b: Legalizer, x: Value, weights: Value, bias: Value, **attrs: Any) -> Value | None:
    groups = x.shape[3] // weights.shape[3]
    if groups in (1, x.shape[3]):
        return None
    pieces = [
        b.split(whole, [whole.shape[axis] // groups] * groups, axis)
        for whole, axis in ((x, 3), (weights, 0), (bias, 0))
    ]
    return b.concat([b.conv(*piece, **attrs) for piece in zip(*pieces, strict=True)], axis=3)


@expands(ops.conv)
def in_batches(
    b: Legalizer, x: Value, weights: Value, bias: Value, *, dilations: Pair, **attrs: Any
) -> Value | None:
    """Each phase of a dilation is an image of its own."""
    if dilations == (1, 1) or attrs["strides"] != (1, 1):
        return None
    extent, pads = dilated(weights.shape[1:3], dilations), attrs["pads"]
    rows, columns = (x.shape[1 + i] + sum(pads[i]) - extent[i] + 1 for i in (0, 1))
    sides = zip(x.shape[1:3], pads, dilations, strict=True)
    whole = [(before, after + -(n + before + after) % d) for n, (before, after), d in sides]
    y = b.conv(b.space_to_batch(x, dilations, whole), weights, bias)
    return b.batch_to_space(y, dilations)[:, :rows, :columns]


@expands(ops.conv)
def with_a_wider_filter(
    b: Legalizer, x: Value, weights: Value, bias: Value, *, dilations: Pair, **attrs: Any
) -> Value | None:
    if dilations == (1, 1):
        return None
    return b.conv(x, with_holes(b, weights, dilations), bias, **attrs)


@expands(ops.conv)
def in_strips(
    b: Legalizer, x: Value, weights: Value, bias: Value, *, pads: ImagePads, **attrs: Any
) -> Value | None:
    """An image that is too large is cut into strips of rows, which overlap by the filter."""
    height, stride = x.shape[1], attrs["strides"][0]
    extent = dilated(weights.shape[1:3], attrs["dilations"])[0]
    rows = (height + sum(pads[0]) - extent) // stride + 1

    def strip(start: int, count: int) -> Value:
        top = start * stride - pads[0][0]
        bottom = top + (min(count, rows - start) - 1) * stride + extent
        edges = (max(-top, 0), max(bottom - height, 0))
        return b.conv(x[:, max(top, 0) : bottom], weights, bias, pads=(edges, pads[1]), **attrs)

    for count in [-(-rows // parts) for parts in _STRIPS if parts <= rows]:
        tall = max((count - 1) * stride + extent - sum(pads[0]), 1)
        sample = b.input((x.shape[0], tall, *x.shape[2:]), x.dtype, x.quant)
        if b.takes(ops.conv, sample, weights, bias, pads=pads, **attrs):
            return b.concat([strip(start, count) for start in range(0, rows, count)], axis=1)
    return None


@expands(ops.conv)
def in_bands(b: Legalizer, x: Value, weights: Value, bias: Value, **attrs: Any) -> Value | None:
    """A filter that is too large is cut into bands, whose results are added."""
    axis = 1 if weights.shape[1] >= weights.shape[2] else 2
    taps, spread = weights.shape[axis], attrs["dilations"][axis - 1]
    if taps == 1:
        return None
    x, attrs = b.pad(x, [_NONE, *attrs["pads"], _NONE]), {**attrs, "pads": NO_PADS}
    is_depthwise = weights.shape[3] == 1 < x.shape[3]
    op = ops.depthwise_conv if is_depthwise else ops.conv

    def band(start: int, size: int) -> tuple[Value, Value]:
        end = min(start + size, taps)
        part = weights.along(axis, slice(start, end))
        image = x.along(axis, slice(start * spread, x.shape[axis] - (taps - end) * spread))
        return image, part.transpose(3, 1, 2, 0) if is_depthwise else part

    sizes = [-(-taps // count) for count in (2, 3, 4, 8, 16, 32, 64)]
    size = next((n for n in sizes if b.takes(op, *band(0, n), bias, **attrs)), 0)
    if not size:
        return None
    y, zeros = b.apply(op, *band(0, size), bias, **attrs), b.full(bias.shape, 0)
    for start in range(size, taps, size):
        y = y + b.apply(op, *band(start, size), zeros, **attrs)
    return y


@expands(ops.conv)
def as_dense(b: Legalizer, x: Value, weights: Value, bias: Value, **attrs: Any) -> Value | None:
    """Each window's pixels, side by side, are one row of a dense layer."""
    filters, *kernel, depth = weights.shape
    if depth != x.shape[3] or prod(kernel) > _MOST_TAPS:
        return None
    windows = b.concat(shifted_images(b, x, kernel, **attrs), axis=3)
    return b.dense(windows, weights.reshape(filters, -1), bias)


@expands(ops.conv, in_float=True)
def tap_by_tap(b: Legalizer, x: Value, weights: Value, bias: Value, **attrs: Any) -> Value | None:
    """A depthwise convolution as products of the shifted image, which needs no constant filter."""
    filters, *kernel, depth = weights.shape
    if depth != 1 or prod(kernel) > _MOST_TAPS:
        return None
    x, y = b.gather(x, np.arange(filters) // (filters // x.shape[3]), axis=3), bias
    for tap, image in enumerate(shifted_images(b, x, kernel, **attrs)):
        y = image * weights.reshape(filters, -1)[:, tap] + y
    return y


def shifted_images(
    b: Legalizer, x: Value, kernel: Sequence[int], strides: Pair, pads: ImagePads, dilations: Pair
) -> list[Value]:
    """For each tap of a filter, the pixels that it meets."""
    x, (down, across), extent = b.pad(x, [_NONE, *pads, _NONE]), strides, dilated(kernel, dilations)
    rows, columns = (x.shape[1 + i] - extent[i] + 1 for i in (0, 1))
    corners = product(*[range(0, n, step) for n, step in zip(extent, dilations, strict=True)])
    return [x[:, top : top + rows : down, left : left + columns : across] for top, left in corners]


@normalizes(ops.conv_transpose)
def without_negative_crops(
    b: Legalizer, x: Value, weights: Value, bias: Value, *, strides: Pair, crops: ImagePads
) -> Value | None:
    """Taps of zero make the cells that a negative crop adds."""
    if min(*crops[0], *crops[1]) >= 0:
        return None
    added = np.maximum(np.negative(crops), 0).tolist()
    weights = b.pad(weights, [_NONE, *added, _NONE])
    return b.conv_transpose(x, weights, bias, strides, np.add(crops, added).tolist())


@expands(ops.conv_transpose)
def by_phases(
    b: Legalizer, x: Value, weights: Value, bias: Value, *, strides: Pair, crops: ImagePads
) -> Value:
    """Each position within a stride is a plain convolution, and their results are interleaved."""
    (down, across), (filters, *kernel, depth) = strides, weights.shape
    taps = [-(-size // stride) for size, stride in zip(kernel, strides, strict=True)]
    added = [(0, -size % stride) for size, stride in zip(kernel, strides, strict=True)]
    phases = b.pad(weights, [_NONE, *added, _NONE])
    phases = phases.reshape(filters, taps[0], down, taps[1], across, depth)[:, ::-1, :, ::-1]
    phases = phases.transpose(2, 4, 0, 1, 3, 5).reshape(-1, *taps, depth)
    y = b.conv(x, phases, b.tile(bias, [down * across]), pads=[(n - 1, n - 1) for n in taps])
    if down == across > 1:
        y = b.depth_to_space(y, down)
    else:
        batch, rows, columns, _ = y.shape
        y = y.reshape(batch * rows, columns, down, -1).transpose(0, 2, 1, 3)
        y = y.reshape(batch, rows * down, columns * across, filters)
    return b.pad(y, [_NONE, *np.negative(np.add(crops, added)).tolist(), _NONE])


@expands(ops.depthwise_conv)
def as_grouped(b: Legalizer, x: Value, weights: Value, bias: Value, **attrs: Any) -> Value | None:
    """For one that a pass made, so that it has the forms of any convolution."""
    if b.node.op is ops.conv:
        return None
    return b.apply(ops.conv, x, weights.transpose(3, 1, 2, 0), bias, **attrs)
