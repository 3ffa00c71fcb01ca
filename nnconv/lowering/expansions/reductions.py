"""Reductions and normalizations that the target lacks, or lacks on this axis."""

from collections.abc import Callable
from functools import partial
from math import prod

from nnconv.ir import ops
from nnconv.ir.axes import runs_of
from nnconv.ir.graph import OpDef
from nnconv.ir.types import I32, Shape
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands, normalizes


def as_windows(x: Value, axes: Shape) -> tuple[Value, tuple[int, int]] | None:
    """`x` as images, and the window that covers the reduced axes, if those are neighbours."""
    runs = runs_of([None if n == 1 else axis in axes for axis, n in enumerate(x.shape)])
    reduced = [run for run in runs if run[0] in axes]
    if len(reduced) != 1:
        return None
    if x.rank != 4 or not set(reduced[0]) <= {1, 2}:
        first, end = reduced[0][0], reduced[0][-1] + 1
        x, reduced = x.reshape(prod(x.shape[:first]), prod(x.shape[first:end]), 1, -1), [[1]]
    return x, (x.shape[1] if 1 in reduced[0] else 1, x.shape[2] if 2 in reduced[0] else 1)


def _pooled(pool: Callable[..., Value], x: Value, axes: Shape) -> Value:
    if windows := as_windows(x, axes):
        return pool(*windows, (1, 1))
    for axis in axes:
        if x.shape[axis] > 1:
            x = _pooled(pool, x, (axis,)).reshape(*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return x


@expands(ops.reduce_mean)
def mean(b: Legalizer, x: Value, *, axes: Shape) -> Value:
    return _pooled(b.average_pool, x, axes)


@expands(ops.reduce_mean, in_float=True)
def mean_by_sum(b: Legalizer, x: Value, *, axes: Shape) -> Value:
    return b.sum(x, axes) * (1 / prod(x.shape[axis] for axis in axes))


@expands(ops.reduce_sum, in_float=True)
def sum_by_mean(b: Legalizer, x: Value, *, axes: Shape) -> Value | None:
    """Not for whole numbers, which a division would leave inexact."""
    if not x.is_float or x.unreshaped().made_by(ops.cast):
        return None
    return b.mean(x, axes) * prod(x.shape[axis] for axis in axes)


@expands(ops.reduce_sum, in_float=True)
def sum_by_dense(b: Legalizer, x: Value, *, axes: Shape) -> Value | None:
    if not x.is_float:
        return None
    rows = _in_rows(x, axes)
    return b.dense(rows, b.full((1, rows.shape[1]), 1))


@expands(ops.reduce_prod, in_float=True)
def product_by_halves(b: Legalizer, x: Value, *, axes: Shape) -> Value:
    rows = _in_rows(x, axes)
    while (count := rows.shape[1]) > 1:
        half = count // 2
        rows = b.concat([rows[:, :half] * rows[:, -half:], rows[:, half : count - half]], axis=1)
    return rows


def _in_rows(x: Value, axes: Shape) -> Value:
    """A matrix with a row for each element of the result."""
    kept = [axis for axis in range(x.rank) if axis not in axes]
    return x.transpose(*kept, *axes).reshape(-1, prod(x.shape[axis] for axis in axes))


@expands(ops.reduce_max)
def largest(b: Legalizer, x: Value, *, axes: Shape) -> Value | None:
    return _pooled(b.max_pool, x, axes) if x.is_float else None


@expands(ops.reduce_min)
def smallest(b: Legalizer, x: Value, *, axes: Shape) -> Value | None:
    return -b.max(-x, axes) if x.is_float else None


def _on_last_axis(op: OpDef, b: Legalizer, x: Value, *, axis: int) -> Value | None:
    if axis == x.rank - 1:
        return None
    return b.apply(op, x.moveaxis(axis, -1), axis=x.rank - 1).moveaxis(-1, axis)


expands(ops.softmax)(partial(_on_last_axis, ops.softmax))
expands(ops.l2_normalize)(partial(_on_last_axis, ops.l2_normalize))


@normalizes(ops.top_k)
def top_k(b: Legalizer, x: Value, *, k: int, last_first: bool = False) -> list[Value] | None:
    """Of equal elements, TOPK_V2 puts the last first; the source formats do the opposite."""
    is_indexed = b.node.op is not ops.top_k or b.graph.is_used(b.node.outputs[1])
    if k == 1:
        return [b.max(x, -1), b.argmax(x, -1) if is_indexed else b.full((*x.shape[:-1], 1), 0, I32)]
    if last_first or not is_indexed:
        return None
    values, indices = b.apply_all(ops.top_k, (x[..., ::-1],), {"k": k, "last_first": True})
    return [values, x.shape[-1] - 1 - indices]
