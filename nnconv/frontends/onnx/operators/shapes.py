"""Operators that rearrange a tensor and keep all of it."""

from math import prod
from typing import Literal

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.onnx.registry import Flag, Ints, KnownInts, imports
from nnconv.ir.builder import Builder
from nnconv.ir.types import broadcast_shapes
from nnconv.ir.value import Value

BlockOrder = Literal["DCR", "CRD"]


@imports("Reshape")
def reshape(b: Builder, x: Value, shape: KnownInts, *, allowzero: Flag = 0) -> Value:
    return b.reshape(x, [n if n or allowzero else x.shape[i] for i, n in enumerate(shape)])


@imports("Flatten")
def flatten(b: Builder, x: Value, *, axis: int = 1) -> Value:
    at = axis if axis == x.rank else x.axis(axis)
    return x.reshape(prod(x.shape[:at]), prod(x.shape[at:]))


@imports("Squeeze")
def squeeze(b: Builder, x: Value, axes: KnownInts | None = None) -> Value:
    dropped = set(map(x.axis, axes)) if axes else {i for i, n in enumerate(x.shape) if n == 1}
    return b.reshape(x, [n for i, n in enumerate(x.shape) if i not in dropped])


@imports("Unsqueeze")
def unsqueeze(b: Builder, x: Value, axes: KnownInts) -> Value:
    positions, shape = range(x.rank + len(axes)), list(x.shape)
    for axis in sorted(positions[axis] for axis in axes):
        shape.insert(axis, 1)
    return b.reshape(x, shape)


@imports("Transpose")
def transpose(b: Builder, x: Value, *, perm: Ints | None = None) -> Value:
    return b.transpose(x, perm or range(x.rank)[::-1])


@imports("Concat")
def concat(b: Builder, *parts: Value, axis: int = 1) -> Value:
    # onnxruntime lets an empty tensor of any shape join, and exporters rely on it.
    return b.concat([part for part in parts if part.size] or parts, axis)


@imports("Expand")
def expand(b: Builder, x: Value, shape: KnownInts) -> Value:
    return x.broadcast_to(broadcast_shapes((x.shape, tuple(shape))))


@imports("Tile")
def tile(b: Builder, x: Value, repeats: KnownInts) -> Value:
    if len(repeats) != x.rank:
        raise ModelError(f"repeats {list(repeats)} do not suit shape {list(x.shape)}")
    return b.tile(x, repeats)


@imports("DepthToSpace")
def depth_to_space(b: Builder, x: Value, *, blocksize: int, mode: BlockOrder = "DCR") -> Value:
    if mode == "DCR":
        return b.depth_to_space(x.moveaxis(1, -1), blocksize).moveaxis(-1, 1)
    n, _, h, w = x.shape
    blocks = x.reshape(n, -1, blocksize, blocksize, h, w).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, -1, h * blocksize, w * blocksize)


@imports("SpaceToDepth")
def space_to_depth(b: Builder, x: Value, *, blocksize: int, mode: BlockOrder = "DCR") -> Value:
    if mode == "DCR":
        return b.space_to_depth(x.moveaxis(1, -1), blocksize).moveaxis(-1, 1)
    n, c, h, w = np.floor_divide(x.shape, (1, 1, blocksize, blocksize)).tolist()
    blocks = x.reshape(n, c, h, blocksize, w, blocksize).transpose(0, 1, 3, 5, 2, 4)
    return blocks.reshape(n, -1, h, w)
