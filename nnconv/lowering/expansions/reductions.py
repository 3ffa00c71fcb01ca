"""Reductions and normalizations that the target lacks, or lacks on this axis."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from nnconv.ir import ops
from nnconv.ir.axes import runs_of
from nnconv.ir.graph import OpDef
from nnconv.ir.types import F32, I32, Shape
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands, normalizes
from nnconv.lowering.storage import EXACT_IN_FLOAT

_MOST_PARTS = 32
_LARGEST = float(np.finfo(F32).max)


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
def the_largest(b: Legalizer, x: Value, *, k: int, last_first: bool = False) -> list[Value] | None:
    return [b.max(x, -1), b.argmax(x, -1)] if k == 1 else None


@expands(ops.top_k)
def from_the_back(
    b: Legalizer, x: Value, *, k: int, last_first: bool = False
) -> list[Value] | None:
    """Of equal elements, TOPK_V2 puts the last first; the source formats do the opposite."""
    if last_first:
        return None
    values, indices = b.apply_all(ops.top_k, (x[..., ::-1],), {"k": k, "last_first": True})
    return [values, x.shape[-1] - 1 - indices]


@expands(ops.top_k)
def some_rows_at_a_time(b: Legalizer, x: Value, **attrs: Any) -> list[Value] | None:
    rows = x.reshape(-1, x.shape[-1])
    sizes = [-(-rows.shape[0] // count) for count in range(2, _MOST_PARTS)]
    size = next((n for n in sizes if b.takes(ops.top_k, rows[:n], **attrs)), 0)
    if not size:
        return None
    parts = [rows[start : start + size] for start in range(0, rows.shape[0], size)]
    results = [b.apply_all(ops.top_k, (part,), attrs) for part in parts]
    return [b.concat(pieces, axis=0) for pieces in zip(*results, strict=True)]


@expands(ops.top_k, in_float=True)
def one_at_a_time(
    b: Legalizer, x: Value, *, k: int, last_first: bool = False
) -> list[Value] | None:
    """Each element that is found sinks below all others, and the values are looked up after."""
    if last_first or k > _MOST_PARTS or x.size > EXACT_IN_FLOAT:
        return None
    rows = x.reshape(-1, x.shape[-1])
    keys, found = b.maximum(b.cast(rows, F32, fits=True), -_LARGEST / 2), []
    for _ in range(k):
        found.append(b.cast(b.argmax(keys, 1), F32, fits=True))
        is_other = b.clip(abs(found[-1] - np.arange(rows.shape[1], dtype=F32)), -1, 1)
        keys = b.minimum(keys, (is_other * 2 - 1) * _LARGEST)
    places = b.concat(found, axis=1)
    starts = np.arange(0, x.size, rows.shape[1], dtype=F32)[:, None]
    values = b.gather(x.reshape(-1), b.cast(places + starts, I32, fits=True))
    return [values, b.cast(places, I32, fits=True)]
