"""Scatters. NNAPI has none, so each row of the result gathers what is aimed at it."""

from math import inf, prod
from typing import Literal

import numpy as np

from nnconv.errors import ModelError, Refusal
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.boxes import replace_box
from nnconv.ir.formulas.indexing import element_numbers, from_front, row_numbers
from nnconv.ir.formulas.limits import FEWER_INDICES, require_exact
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import BOOL, F32, I32, Array, Shape
from nnconv.ir.value import Value

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]

MAX_COMPARISONS = 2**26
_LARGEST = 3.4e38  # a bound at the very largest float would count as none


def scatter_nd(
    b: Builder, x: Value, indices: Value, updates: Value, reduction: Reduction = "none"
) -> Value:
    """`x` with `updates` at the coordinates on the last axis of `indices`. The last write wins."""
    picked, rest = x.shape[: indices.shape[-1]], x.shape[indices.shape[-1] :]
    if updates.shape != (*indices.shape[:-1], *rest):
        raise ModelError(f"updates of shape {list(updates.shape)} do not suit the indices")
    return _scatter(b, x, picked, row_numbers(b, indices, picked), updates, reduction)


def scatter_elements(
    b: Builder, x: Value, indices: Value, updates: Value, axis: int, reduction: Reduction = "none"
) -> Value:
    """The inverse of `gather_elements`."""
    if updates.shape != indices.shape:
        raise ModelError(f"updates of shape {list(updates.shape)} do not suit the indices")
    axis, count = x.axis(axis), indices.shape[axis]
    if indices.const is not None:
        places = element_numbers(b, indices, x.shape, axis)
        return _scatter(b, x, x.shape, places, updates, reduction)
    reached = x[tuple(slice(None if i == axis else n) for i, n in enumerate(indices.shape))]
    lines, length = reached.moveaxis(axis, -1), x.shape[axis]
    node = indices.made_by(ops.tile)
    if node and node.inputs[0].size == node.inputs[0].shape[axis] == count:
        # torch's index_copy has the same indices on every line.
        rows, places = reached.moveaxis(axis, 0), node.inputs[0].reshape(-1, 1)
        result = scatter_nd(b, rows, places, updates.moveaxis(axis, 0), reduction)
        return replace_box(b, x, result.moveaxis(0, axis), [0] * x.rank)
    result = scatter_rows(
        b,
        lines.reshape(-1, length, 1),
        from_front(b, indices, length).moveaxis(axis, -1).reshape(-1, count),
        updates.moveaxis(axis, -1).reshape(-1, count, 1),
        reduction,
    )
    return replace_box(b, x, result.reshape(*lines.shape).moveaxis(-1, axis), [0] * x.rank)


def _scatter(
    b: Builder, x: Value, picked: Shape, places: Value, updates: Value, reduction: Reduction
) -> Value:
    """`places` are flat positions on the leading axes, whose sizes are `picked`."""
    if not updates.size:
        return x
    rest = x.shape[len(picked) :]
    if places.const is not None and reduction == "none" and (box := _box(places.const, picked)):
        starts, sizes = box
        return replace_box(b, x, updates.reshape(*sizes, *rest), starts + (0,) * len(rest))
    if len(picked) == 1 and reduction == "none":
        return overwrite_along(b, x, places.reshape(-1), updates.reshape(-1, *rest), axis=0)
    rows, updates = x.reshape(1, prod(picked), -1), updates.reshape(1, places.size, -1)
    return scatter_rows(b, rows, places.reshape(1, -1), updates, reduction).reshape(*x.shape)


def overwrite_along(b: Builder, x: Value, places: Value, updates: Value, axis: int) -> Value:
    """`x` with `updates` at these places on one axis. It reshapes neither, so any layout serves."""
    writers = _last_writers(b, places[None], x.shape[axis])
    return b.gather(b.concat([x, updates], axis), writers[0], axis)


def _box(places: Array, shape: Shape) -> tuple[Shape, Shape] | None:
    """The corner and the sizes of the box that these flat positions fill in order, if any."""
    coordinates = np.array(np.unravel_index(places.ravel(), shape))
    starts, sizes = coordinates[:, 0], coordinates[:, -1] - coordinates[:, 0] + 1
    if sizes.min() < 1 or sizes.prod() != places.size:
        return None
    filled = np.indices(sizes.tolist()).reshape(len(shape), -1) + starts[:, None]
    is_box = np.array_equal(coordinates, filled)
    return (tuple(starts.tolist()), tuple(sizes.tolist())) if is_box else None


