"""Convolutions and pools over any number of axes, on tensors [batch, *sizes, channels].

`window`, `strides` and `dilations` have one entry for each spatial axis, and `pads` one pair.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from nnconv.errors import ModelError
from nnconv.ir import ops
from nnconv.ir.builder import Builder, Pads
from nnconv.ir.formulas.limits import check_unrolling
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import F32, Array, Pair
from nnconv.ir.value import Value

Sizes = Sequence[int]
_LOWEST = float(np.finfo(F32).min)


class Slide(NamedTuple):
    """How a window moves along one axis."""

    taps: int
    stride: int = 1
    pads: Pair = (0, 0)
    dilation: int = 1

    @property
    def extent(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def stops(self, size: int) -> int:
        """How many times the window fits."""
        count = (size + sum(self.pads) - self.extent) // self.stride + 1
        if count < 1:
            raise ModelError(f"a window of {self.extent} cells does not fit in {size}")
        return count

    def places(self, size: int) -> Array:
        """The index under each tap, [stops, taps]. In the padding it is out of range."""
        check_constant_size((self.stops(size), self.taps), itemsize=8)
        starts = np.arange(self.stops(size)) * self.stride - self.pads[0]
        return starts[:, None] + np.arange(self.taps) * self.dilation

    def rounding_up(self, size: int) -> "Slide":
        """With the padding for a last, partial window, unless that would start in the padding."""
        before, after = self.pads
        last = -((self.extent - size - before - after) // self.stride) * self.stride
        if last >= size + before:
            return self
        return self._replace(pads=(before, last + self.extent - size - before))


def slides(
    x: Value, window: Sizes, strides: Sizes, pads: Pads, dilations: Sizes | None = None
) -> list[Slide]:
    """How the window moves along each spatial axis of a channels-last tensor."""
    dilations = dilations or [1] * len(window)
    if not len(window) == len(strides) == len(pads) == len(dilations) == x.rank - 2 > 0:
        raise ModelError(f"window {list(window)} or its steps do not suit shape {list(x.shape)}")
    if min(*window, *strides, *dilations) < 1:
        raise ModelError("windows, strides and dilations must be positive")
    return [
        Slide(int(taps), int(stride), (int(before), int(after)), int(dilation) if taps > 1 else 1)
        for taps, stride, (before, after), dilation in zip(
            window, strides, pads, dilations, strict=True
        )
    ]


def same_pads(
    sizes: Sizes,
    window: Sizes,
    strides: Sizes,
    dilations: Sizes | None = None,
    odd_cell_first: bool = False,
) -> list[Pair]:
    """The padding that gives ceil(size / stride) outputs."""
    pads = []
    for size, taps, stride, dilation in zip(
        sizes, window, strides, dilations or [1] * len(sizes), strict=True
    ):
        total = max((taps - 1) * dilation - (size - 1) % stride, 0)
        before = (total + odd_cell_first) // 2
        pads.append((before, total - before))
    return pads


def pad_axis(b: Builder, x: Value, axis: int, pads: Pair, fill: float = 0) -> Value:
    return b.pad(x, [pads if at == axis else (0, 0) for at in range(x.rank)], fill=fill)


def taps_along(b: Builder, x: Value, axis: int, slide: Slide, fill: float = 0) -> list[Value]:
    """What lies under each tap as the window moves along this axis."""
    check_unrolling(slide.taps, "taps")
    span = (slide.stops(x.shape[axis]) - 1) * slide.stride + 1
    padded = pad_axis(b, x, axis, slide.pads, fill)
    starts = range(0, slide.extent, slide.dilation)
    return [padded.along(axis, slice(start, start + span, slide.stride)) for start in starts]


def conv(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None,
    strides: Sizes,
    pads: Pads,
    dilations: Sizes | None = None,
) -> Value:
    """Weights are [filters, *window, channels / groups]. A negative pad crops."""
    if any(lo < 0 or hi < 0 for lo, hi in pads):
        x = b.pad(x, [(0, 0), *[(min(lo, 0), min(hi, 0)) for lo, hi in pads], (0, 0)])
        pads = [(max(lo, 0), max(hi, 0)) for lo, hi in pads]
    return _conv(b, x, weights, bias, slides(x, weights.shape[1:-1], strides, pads, dilations))


def _conv(b: Builder, x: Value, weights: Value, bias: Value | None, axes: list[Slide]) -> Value:
    if len(axes) == 1:
        return _conv(b, x[:, None], weights[:, None], bias, [Slide(1), *axes])[:, 0]
    if len(axes) == 2:
        _, strides, pads, dilations = zip(*axes, strict=True)
        return b.conv(x, weights, bias, strides, pads, dilations)
    # The first axis joins the batch, and each of its taps is a convolution over the others.
    parts = [
        _conv(b, tap.reshape(-1, *x.shape[2:]), weights[:, i], None if i else bias, axes[1:])
        for i, tap in enumerate(taps_along(b, x, 1, axes[0]))
    ]
    return reduce(b.add, parts).reshape(x.shape[0], -1, *parts[0].shape[1:])


def conv_transpose(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None,
    strides: Sizes,
    crops: Pads,
    dilations: Sizes | None = None,
) -> Value:
    """Weights are [filters, *window, channels / groups]. A negative crop adds cells of bias."""
    axes = slides(x, weights.shape[1:-1], strides, crops, dilations)
    if len(axes) == 1:
        _, steps, ends, gaps = zip(Slide(1), *axes, strict=True)
        return conv_transpose(b, x[:, None], weights[:, None], bias, steps, ends, gaps)[:, 0]
    if len(axes) == 2 and weights.shape[-1] == x.shape[-1]:
        weights = with_holes(b, weights, [slide.dilation for slide in axes])
        return b.conv_transpose(x, weights, bias, strides, crops)
    pads = []
    for axis, slide in enumerate(axes, 1):
        x = spread(b, x, axis, slide.stride)
        weights = weights.along(axis, slice(None, None, -1))
        pads.append((slide.extent - 1 - slide.pads[0], slide.extent - slide.stride - slide.pads[1]))
    return conv(b, x, weights, bias, [1] * len(axes), pads, dilations)


def with_holes(b: Builder, weights: Value, dilations: Sizes) -> Value:
    """A filter that does without dilation, having zeros between its taps."""
    for axis, dilation in enumerate(dilations, 1):
        extent = (weights.shape[axis] - 1) * dilation + 1
        weights = spread(b, weights, axis, dilation).along(axis, slice(extent))
    return weights


def spread(b: Builder, x: Value, axis: int, step: int, fill: float = 0) -> Value:
    """With `step - 1` cells of `fill` after each cell of this axis."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    cells = x.reshape(-1, 1, prod(after))
    return pad_axis(b, cells, 1, (0, step - 1), fill).reshape(*before, -1, *after)


