"""Other forms of pools, and what pools and convolutions have in common."""

from functools import partial, reduce
from typing import Any

import numpy as np

from nnconv.ir import ops
from nnconv.ir.builder import NO_PADS
from nnconv.ir.graph import OpDef
from nnconv.ir.types import F32, ImagePads, Pair
from nnconv.ir.value import Value
from nnconv.lowering.expansions.convolution import shifted_images
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands

_MOST_PARTS = 64
_FEWEST_CHANNELS = 512
_CHANNEL_ALIGNMENT = 16  # for the sake of vector kernels
_POOLS = (ops.max_pool, ops.average_pool, ops.l2_pool)
_NONE = (0, 0)


def _by_channels(op: OpDef, b: Legalizer, x: Value, *weights: Value, **attrs: Any) -> Value | None:
    """Each channel's result depends on that channel alone, so take the fewest parts that fit."""
    channels = x.shape[3]
    multiplier = weights[0].shape[3] // channels if weights else 1

    def filters(start: int, width: int) -> list[Value]:
        return [w[..., start * multiplier : (start + width) * multiplier] for w in weights]

    for count in range(
        2, min(channels, channels * multiplier // _FEWEST_CHANNELS, _MOST_PARTS) + 1
    ):
        width = -(-channels // count)
        width += -width % _CHANNEL_ALIGNMENT if multiplier == 1 else 0
        first = b.input((*x.shape[:3], width), x.dtype, x.quant)
        if b.takes(op, first, *filters(0, width), **attrs):
            parts = [
                (x[..., at : at + width], *filters(at, width)) for at in range(0, channels, width)
            ]
            return b.concat([b.apply(op, *part, **attrs) for part in parts], axis=3)
    return None


def _image_by_image(op: OpDef, b: Legalizer, x: Value, *rest: Value, **attrs: Any) -> Value | None:
    if not 1 < x.shape[0] <= _MOST_PARTS:
        return None
    single = b.input((1, *x.shape[1:]), x.dtype, x.quant)
    if not b.takes(op, single, *rest, **attrs):
        return None
    images = b.split(x, [1] * x.shape[0], axis=0)
    return b.concat([b.apply(op, image, *rest, **attrs) for image in images], axis=0)


def _with_equal_strides(
    op: OpDef, b: Legalizer, *inputs: Value, strides: Pair, **attrs: Any
) -> Value | None:
    step = int(np.gcd(*strides))
    if strides[0] == strides[1] or not b.takes(op, *inputs, strides=(step, step), **attrs):
        return None
    y = b.apply(op, *inputs, strides=(step, step), **attrs)
    return y[:, :: strides[0] // step, :: strides[1] // step]


def _rows_then_columns(
    op: OpDef, b: Legalizer, x: Value, *, window: Pair, strides: Pair, pads: ImagePads
) -> Value | None:
    down: dict[str, Any] = {
        "window": (window[0], 1),
        "strides": (strides[0], 1),
        "pads": (pads[0], _NONE),
    }
    across = {"window": (1, window[1]), "strides": (1, strides[1]), "pads": (_NONE, pads[1])}
    if 1 in window or not b.takes(op, x, **down):
        return None
    return b.apply(op, b.apply(op, x, **down), **across)


for _op in (*_POOLS, ops.depthwise_conv):
    expands(_op)(partial(_by_channels, _op))
for _op in (*_POOLS, ops.conv, ops.depthwise_conv, ops.conv_transpose):
    expands(_op)(partial(_image_by_image, _op))
for _op in (*_POOLS, ops.conv, ops.depthwise_conv):
    expands(_op)(partial(_with_equal_strides, _op))
for _op in _POOLS:
    expands(_op, in_float=_op is not ops.max_pool)(partial(_rows_then_columns, _op))


@expands(ops.average_pool, in_float=True)
def average_by_convolution(
    b: Legalizer, x: Value, *, window: Pair, strides: Pair, pads: ImagePads
) -> Value:
    """A convolution counts the padding, so the cells at the edges are scaled up again."""
    cells = window[0] * window[1]
    y = b.conv(x, b.full((x.shape[3], *window, 1), 1 / cells), None, strides, pads)
    if pads == NO_PADS:
        return y
    starts = [np.arange(y.shape[1 + i]) * strides[i] - pads[i][0] for i in (0, 1)]
    rows, columns = (
        np.minimum(starts[i] + window[i], x.shape[1 + i]) - np.maximum(starts[i], 0) for i in (0, 1)
    )
    return y * (cells / np.outer(rows, columns)).astype(F32)[..., None]


@expands(ops.max_pool)
def largest_of_shifts(
    b: Legalizer, x: Value, *, window: Pair, strides: Pair, pads: ImagePads
) -> Value | None:
    if window[0] * window[1] > _MOST_PARTS:
        return None
    x = b.pad(x, [_NONE, *pads, _NONE], "edge")
    return reduce(b.maximum, shifted_images(b, x, window, strides, NO_PADS, (1, 1)))


@expands(ops.l2_pool, in_float=True)
def root_mean_square(b: Legalizer, x: Value, **attrs: Any) -> Value:
    return b.sqrt(b.apply(ops.average_pool, x * x, **attrs))
