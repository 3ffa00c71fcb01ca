"""Operators that keep some cells of a tensor: by a mask, or one of each value."""

from math import prod

from nnconv.frontends.bounded.bounds import Bounds, Selection
from nnconv.frontends.bounded.counts import Size, as_value, minimum, room
from nnconv.frontends.bounded.rules import require_fixed_axes
from nnconv.frontends.bounded.tensor import (
    Bounded,
    bounded,
    cells,
    extended,
    filled,
    is_valid,
    pick,
)
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import scans
from nnconv.ir.formulas.limits import check_unrolling, require_exact
from nnconv.ir.types import BOOL, I32, I64
from nnconv.ir.value import Value


def places_of(b: Builder, mask: Value, count: int) -> Value:
    """The flat places of the first `count` true cells, in order. Any left over are in range."""
    require_exact(mask, mask.size)
    # The keys of true cells differ, so the order that TOPK_V2 gives to ties plays no part.
    keys = mask.reshape(-1).astype(I64) * (mask.size - cells(mask.size))
    return mask.size - b.maximum(b.top_k(keys, count)[0], 1)


def count_true(bounds: Bounds, mask: Value) -> Size:
    total = bounds.b.sum(mask.reshape(-1).astype(I64))
    return bounds.unknowns.count(total, 0, mask.size)


def select(bounds: Bounds, mask: Value) -> Selection:
    """The true cells, whose number is a size of the current node's result."""
    if not mask.size:
        return Selection(mask, bounds.b.full([0], 0, I64), 0)
    count = bounds.admit(count_true(bounds, mask))
    return Selection(mask, places_of(bounds.b, mask, room(count)), count)


def unravel(b: Builder, places: Value, shape: tuple[int, ...]) -> list[Value]:
    coordinates = []
    for size in shape[:0:-1]:
        above = places // max(size, 1)
        coordinates.append(places - above * size if size > 1 else b.full(places.shape, 0, I64))
        places = above
    return [places, *coordinates[::-1]]


def coordinates_of(bounds: Bounds, x: Bounded) -> Bounded:
    """numpy's `argwhere`: a row for each cell that is not zero."""
    b = bounds.b
    chosen = select(bounds, x.data.astype(BOOL) & is_valid(b, x))
    rows = b.stack(unravel(b, chosen.places, x.data.shape), 1)
    bounds.selections[rows] = chosen
    return bounded(b, rows, (chosen.size, x.rank))


def compress(bounds: Bounds, x: Bounded, condition: Bounded, axis: int) -> Bounded:
    """The condition and the axis may differ in length; the shorter one decides."""
    b = bounds.b
    reached = bounded(b, condition.data, [minimum(condition.sizes[0], x.sizes[axis])])
    chosen = select(bounds, reached.data.astype(BOOL) & is_valid(b, reached))
    return bounded(b, pick(b, x.data, chosen.places, axis), x.with_size(axis, chosen.size))


def _ascending(b: Builder, keys: Value) -> Value:
    """The order that sorts a vector, and keeps equals as they are."""
    wide = keys if keys.dtype.itemsize >= 4 else keys.astype(I32)
    return b.top_k(-wide if wide.is_float else -1 - wide.astype(I64), keys.size)[1].astype(I64)


def _sorted_order(b: Builder, rows: Bounded) -> Value:
    """The order that sorts rows [count, width] as words are sorted, with the padding last."""
    check_unrolling(rows.data.shape[1], "columns")
    keys = filled(b, rows, b.max(extended(b, rows, [0]), 0))
    order = b.const(cells(keys.shape[0]))
    for column in reversed(range(keys.shape[1])):
        order = b.gather(order, _ascending(b, b.gather(keys[:, column], order)))
    return order


def unique(bounds: Bounds, x: Bounded, axis: int, is_sorted: bool) -> list[Bounded]:
    """The different slices along an axis; where each first occurs; which each is; how many."""
    b, size = bounds.b, x.sizes[axis]
    require_fixed_axes(x, [other for other in range(x.rank) if other != axis])
    data = x.data.moveaxis(axis, 0)
    data = data.reshape(data.shape[0], prod(data.shape[1:]))
    rows = Bounded(data.astype(I32) if data.dtype == BOOL else data, (size, data.shape[1]))
    order = _sorted_order(b, rows)
    ranked = b.gather(rows.data, order)
    differs = b.any(b.not_equal(ranked[1:], ranked[:-1]), 1, keepdims=False)
    is_first = b.concat([b.const([True]), differs], 0) & (as_value(b, size) > cells(order.size))
    _, starts, count = select(bounds, is_first)
    starts = filled(b, Bounded(starts, (count,)), as_value(b, size))
    repeats = b.concat([starts[1:], as_value(b, size)[None]], 0) - starts
    firsts = pick(b, order, starts)
    groups = b.gather(scans.cumsum(b, is_first.astype(I64), 0) - 1, _ascending(b, order))
    if not is_sorted:
        by_first = _ascending(b, filled(b, Bounded(firsts, (count,)), order.size))
        firsts, repeats = b.gather(firsts, by_first), b.gather(repeats, by_first)
        groups = pick(b, _ascending(b, by_first), groups)
    return [
        bounded(b, b.gather(x.data, firsts, axis), x.with_size(axis, count)),
        bounded(b, firsts, [count]),
        bounded(b, groups, [size]),
        bounded(b, repeats, [count]),
    ]