def max_pool(
    b: Builder,
    x: Value,
    window: Sizes,
    strides: Sizes,
    pads: Pads,
    dilations: Sizes | None = None,
    ceil_mode: bool = False,
) -> Value:
    """Takes floats, or integers of 8 or 16 bits."""
    if not x.is_float:
        node = x.made_by(ops.encode)
        quant = node.attrs["quant"] if node else None
        reals = b.dequantize(x, quant) if quant else x.astype(F32)
        y = max_pool(b, reals, window, strides, pads, dilations, ceil_mode)
        return b.quantize(y, quant) if quant else b.cast(y, x.dtype, fits=True)

    def dilated(x: Value, axis: int, slide: Slide) -> Value:
        return reduce(b.maximum, taps_along(b, x, axis, slide, _LOWEST))

    axes = slides(x, window, strides, pads, dilations)
    return _pool(x, rounded_up(x, axes) if ceil_mode else axes, b.max_pool, dilated)


def average_pool(
    b: Builder,
    x: Value,
    window: Sizes,
    strides: Sizes,
    pads: Pads,
    dilations: Sizes | None = None,
    ceil_mode: bool = False,
    count_pads: bool = False,
) -> Value:
    """What `ceil_mode` adds to the padding is never counted."""

    def dilated(x: Value, axis: int, slide: Slide) -> Value:
        shares = 1 / _cells_covered(slide, x.shape[axis])
        total = reduce(b.add, taps_along(b, x, axis, slide))
        return total * shares.reshape(-1, *[1] * (x.rank - axis - 1))

    given = slides(x, window, strides, pads, dilations)
    axes = rounded_up(x, given) if ceil_mode else given
    if count_pads:
        x = b.pad(x, [(0, 0), *pads, (0, 0)])
        axes = [
            slide._replace(pads=(0, slide.pads[1] - counted.pads[1]))
            for slide, counted in zip(axes, given, strict=True)
        ]
    return _pool(x, axes, b.average_pool, dilated)


def sum_pool(
    b: Builder,
    x: Value,
    window: Sizes,
    strides: Sizes,
    pads: Pads,
    dilations: Sizes | None = None,
    ceil_mode: bool = False,
) -> Value:
    """The sum under each window of a channels-last tensor."""
    axes = slides(x, window, strides, pads, dilations)
    added = [slide.pads for slide in (rounded_up(x, axes) if ceil_mode else axes)]
    return average_pool(b, x, window, strides, added, dilations, count_pads=True) * prod(window)


def rounded_up(x: Value, axes: Sequence[Slide]) -> list[Slide]:
    """The slides, padded at the end so that a last, partial window counts."""
    return [slide.rounding_up(size) for slide, size in zip(axes, x.shape[1:-1], strict=True)]


def _cells_covered(slide: Slide, size: int) -> Array:
    places = slide.places(size)
    return np.maximum(((places >= 0) & (places < size)).sum(axis=1), 1)


def _pool(
    x: Value,
    axes: list[Slide],
    image_pool: Callable[..., Value],
    dilated: Callable[[Value, int, Slide], Value],
) -> Value:
    """Both pools are separable, so the axes are taken two at a time."""
    for axis, slide in enumerate(axes, 1):
        if slide.dilation > 1:
            x = dilated(x, axis, slide)
    axes = [Slide(1) if slide.dilation > 1 else slide for slide in axes]
    if len(axes) % 2:
        return _pool(x[:, None], [Slide(1), *axes], image_pool, dilated)[:, 0]
    for at in range(0, len(axes), 2):
        if axes[at : at + 2] != [Slide(1)] * 2:
            window, strides, pads, _ = zip(*axes[at : at + 2], strict=True)
            before, after = x.shape[: at + 1], x.shape[at + 3 :]
            image = x.reshape(prod(before), *x.shape[at + 1 : at + 3], prod(after))
            y = image_pool(image, window, strides, pads)
            x = y.reshape(*before, *y.shape[1:3], *after)
    return x


def window_cells(b: Builder, x: Value, axes: Sequence[Slide], fill: float = 0) -> Value:
    """Every window's cells in row-major order, as [batch, *stops, channels, cells]."""
    check_unrolling(prod(slide.taps for slide in axes), "taps")
    cells = [x]
    for axis, slide in enumerate(axes, 1):
        cells = [tap for cell in cells for tap in taps_along(b, cell, axis, slide, fill)]
    return b.stack(cells, -1)


def largest_cells(b: Builder, x: Value, axes: Sequence[Slide]) -> Value:
    """Which of each window's cells, in row-major order, is the first largest. int32."""
    return b.argmax(window_cells(b, x.astype(F32), axes, _LOWEST), -1)[..., 0]
