"""Pools, resizes, and moves between space, depth and batch."""

from collections.abc import Callable
from math import prod

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.tflite.operators.common import (
    FUSES_A_CLIP,
    fused,
    must_be_known,
    pads_for,
    pairs,
    sizes,
)
from nnconv.frontends.tflite.registry import Mode, imports
from nnconv.ir.builder import Builder
from nnconv.ir.recorder import check_size
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Value

_SIZE, _BLOCKS, _MARGINS = "the new size", "the block sizes", "the padding or cropping"
_BLOCK_LIMITS = [must_be_known(_BLOCKS), must_be_known(_MARGINS)]
MAX_RESIZED = 2**22


def _pool(reduce: Callable[..., Value]) -> Callable[..., Value]:
    def pool(
        b: Builder,
        x: Value,
        *,
        padding: int,
        stride_h: int,
        stride_w: int,
        filter_height: int,
        filter_width: int,
        fused_activation_function: int,
    ) -> Value:
        window, strides = (filter_height, filter_width), (stride_h, stride_w)
        y = reduce(b, x, window, strides, pads_for(padding, x.shape, window, strides))
        return fused(b, y, fused_activation_function)

    return pool


imports("AVERAGE_POOL_2D", mode=Mode.COPIES, limits=[FUSES_A_CLIP])(_pool(Builder.average_pool))
imports("MAX_POOL_2D", mode=Mode.COPIES, limits=[FUSES_A_CLIP])(_pool(Builder.max_pool))
imports("L2_POOL_2D", limits=[FUSES_A_CLIP])(_pool(Builder.l2_pool))


def resize_steps(x: Value, size: Value, align_corners: bool) -> list[tuple[Array, float]]:
    """For rows and columns: each output's index, and the source cells that it advances by."""
    wanted = sizes(size, _SIZE)
    check_size((x.shape[0], *wanted, x.shape[3]))
    if not 0 < min(wanted) <= max(wanted) <= MAX_RESIZED:
        raise ModelError(f"an image cannot be resized to {wanted}")
    return [
        (np.arange(new), (old - 1) / (new - 1) if align_corners and new > 1 else old / new)
        for old, new in zip(x.shape[1:3], wanted, strict=True)
    ]


@imports("RESIZE_BILINEAR", mode=Mode.COPIES, limits=[must_be_known(_SIZE)])
def resize_bilinear(
    b: Builder,
    x: Value,
    size: Value,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Value:
    half = 0.5 * half_pixel_centers
    rows, columns = ((at + half) * step - half for at, step in resize_steps(x, size, align_corners))
    y = b.resize(x.astype(F32), rows, columns, "linear")
    return y if x.is_float else b.cast(b.floor(y + 0.5), x.dtype, fits=True)


@imports("RESIZE_NEAREST_NEIGHBOR", mode=Mode.COPIES, limits=[must_be_known(_SIZE)])
def resize_nearest_neighbor(
    b: Builder,
    x: Value,
    size: Value,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Value:
    def nearest(at: Array, step: float) -> Array:
        # LiteRT's float32 product decides which way a tie goes.
        place = (at + 0.5 * half_pixel_centers).astype(F32) * np.float32(step)
        return np.floor(place.astype(float) + 0.5 * align_corners)

    rows, columns = (nearest(*axis) for axis in resize_steps(x, size, align_corners))
    return b.resize(x, rows, columns, "nearest")


@imports("DEPTH_TO_SPACE", mode=Mode.COPIES)
def depth_to_space(b: Builder, x: Value, *, block_size: int) -> Value:
    return b.depth_to_space(x, block_size)


@imports("SPACE_TO_DEPTH", mode=Mode.COPIES)
def space_to_depth(b: Builder, x: Value, *, block_size: int) -> Value:
    return b.space_to_depth(x, block_size)


@imports("SPACE_TO_BATCH_ND", mode=Mode.COPIES, limits=_BLOCK_LIMITS)
def space_to_batch_nd(b: Builder, x: Value, block_shape: Value, paddings: Value) -> Value:
    blocks, pads = _blocks(x, block_shape), pairs(paddings, _MARGINS)
    if x.rank == 3:
        return b.space_to_batch(x[:, :, None], [*blocks, 1], [*pads, (0, 0)])[:, :, 0]
    return b.space_to_batch(x, blocks, pads)


@imports("BATCH_TO_SPACE_ND", mode=Mode.COPIES, limits=_BLOCK_LIMITS)
def batch_to_space_nd(b: Builder, x: Value, block_shape: Value, crops: Value) -> Value:
    blocks = _blocks(x, block_shape)
    if x.rank == 3:
        whole = b.batch_to_space(x[:, :, None], [*blocks, 1])[:, :, 0]
    else:
        whole = b.batch_to_space(x, blocks)
    return b.pad(whole, [(0, 0), *[(-lo, -hi) for lo, hi in pairs(crops, _MARGINS)], (0, 0)])


def _blocks(x: Value, block_shape: Value) -> list[int]:
    blocks = sizes(block_shape, _BLOCKS)
    if len(blocks) != x.rank - 2 or not prod(blocks):
        raise ModelError(f"blocks {blocks} do not suit shape {list(x.shape)}")
    return blocks
