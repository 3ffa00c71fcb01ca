"""Pools."""

from math import prod

import numpy as np

from nnconv.frontends.onnx.operators.convolution import AutoPad, steps
from nnconv.frontends.onnx.registry import Flag, Ints, KnownInts, NodeContext, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import scatters, windows
from nnconv.ir.formulas.limits import require_exact
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import I64
from nnconv.ir.value import Value


@imports("MaxPool")
def max_pool(
    b: Builder,
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    dilations: Ints = (),
    pads: Ints = (),
    storage_order: Flag = 0,
    strides: Ints = (),
    ctx: NodeContext,
) -> tuple[Value, ...]:
    moves = steps(x.shape[2:], kernel_shape, strides, pads, dilations, auto_pad)
    image = x.moveaxis(1, -1)
    y = windows.max_pool(b, image, kernel_shape, *moves, bool(ceil_mode)).moveaxis(-1, 1)
    if not ctx.wants(1):
        return (y,)
    axes = windows.slides(image, kernel_shape, *moves)
    axes = windows.rounded_up(image, axes) if ceil_mode else axes
    return y, _largest_places(b, image, axes, bool(storage_order))


def _largest_places(b: Builder, image: Value, axes: list[windows.Slide], by_column: bool) -> Value:
    """Where each window's largest cell lies in the flattened, channels-first tensor."""
    batch, *sizes, channels = image.shape
    require_exact(image, image.size)
    pitches = [prod(sizes[:i] if by_column else sizes[i + 1 :]) for i in range(len(sizes))]
    corners, taps = np.zeros((), I64), np.zeros((), I64)
    for slide, size, pitch in zip(axes, sizes, pitches, strict=True):
        corners = np.add.outer(corners, slide.places(size)[:, 0] * pitch)
        taps = np.add.outer(taps, np.arange(slide.taps) * slide.dilation * pitch)
    planes = np.arange(batch * channels).reshape(batch, channels, *[1] * len(sizes)) * prod(sizes)
    chosen = windows.largest_cells(b, image, axes).moveaxis(-1, 1)
    return b.gather(b.const(taps.ravel()), chosen) + corners + planes


@imports("AveragePool")
def average_pool(
    b: Builder,
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    count_include_pad: Flag = 0,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    moves = steps(x.shape[2:], kernel_shape, strides, pads, dilations, auto_pad)
    flags = bool(ceil_mode), bool(count_include_pad)
    return windows.average_pool(b, x.moveaxis(1, -1), kernel_shape, *moves, *flags).moveaxis(-1, 1)


def _to_the(x: Value, p: float) -> Value:
    return x * x if p == 2 else abs(x) ** p


def _root(b: Builder, x: Value, p: float) -> Value:
    return b.sqrt(x) if p == 2 else x ** (1 / p)


@imports("LpPool")
def lp_pool(
    b: Builder,
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    dilations: Ints = (),
    p: float = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    moves = steps(x.shape[2:], kernel_shape, strides, pads, dilations, auto_pad)
    powers = _to_the(x, p).moveaxis(1, -1)
    sums = windows.sum_pool(b, powers, kernel_shape, *moves, bool(ceil_mode))
    return _root(b, sums.moveaxis(-1, 1), p)


@imports("GlobalAveragePool")
def global_average_pool(b: Builder, x: Value) -> Value:
    return b.mean(x, range(2, x.rank))


@imports("GlobalMaxPool")
def global_max_pool(b: Builder, x: Value) -> Value:
    return b.max(x, range(2, x.rank))


@imports("GlobalLpPool")
def global_lp_pool(b: Builder, x: Value, *, p: float = 2) -> Value:
    return _root(b, b.sum(_to_the(x, p), range(2, x.rank)), p)


@imports("MaxUnpool")
def max_unpool(
    b: Builder,
    x: Value,
    indices: Value,
    output_shape: KnownInts | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    strides, pairs, _ = steps(x.shape[2:], kernel_shape, strides, pads, ())
    by_axis = zip(x.shape[2:], kernel_shape, strides, pairs, strict=True)
    sizes = [(n - 1) * stride + taps - sum(pair) for n, taps, stride, pair in by_axis]
    shape = output_shape or [*x.shape[:2], *sizes]
    check_constant_size(shape)
    blank = b.full([prod(shape)], 0, x.dtype)
    return scatters.scatter_nd(b, blank, indices.reshape(-1, 1), x.reshape(-1)).reshape(*shape)
