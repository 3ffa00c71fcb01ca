"""Convolutions."""

from math import prod
from typing import Literal, NamedTuple

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.onnx.registry import Ints, KnownInts, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import resampling, scatters, windows
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import Array, Pair
from nnconv.ir.value import Value

AutoPad = Literal["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"]


class Steps(NamedTuple):
    """How a window moves, with ONNX's defaults filled in."""

    strides: Ints
    pads: list[Pair]
    dilations: Ints


def steps(
    sizes: Ints, window: Ints, strides: Ints, pads: Ints, dilations: Ints, auto_pad: AutoPad = ""
) -> Steps:
    count = len(sizes)
    strides, dilations = strides or [1] * count, dilations or [1] * count
    if min(*window, *strides, *dilations) < 1:
        raise ModelError("windows, strides and dilations must be positive")
    if auto_pad.startswith("SAME"):
        pairs = windows.same_pads(sizes, window, strides, dilations, auto_pad == "SAME_LOWER")
    elif auto_pad == "VALID" or not pads:
        pairs = [(0, 0)] * count
    else:
        pairs = list(zip(pads[:count], pads[count:], strict=True))
    return Steps(strides, pairs, dilations)


def _check_weights(x: Value, weights: Value, depth: int, kernel_shape: Ints) -> None:
    window = weights.shape[2:]
    if weights.rank != x.rank or depth != x.shape[1] or tuple(kernel_shape or window) != window:
        raise ModelError(
            f"weights {list(weights.shape)} do not suit shape {list(x.shape)} and the attributes"
        )


@imports("Conv")
def conv(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    _check_weights(x, weights, weights.shape[1] * group, kernel_shape)
    moves = steps(x.shape[2:], weights.shape[2:], strides, pads, dilations, auto_pad)
    y = windows.conv(b, x.moveaxis(1, -1), weights.moveaxis(1, -1), bias, *moves)
    return y.moveaxis(-1, 1)


@imports("ConvTranspose")
def conv_transpose(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    _check_weights(x, weights, weights.shape[0], kernel_shape)
    sizes, (channels, _, *window) = x.shape[2:], weights.shape
    strides, pairs, dilations = steps(sizes, window, strides, pads, dilations, auto_pad)
    extra, crops = output_padding or [0] * len(sizes), []
    for i, (size, (before, after)) in enumerate(zip(sizes, pairs, strict=True)):
        full = (size - 1) * strides[i] + (window[i] - 1) * dilations[i] + 1 + extra[i]
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[i - len(sizes)] if output_shape else min(size * strides[i], full)
            before = (max(full - wanted, 0) + (auto_pad != "SAME_UPPER")) // 2
            after = full - wanted - before
        crops.append((before, after - extra[i]))
    by_group = weights.reshape(group, channels // group, *weights.shape[1:]).moveaxis(1, -1)
    filters = by_group.reshape(-1, *window, channels // group)
    y = windows.conv_transpose(b, x.moveaxis(1, -1), filters, bias, strides, crops, dilations)
    return y.moveaxis(-1, 1)


def tap_places(sizes: Ints, window: Ints, moves: Steps) -> list[Array]:
    """For each axis, the coordinate under every tap of every window, as [taps, windows]."""
    by_axis = [
        slide.places(size).T
        for size, slide in zip(sizes, map(windows.Slide, window, *moves), strict=True)
    ]
    count, shape = len(sizes), [*window, *[places.shape[1] for places in by_axis]]
    check_constant_size(shape, 8 * count)
    grids = np.indices(shape, sparse=True)
    return [
        np.broadcast_to(places[grids[i], grids[count + i]], shape).reshape(prod(window), -1)
        for i, places in enumerate(by_axis)
    ]


@imports("DeformConv")
def deform_conv(
    b: Builder,
    x: Value,
    weights: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    _check_weights(x, weights, weights.shape[1] * group, kernel_shape)
    (batch, channels, *sizes), (filters, depth, *window) = x.shape, weights.shape
    regular = tap_places(sizes, window, steps(sizes, window, strides, pads, dilations))
    images, taps = batch * offset_group, prod(window)
    shifts = offsets.reshape(images, taps, len(sizes), -1)
    places = [shifts[:, :, axis] + at for axis, at in enumerate(regular)]
    grouped = x.reshape(images, -1, *sizes).moveaxis(1, -1)
    cells = resampling.sample(b, grouped, places, "linear", "zeros")
    if mask is not None:
        cells = cells * mask.reshape(images, taps, -1, 1)
    columns = cells.moveaxis(-1, 1).reshape(batch, channels * taps, 1, -1)
    y = conv(b, columns, weights.reshape(filters, depth * taps, 1, 1), bias, group=group)
    return y.reshape(batch, filters, *offsets.shape[2:])


@imports("Col2Im")
def col2im(
    b: Builder,
    x: Value,
    image_shape: KnownInts,
    block_shape: KnownInts,
    *,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    moves = steps(image_shape, block_shape, strides, pads, dilations)
    places = np.reshape(tap_places(image_shape, block_shape, moves), (len(image_shape), -1)).T
    inside = np.flatnonzero(((places >= 0) & (places < image_shape)).all(axis=1))
    cells = b.gather(x.reshape(-1, len(places)).mT, inside)
    blank = b.full((*image_shape, cells.shape[1]), 0, x.dtype)
    image = scatters.scatter_nd(b, blank, b.const(places[inside]), cells, "add")
    return image.moveaxis(-1, 0).reshape(x.shape[0], -1, *image_shape)
