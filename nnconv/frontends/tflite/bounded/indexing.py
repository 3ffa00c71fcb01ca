"""Gathers, scatters, sorting and suppression."""

from typing import Any

from nnconv.frontends.bounded import indexing, reductions, reshaping
from nnconv.frontends.bounded.broadcasting import expand
from nnconv.frontends.bounded.counts import as_value, minimum, room
from nnconv.frontends.bounded.rules import Call, NoRule
from nnconv.frontends.bounded.tensor import LOWEST, Bounded, bounded, filled
from nnconv.frontends.tflite.bounded.registry import rule
from nnconv.ir.types import I32
from nnconv.ir.value import Value


@rule("GATHER", padded=(0, 1))
def gather(call: Call, x: Bounded, indices: Bounded, *, axis: int = 0, batch_dims: int = 0) -> Any:
    if batch_dims:
        raise NoRule("an input has one, with batch_dims")
    return indexing.gather(call.bounds, x, indices, axis)


@rule("GATHER_ND", padded=(0, 1))
def gather_nd(call: Call, x: Bounded, indices: Bounded) -> Bounded:
    return indexing.gather_nd(call.bounds, x, indices)


@rule("EMBEDDING_LOOKUP", padded=(0, 1))
def embedding_lookup(call: Call, indices: Bounded, table: Bounded) -> Bounded:
    return indexing.gather(call.bounds, table, indices, 0)


@rule("ONE_HOT")
def one_hot(call: Call, indices: Bounded, *_: Value, axis: int = 0) -> Bounded:
    return indexing.with_new_axis(indices, call.plain(indices.data), axis)


def _spread(call: Call, fill: Value, shape: Value) -> Bounded:
    return expand(call.bounds, Bounded(fill.reshape(), ()), call.bounds.sizes_in(shape))


@rule("SCATTER_ND", padded=(0, 1), sized_by=[2])
def scatter_nd(call: Call, indices: Bounded, updates: Bounded, shape: Value) -> Bounded:
    zeros = _spread(call, call.b.const(0, updates.data.dtype), shape)
    return indexing.scatter_nd(call.bounds, zeros, indices, updates, "add")


@rule("SPARSE_TO_DENSE", padded=(0, 2), sized_by=[1])
def sparse_to_dense(
    call: Call, indices: Bounded, shape: Value, values: Bounded, default: Value
) -> Bounded:
    coordinates = reshaping.unsqueeze(indices, range(indices.rank, 2))
    with call.bounds.unnamed():
        updates = expand(call.bounds, values, coordinates.sizes[:1])
    return indexing.scatter_nd(call.bounds, _spread(call, default, shape), coordinates, updates)


@rule("TOPK_V2", sized_by=[1])
def top_k(call: Call, x: Bounded, k: Value) -> list[Bounded]:
    (count,) = call.bounds.sizes_in(k)
    return reductions.top_k(call.bounds, x, count, x.rank - 1, True, call.b.top_k)


@rule("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", padded=(0, 1), sized_by=[2])
def non_max_suppression(call: Call, boxes: Bounded, scores: Bounded, most: Value, *_: Value) -> Any:
    b, bounds = call.b, call.bounds
    count, slots = (
        bounds.same([boxes.sizes[0], scores.sizes[0]]),
        bounds.admit(*bounds.sizes_in(most)),
    )
    *lists, found = call.plain(
        filled(b, bounded(b, boxes.data, (count, boxes.sizes[1])), 0),
        filled(b, bounded(b, scores.data, [count]), LOWEST),
        b.const(room(slots), I32),
    )
    kept = minimum(bounds.unknowns.count(found, 0, room(slots)), slots)
    return [*[Bounded(data, (slots,)) for data in lists], as_value(b, kept)]