def scatter_rows(
    b: Builder, rows: Value, places: Value, updates: Value, reduction: Reduction = "none"
) -> Value:
    """Write updates [tables, n, width] into rows [tables, length, width] at places [tables, n].

    With one table, a computed place that is out of range has no effect.
    """
    width = rows.shape[-1]
    if reduction == "none":
        sources = b.concat([rows.reshape(-1, width), updates.reshape(-1, width)], 0)
        return b.gather(sources, _last_writers(b, places, rows.shape[1]))
    if rows.dtype == BOOL:
        return scatter_rows(b, rows.astype(F32), places, updates.astype(F32), reduction) > 0
    if reduction == "mean":
        one, ones = (b.full((*x.shape[:2], 1), 1, x.dtype) for x in (rows, updates))
        terms = scatter_rows(b, one, places, ones, "add")
        total = scatter_rows(b, rows, places, updates, "add")
        return total / terms if rows.is_float else total // terms
    return _reduce_into(b, rows, places, updates, reduction)


def _matches(b: Builder, places: Value, length: int, width: int = 1) -> Value:
    """[tables, length, n]: whether each update is aimed at each row."""
    if (comparisons := length * places.size * width) > MAX_COMPARISONS:
        rule = (
            f"a reducing scatter at run-time indices makes at most {MAX_COMPARISONS:,} comparisons"
        )
        raise Refusal(rule, f"{comparisons:,}", FEWER_INDICES)
    return b.equal(places[:, None], np.arange(length)[:, None])


def _last_writers(b: Builder, places: Value, length: int) -> Value:
    """For each row, its own number or its last update's. Updates are numbered after the rows."""
    tables = places.shape[0]
    check_constant_size((tables, length), 8)
    own = np.arange(tables * length).reshape(tables, length)
    writers = own.size + np.arange(places.size).reshape(places.shape)
    if places.const is not None:
        np.put_along_axis(own, places.const, writers, 1)
        return b.const(own)
    require_exact(places, own.size + places.size)
    if length * places.size <= MAX_COMPARISONS:
        latest = b.max(_matches(b, places, length).astype(F32) * writers[:, None], 2, False)
    else:
        aims = b.cast(places, F32, fits=True) + own[:, :1]
        from_last, is_aimed_at = _search(b, aims.reshape(-1)[::-1], own)
        latest = b.select(is_aimed_at, writers.max() - from_last, 0)
    return b.cast(b.maximum(latest, own), I32, fits=True)


def _search(b: Builder, keys: Value, wanted: Array) -> tuple[Value, Value]:
    """Where each wanted number first occurs among the keys, as floats, and whether it does.

    None of them is negative. The keys are sorted, and then bisected for all numbers at once.
    """
    rounds = keys.size.bit_length()
    descending, origins = (
        b.pad(x.astype(F32), [(0, 2**rounds - keys.size)], fill=-1)
        for x in b.top_k(keys, keys.size)
    )

    def at(table: Value, places: Value) -> Value:
        return b.gather(table, b.cast(places, I32, fits=True))

    larger = b.full(wanted.shape, 0)  # how many keys are known to be
    for step in 2 ** np.arange(rounds)[::-1]:
        larger = b.select(at(descending[step - 1 :], larger) > wanted, larger + step, larger)
    return at(origins, larger), b.equal(at(descending, larger), wanted)


def _reduce_into(
    b: Builder, rows: Value, places: Value, updates: Value, reduction: Reduction
) -> Value:
    tables, length, width = rows.shape
    # No integer is neutral to a maximum and fits in float32 too, but each row is to itself.
    fills_with_rows = not rows.is_float and reduction in ("max", "min")
    combine, reduce, neutral = {
        "add": (b.add, b.sum, 0),
        "mul": (b.mul, b.prod, 1),
        "max": (b.maximum, b.max, -inf if rows.is_float else 0),
        "min": (b.minimum, b.min, inf if rows.is_float else 0),
    }[reduction]
    if places.const is not None:
        flat = (places.const + np.arange(tables)[:, None] * length).ravel()
        padded = b.concat([updates.reshape(-1, width), b.full((1, width), neutral, rows.dtype)], 0)
        numbers = _updates_by_row(flat, tables * length).reshape(tables, length, -1)
        aimed = b.gather(padded, numbers)
        if fills_with_rows:
            aimed = b.select(b.const(numbers[..., None] < flat.size), aimed, rows[:, :, None])
    elif reduction == "add" and tables == 1:
        if rows.is_float:  # infinity times the zeros of the other rows would be NaN
            updates = b.clip(updates, -_LARGEST, _LARGEST)
        return rows + _matches(b, places, length).astype(rows.dtype) @ updates
    else:
        filler = rows[:, :, None] if fills_with_rows else neutral
        aimed = b.select(_matches(b, places, length, width)[..., None], updates[:, None], filler)
    return combine(rows, reduce(aimed, 2, keepdims=False))


def _updates_by_row(places: Array, count: int) -> Array:
    """The numbers of the updates aimed at each row, filled up with one past the last."""
    shape = (count, int(np.bincount(places).max()))
    check_constant_size(shape, 8)
    order = np.argsort(places, kind="stable")
    ordered = places[order]
    table = np.full(shape, places.size)
    table[ordered, np.arange(places.size) - np.searchsorted(ordered, ordered)] = order
    return table
