"""Gathers and scatters, whose indices must reach neither from padding nor into it."""

from collections.abc import Sequence
from math import prod

from nnconv.errors import ModelError
from nnconv.frontends.bounded import counts
from nnconv.frontends.bounded.bounds import Bounds, Selection
from nnconv.frontends.bounded.counts import Size, as_value, room
from nnconv.frontends.bounded.rules import require_fixed_axes
from nnconv.frontends.bounded.tensor import Bounded, bounded, filled, fit, is_valid
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import indexing, scans, scatters
from nnconv.ir.formulas.scatters import Reduction
from nnconv.ir.formulas.windows import pad_axis
from nnconv.ir.types import I32, I64
from nnconv.ir.value import Value


def _in_range(bounds: Bounds, indices: Bounded, sizes: Sequence[Size]) -> Value:
    """Indices from the front, with 0 for padding. Several sizes go along the last axis."""
    b, places = bounds.b, filled(bounds.b, indices, 0)
    if all(isinstance(size, int) for size in sizes):
        rooms = tuple(map(room, sizes))
        return indexing.from_front(b, places, rooms if len(rooms) > 1 else rooms[0])
    ends = b.stack([as_value(b, size) for size in sizes]) if sizes[1:] else as_value(b, sizes[0])
    places = places.astype(I64)
    places = b.select(places < 0, places + ends, places)
    bounds.require((places >= 0) & (places < ends) | ~is_valid(b, indices))
    last = [room(size) - 1 for size in sizes]
    return b.minimum(b.maximum(places, 0), b.const(last if sizes[1:] else last[0]))


def gather(bounds: Bounds, x: Bounded, indices: Bounded, axis: int) -> Bounded:
    axis = x.data.axis(axis)
    data = bounds.b.gather(x.data, _in_range(bounds, indices, [x.sizes[axis]]), axis)
    return Bounded(data, (*x.sizes[:axis], *indices.sizes, *x.sizes[axis + 1 :]))


def _depth(x: Bounded, indices: Bounded, batch_dims: int = 0) -> int:
    """How many axes the coordinates on the last axis of `indices` reach to."""
    require_fixed_axes(indices, [indices.rank - 1])
    if not batch_dims < (end := batch_dims + indices.data.shape[-1]) <= x.rank:
        raise ModelError(f"the indices do not suit a tensor of rank {x.rank}")
    return end


def _selection(bounds: Bounds, x: Bounded, indices: Bounded) -> Selection | None:
    """Where the indices are those of a mask over the leading axes of `x`."""
    chosen = bounds.selections.get(indices.data)
    if chosen is None or chosen.size != indices.sizes[0]:
        return None
    return chosen if chosen.mask.shape == x.sizes[: chosen.mask.rank] else None


def gather_nd(bounds: Bounds, x: Bounded, indices: Bounded, batch_dims: int = 0) -> Bounded:
    b, end = bounds.b, _depth(x, indices, batch_dims)
    if not batch_dims and (chosen := _selection(bounds, x, indices)):
        rows = x.data.reshape(chosen.mask.size, *x.data.shape[end:])
        return bounded(b, b.gather(rows, chosen.places), (chosen.size, *x.sizes[end:]))
    batches = [bounds.same([x.sizes[i], indices.sizes[i]]) for i in range(batch_dims)]
    x, indices = (bounded(b, t.data, (*batches, *t.sizes[batch_dims:])) for t in (x, indices))
    places = _in_range(bounds, indices, x.sizes[batch_dims:end])
    data = indexing.gather_nd(b, x.data, places, batch_dims)
    return Bounded(data, (*indices.sizes[:-1], *x.sizes[end:]))


def _within(bounds: Bounds, x: Bounded, indices: Bounded, axis: int) -> Value:
    """The data of `x`, with room for the other axes of `indices`, which may be shorter."""
    shape = list(x.data.shape)
    for other, (size, reach) in enumerate(zip(x.sizes, indices.sizes, strict=True)):
        if other != axis:
            bounds.require(counts.at_most(bounds.b, reach, size))
            shape[other] = max(shape[other], room(reach))
    return fit(bounds.b, x.data, shape)


