"""Cutting, joining and padding along an axis whose size, or whose cut, is computed."""

from collections.abc import Sequence
from itertools import accumulate

from nnconv.errors import ModelError
from nnconv.frontends.bounded import counts
from nnconv.frontends.bounded.bounds import Bounds
from nnconv.frontends.bounded.counts import Size, as_value, at_most, maximum, minimum, room
from nnconv.frontends.bounded.tensor import Bounded, bounded, cells, filled, on_axis, pick
from nnconv.ir.builder import Builder, PadMode
from nnconv.ir.formulas import boxes, math
from nnconv.ir.types import F32, I64, MAX_ELEMENTS
from nnconv.ir.value import Value


def from_front(bounds: Bounds, place: Size, size: Size) -> Size:
    """A negative place counts from the end."""
    return counts.choose(bounds.unknowns, at_most(bounds.b, 0, place), place, place + size)


def take(bounds: Bounds, x: Bounded, axis: int, start: Size, count: Size, step: int = 1) -> Bounded:
    """`count` cells from `start`. Those that are valid lie within the axis."""
    b = bounds.b
    count = bounds.admit(minimum(count, -(-x.data.shape[axis] // abs(step))))
    if isinstance(start, int) and start >= 0:
        data = x.data.along(axis, slice(start, None, step))
    else:
        data = pick(b, x.data, as_value(b, start) + cells(room(count)) * step, axis)
    return bounded(b, data, x.with_size(axis, count))


def slice_axis(
    bounds: Bounds, x: Bounded, axis: int, start: Size | None, end: Size | None, step: int
) -> Bounded:
    """Python's `x[start:end:step]`."""
    size = x.sizes[axis]
    if step > 0:
        first = 0 if start is None else maximum(from_front(bounds, start, size), 0)
        stop = size if end is None else minimum(from_front(bounds, end, size), size)
        distance = stop - first
    else:
        first = size - 1 if start is None else minimum(from_front(bounds, start, size), size - 1)
        stop = -1 if end is None else maximum(from_front(bounds, end, size), -1)
        distance = first - stop
    count = (maximum(distance, 0) + (abs(step) - 1)) // abs(step)
    return take(bounds, x, axis, first, count, step)


def split(bounds: Bounds, x: Bounded, axis: int, sizes: Sequence[Size]) -> list[Bounded]:
    bounds.same([sum(sizes), x.sizes[axis]])
    with bounds.unnamed():
        return [take(bounds, x, axis, sum(sizes[:at]), size) for at, size in enumerate(sizes)]


def concat(bounds: Bounds, parts: Sequence[Bounded], axis: int) -> Bounded:
    b, axis = bounds.b, parts[0].data.axis(axis)
    columns = zip(*[part.sizes for part in parts], strict=True)
    sizes = [sum(column) if i == axis else bounds.same(column) for i, column in enumerate(columns)]
    parts = [bounded(b, x.data, [*sizes[:axis], x.sizes[axis], *sizes[axis + 1 :]]) for x in parts]
    data = b.concat([part.data for part in parts], axis)
    if any(axis in part.varying for part in parts[:-1]):
        wanted = cells(room(sizes[axis]))
        places = b.const(wanted)
        ends = accumulate([part.sizes[axis] for part in parts[:-1]])
        for part, end in zip(parts, ends, strict=False):
            gap = as_value(b, part.data.shape[axis] - part.sizes[axis])
            places = places + b.select(as_value(b, end) <= wanted, gap, 0)
        data = pick(b, data, places, axis)
    return bounded(b, data, sizes)


def pad(
    bounds: Bounds, x: Bounded, pads: Sequence[tuple[Size, Size]], mode: PadMode, fill: Value
) -> Bounded:
    """A negative amount crops, before anything is added."""
    if len(pads) != x.rank:
        raise ModelError(f"{len(pads)} pairs of pads do not suit a tensor of rank {x.rank}")
    for axis, (before, after) in enumerate(pads):
        if (before, after) != (0, 0):
            x = _pad_axis(bounds, x, axis, before, after, mode, fill.reshape())
    return x


def _pad_axis(
    bounds: Bounds, x: Bounded, axis: int, before: Size, after: Size, mode: PadMode, fill: Value
) -> Bounded:
    b, size = bounds.b, x.sizes[axis]
    total = bounds.admit(size + before + after)
    sizes = x.with_size(axis, total)
    if isinstance(before, int) and before >= 0 and mode == "constant":
        added = (before, max(room(total) - before - x.data.shape[axis], 0))
        pairs = [added if i == axis else (0, 0) for i in range(x.rank)]
        return bounded(b, boxes.pad_with(b, filled(b, x, fill, [axis]), pairs, fill), sizes)
    places = cells(room(total)) - as_value(b, before)
    if mode == "constant":
        is_inside = on_axis((places >= 0) & (places < as_value(b, size)), axis, x.rank)
        return bounded(b, b.select(is_inside, pick(b, x.data, places, axis), fill), sizes)
    first, last = maximum(-before, 0), size - 1 + minimum(after, 0)
    reach = {"reflect": last - first, "symmetric": last - first + 1}.get(mode, MAX_ELEMENTS)
    fits = at_most(b, first, last) & at_most(b, before, reach) & at_most(b, after, reach)
    bounds.require(fits | counts.equal(b, counts.product(sizes), 0))
    places = _folded_in(b, places, as_value(b, first), as_value(b, last), mode)
    return bounded(b, pick(b, x.data, places, axis), sizes)


def _folded_in(b: Builder, places: Value, first: Value, last: Value, mode: PadMode) -> Value:
    """Where cells outside these two take their values from."""
    if mode == "wrap":
        return math.floor_mod(b, places - first, b.maximum(last - first + 1, 1)) + first
    sources = {
        "edge": (first, last),
        "reflect": (2 * first - places, 2 * last - places),
        "symmetric": (2 * first - 1 - places, 2 * last + 1 - places),
    }
    early, late = sources[mode]
    return b.select(places < first, early, b.select(places > last, late, places))


def arange(bounds: Bounds, start: Value, limit: Value, step: Value) -> Bounded:
    b = bounds.b
    start, limit, step = (x.reshape() for x in (start, limit, step))
    firsts, lasts, strides = (bounds.tracer.sizes(x) for x in (start, limit, step))
    if firsts and lasts and strides and isinstance(stride := strides[0], int):
        distance = (lasts[0] - firsts[0]) * (1 if stride > 0 else -1)
        count = (maximum(distance, 0) + (abs(stride) - 1)) // abs(stride)
    else:
        steps = math.ceil(b, (limit - start).astype(F32) / step.astype(F32))
        count = maximum(bounds.sizes_in(steps.astype(I64))[0], 0)
    count = bounds.admit(count)
    return bounded(b, start + step * cells(room(count)).astype(start.dtype), [count])
