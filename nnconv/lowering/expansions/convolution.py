"""Bring convolutions into the forms that NNAPI has."""

from typing import Any

import numpy as np

from nnconv.ir import ops
from nnconv.ir.axes import dilated
from nnconv.ir.formulas.windows import with_holes
from nnconv.ir.types import ImagePads, Pair
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands, normalizes

_NONE = (0, 0)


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
