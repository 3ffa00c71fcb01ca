"""Reshapes, which must close the gaps that padding leaves, and open new ones."""

from collections.abc import Collection, Sequence
from math import prod

from nnconv.errors import ModelError
from nnconv.frontends.bounded import counts
from nnconv.frontends.bounded.bounds import Bounds
from nnconv.frontends.bounded.counts import Count, Size, as_value, product, room
from nnconv.frontends.bounded.rules import require_fixed_axes
from nnconv.frontends.bounded.selection import places_of
from nnconv.frontends.bounded.tensor import (
    Bounded,
    as_bounded,
    bounded,
    cells,
    fit,
    is_valid,
    on_axis,
    pick,
)
from nnconv.ir.builder import Builder
from nnconv.ir.recorder import check_size
from nnconv.ir.value import Value


def reshape(bounds: Bounds, x: Bounded, shape: Sequence[Size]) -> Bounded:
    """One size may be the fixed -1."""
    b = bounds.b
    if list(shape).count(-1) > 1:
        raise ModelError("more than one size is -1")
    sizes = [size if size == -1 else bounds.admit(size) for size in shape]
    if -1 in sizes:
        at = sizes.index(-1)
        sizes[at] = bounds.admit(_quotient(x.sizes, sizes[:at] + sizes[at + 1 :]))
    x, rooms = as_bounded(b, x), tuple([room(size) for size in sizes])
    check_size(rooms)
    if _runs(x.sizes) == _runs(sizes):
        return bounded(b, x.data.reshape(*rooms), sizes)
    bounds.same([product(x.sizes), product(sizes)])
    return bounded(b, _spread(b, _without_gaps(b, x), sizes), sizes)


def _quotient(dividend: Sequence[Size], divisor: Sequence[Size]) -> Size:
    """Of two products, with the counts that they share cancelled."""
    above, below = _factors(dividend), []
    for factor in _factors(divisor):
        if isinstance(factor, Count) and factor in above:
            above.remove(factor)
        else:
            below.append(factor)
    return product(above) // product(below)


def _factors(sizes: Sequence[Size]) -> list[Size]:
    return [n for size in sizes for n in (size.factored() if isinstance(size, Count) else [size])]


def _runs(sizes: Sequence[Size]) -> list[Size]:
    """The cells before the first count, then those from each count to the next.

    Within a run, the valid cells are stored without a gap.
    """
    runs: list[Size] = [1]
    for size in sizes:
        runs += [size] if isinstance(size, Count) else [runs.pop() * size]
    return runs


def _has_gaps(sizes: Sequence[Size]) -> bool:
    head, *rest = _runs(sizes)
    return len(rest) > (head == 1)


def _without_gaps(b: Builder, x: Bounded) -> Value:
    flat = x.data.reshape(x.data.size)
    if not _has_gaps(x.sizes) or not flat.size:
        return flat
    leading = x.data.shape[: x.varying[-1] + 1]
    mask = is_valid(b, x).broadcast_to((*leading, *[1] * (x.rank - len(leading))))
    rows = x.data.reshape(mask.size, -1)
    return b.gather(rows, places_of(b, mask, mask.size)).reshape(-1)


def _spread(b: Builder, flat: Value, sizes: Sequence[Size]) -> Value:
    rooms = [room(size) for size in sizes]
    if not _has_gaps(sizes):
        return fit(b, flat, [prod(rooms)]).reshape(*rooms)
    offsets = [
        on_axis(as_value(b, product(sizes[axis + 1 :])) * cells(count), axis, len(rooms))
        for axis, count in enumerate(rooms)
    ]
    return pick(b, flat, sum(offsets[1:], offsets[0]))


def transpose(x: Bounded, axes: Sequence[int]) -> Bounded:
    return Bounded(x.data.transpose(*axes), tuple([x.sizes[axis] for axis in axes]))


def squeeze(bounds: Bounds, x: Bounded, axes: Collection[int]) -> Bounded:
    """With no axes, those of size 1."""
    if not axes:
        require_fixed_axes(x, range(x.rank), "no axes named, so the rank would depend on it")
    dropped = set(map(x.data.axis, axes)) or {i for i, size in enumerate(x.sizes) if size == 1}
    sizes = [bounds.same([n, 1]) if i in dropped else n for i, n in enumerate(x.sizes)]
    kept = [size for axis, size in enumerate(sizes) if axis not in dropped]
    return Bounded(bounded(bounds.b, x.data, sizes).data.reshape(*map(room, kept)), tuple(kept))


def unsqueeze(x: Bounded, axes: Collection[int]) -> Bounded:
    positions, sizes, shape = range(x.rank + len(axes)), list(x.sizes), list(x.data.shape)
    for axis in sorted(positions[axis] for axis in axes):
        sizes.insert(axis, 1)
        shape.insert(axis, 1)
    return Bounded(x.data.reshape(*shape), tuple(sizes))


def tile(bounds: Bounds, x: Bounded, repeats: Sequence[Size]) -> Bounded:
    if len(repeats) != x.rank:
        raise ModelError(f"{len(repeats)} repeats do not suit a tensor of rank {x.rank}")
    b = bounds.b
    for axis, (size, times) in enumerate(zip(x.sizes, repeats, strict=True)):
        if times == 1:
            continue
        total = bounds.admit(size * times)
        bounds.require(counts.at_most(b, 0, times))
        fewest = max(int(counts.span(size)[0]), 1)
        copies = counts.minimum(counts.maximum(times, 0), room(total) // fewest)
        rows = unsqueeze(x, [axis])
        data = b.tile(rows.data, [room(copies) if i == axis else 1 for i in range(rows.rank)])
        x = reshape(
            bounds, bounded(b, data, rows.with_size(axis, copies)), x.with_size(axis, total)
        )
    return x
