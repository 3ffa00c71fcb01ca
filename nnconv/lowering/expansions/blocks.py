"""Moves of an image's blocks, as transposes."""

from nnconv.ir import ops
from nnconv.ir.types import ImagePads, Pair
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands


@expands(ops.depth_to_space)
def depth_to_space(b: Legalizer, x: Value, *, block: int) -> Value:
    batch, rows, columns, _ = x.shape
    return x.reshape(batch * rows, columns, block, -1).transpose(0, 2, 1, 3)


@expands(ops.space_to_depth)
def space_to_depth(b: Legalizer, x: Value, *, block: int) -> Value:
    batch, rows, columns, _ = x.shape
    return x.reshape(batch * rows // block, block, columns // block, -1).transpose(0, 2, 1, 3)


@expands(ops.space_to_batch)
def space_to_batch(b: Legalizer, x: Value, *, blocks: Pair, pads: ImagePads) -> Value:
    x = b.pad(x, [(0, 0), *pads, (0, 0)])
    (batch, rows, columns, _), (down, across) = x.shape, blocks
    x = x.reshape(batch * rows // down, down, columns // across, across, -1)
    return x.transpose(1, 3, 0, 2, 4)


@expands(ops.batch_to_space)
def batch_to_space(b: Legalizer, x: Value, *, blocks: Pair) -> Value:
    return x.reshape(*blocks, -1, *x.shape[2:]).transpose(2, 0, 3, 1, 4)
