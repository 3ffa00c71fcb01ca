"""Gathers, scatters and lookups."""

from collections.abc import Callable
from math import prod

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.tflite.operators.common import integer, must_be_known, sizes
from nnconv.frontends.tflite.operators.shapes import moves
from nnconv.frontends.tflite.registry import imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import indexing, scatters
from nnconv.ir.formulas.limits import require_exact
from nnconv.ir.types import F32, I32, U8
from nnconv.ir.value import Value

_SHAPE, _DEPTH, _SEGMENTS = "the output's shape", "the depth", "the number of segments"


@moves("GATHER")
def gather(b: Builder, x: Value, indices: Value, *, axis: int = 0, batch_dims: int = 0) -> Value:
    """LiteRT rejects negative indices, so none need be counted from the end."""
    axis, leading = x.axis(axis), batch_dims + indices.rank * (batch_dims < 0)
    if not 0 <= leading <= axis or x.shape[:leading] != indices.shape[:leading]:
        raise ModelError(f"{list(x.shape)} and {list(indices.shape)} differ in their batch axes")
    batch, size = prod(x.shape[:leading]), x.shape[axis]
    shape = (*x.shape[:axis], *indices.shape[leading:], *x.shape[axis + 1 :])
    if batch == 1:
        return b.gather(x, indices, axis).reshape(*shape)
    rows = x.reshape(batch, prod(x.shape[leading:axis]), size, -1).transpose(0, 2, 1, 3)
    picked = indexing.gather_nd(b, rows, indices.reshape(batch, -1, 1), batch_dims=1)
    return picked.transpose(0, 2, 1, 3).reshape(*shape)


@moves("GATHER_ND")
def gather_nd(b: Builder, x: Value, indices: Value) -> Value:
    """LiteRT rejects a coordinate out of range, so clipping it only shows that sums stay exact."""
    if indices.const is not None:
        return indexing.gather_nd(b, x, indices)
    picked, rest = x.shape[: indices.shape[-1]], x.shape[indices.shape[-1] :]
    require_exact(indices, prod(picked))
    rows = b.full(indices.shape[:-1], 0, I32)
    for axis, size in enumerate(picked):
        if size > 1:
            rows = rows * size + b.clip(indices[..., axis], 0, size - 1).astype(I32)
    return b.gather(x.reshape(prod(picked), *rest), rows)


@imports("EMBEDDING_LOOKUP", has_weights=True)
def embedding_lookup(b: Builder, indices: Value, table: Value) -> Value:
    return b.gather(table, indices)


@imports("HASHTABLE_LOOKUP")
def hashtable_lookup(b: Builder, wanted: Value, keys: Value, table: Value) -> list[Value]:
    """Each key's row, or zeros, and whether it was found."""
    matches = b.equal(wanted[:, None], keys)
    found = b.any(matches, 1, keepdims=False)
    rows = b.gather(table, b.argmax(matches.astype(F32), 1)[:, 0])
    return [b.select(found.reshape(-1, *[1] * (table.rank - 1)), rows, 0), found.astype(U8)]


@moves("ONE_HOT", limits=[must_be_known(_DEPTH)])
def one_hot(
    b: Builder, indices: Value, depth: Value, on: Value, off: Value, *, axis: int = 0
) -> Value:
    (count,) = sizes(depth, _DEPTH)
    return b.select(indexing.one_hot(b, indices, count, axis), on.reshape(), off.reshape())


@moves("SCATTER_ND")
def scatter_nd(b: Builder, indices: Value, updates: Value, shape: Value) -> Value:
    zeros = b.full(sizes(shape, _SHAPE), 0, updates.dtype)
    return scatters.scatter_nd(b, zeros, indices, updates, "add")


@moves("SPARSE_TO_DENSE", ignores=["validate_indices"])
def sparse_to_dense(
    b: Builder, indices: Value, shape: Value, values: Value, default: Value
) -> Value:
    coordinates = indices if indices.rank == 2 else indices.reshape(-1, 1)
    base = default.reshape().broadcast_to(sizes(shape, _SHAPE))
    return scatters.scatter_nd(b, base, coordinates, values.broadcast_to(coordinates.shape[:1]))


@imports("SEGMENT_SUM", limits=[must_be_known(_SEGMENTS)])
def segment_sum(b: Builder, x: Value, ids: Value) -> Value:
    zeros = b.full((int(ids.known(_SEGMENTS).max()) + 1, *x.shape[1:]), 0, x.dtype)
    return scatters.scatter_nd(b, zeros, ids[:, None], x, "add")


def _unsorted_segments(reduction: scatters.Reduction) -> Callable[..., Value]:
    def reduce(b: Builder, x: Value, ids: Value, segments: Value) -> Value:
        """A negative id drops its row, which is done here by aiming it at a spare segment."""
        count = integer(segments, _SEGMENTS)
        limits = np.finfo(F32) if x.is_float else np.iinfo(x.dtype)
        empty = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]
        base = b.full((count + 1, *x.shape[ids.rank :]), empty, x.dtype)
        rows = b.select(ids < 0, count, ids.astype(I32))[..., None]
        return scatters.scatter_nd(b, base, rows, x, reduction)[:count]

    return reduce


_REDUCTIONS: dict[str, scatters.Reduction] = {
    "SUM": "add",
    "PROD": "mul",
    "MAX": "max",
    "MIN": "min",
}
for suffix, reduction in _REDUCTIONS.items():
    register = imports(f"UNSORTED_SEGMENT_{suffix}", limits=[must_be_known(_SEGMENTS)])
    register(_unsorted_segments(reduction))