def gather_elements(bounds: Bounds, x: Bounded, indices: Bounded, axis: int) -> Bounded:
    axis = x.data.axis(axis)
    data, places = _within(bounds, x, indices, axis), _in_range(bounds, indices, [x.sizes[axis]])
    return Bounded(indexing.gather_elements(bounds.b, data, places, axis), indices.sizes)


def _matched(bounds: Bounds, updates: Bounded, sizes: Sequence[Size]) -> Bounded:
    for pair in zip(updates.sizes, sizes, strict=True):
        bounds.same(pair)
    return bounded(bounds.b, updates.data, sizes)


def scatter_nd(
    bounds: Bounds, x: Bounded, indices: Bounded, updates: Bounded, reduction: Reduction = "none"
) -> Bounded:
    """Updates in the padding are aimed at a spare row, which is then dropped."""
    b, end = bounds.b, _depth(x, indices)
    updates = _matched(bounds, updates, (*indices.sizes[:-1], *x.sizes[end:]))
    if reduction == "none" and (chosen := _selection(bounds, x, indices)):
        return Bounded(_assign_by_mask(b, x.data, chosen.mask, updates.data), x.sizes)
    spare = [x.data.shape[0]] + [0] * (end - 1)
    places = b.select(
        is_valid(b, indices), _in_range(bounds, indices, x.sizes[:end]).astype(I64), b.const(spare)
    )
    values = updates.data if reduction == "none" else filled(b, updates, 0)
    data = scatters.scatter_nd(b, pad_axis(b, x.data, 0, (0, 1)), places, values, reduction)
    return bounded(b, data, x.sizes)


def _assign_by_mask(b: Builder, x: Value, mask: Value, updates: Value) -> Value:
    """torch's `x[mask] = updates`, which needs no search for each row's update."""
    row = x.shape[mask.rank :]
    if (values := _repeated_row(b, updates)) is None:
        earlier = scans.cumsum(b, mask.astype(I32).reshape(-1), 0, exclusive=True)
        values = b.gather(updates, b.minimum(earlier, updates.shape[0] - 1)).reshape(*x.shape)
    return b.select(mask.reshape(*mask.shape, *[1] * len(row)), values, x)


def _repeated_row(b: Builder, rows: Value) -> Value | None:
    """What each of the rows is, if they are known to be alike."""
    if rows.const is not None:
        return rows[0] if (rows.const == rows.const[0]).all() else None
    node = rows.unreshaped().made_by(ops.tile)
    if node is None or node.output.shape[0] != rows.shape[0] or node.inputs[0].shape[0] != 1:
        return None
    row = b.tile(node.inputs[0], [1, *node.attrs["repeats"][1:]])
    return row.reshape(*rows.shape[1:]) if row.size == prod(rows.shape[1:]) else None


def scatter_elements(
    bounds: Bounds, x: Bounded, indices: Bounded, updates: Bounded, axis: int, reduction: Reduction
) -> Bounded:
    b, axis = bounds.b, x.data.axis(axis)
    updates = _matched(bounds, updates, indices.sizes)
    places = _in_range(bounds, indices, [x.sizes[axis]])
    places = b.select(is_valid(b, indices), places, x.data.shape[axis])
    data = pad_axis(b, _within(bounds, x, indices, axis), axis, (0, 1))
    values = updates.data if reduction == "none" else filled(b, updates, 0)
    return bounded(b, scatters.scatter_elements(b, data, places, values, axis, reduction), x.sizes)


def with_new_axis(x: Bounded, data: Value, axis: int) -> Bounded:
    """`data` has the axes of `x`, and one more at `axis`."""
    at = data.axis(axis)
    return Bounded(data, (*x.sizes[:at], data.shape[at], *x.sizes[at:]))
