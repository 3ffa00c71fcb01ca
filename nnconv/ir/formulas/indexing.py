"""Gathers, scatters and scans, from NNAPI's one GATHER."""

from collections.abc import Callable, Sequence
from math import inf, prod
from typing import Literal

import numpy as np

from nnconv.errors import ModelError, Refusal
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import BOOL, F32, I32, I64, Array, Shape
from nnconv.ir.value import Value

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
MAX_COMPUTED_INDEX = 2**24  # float32 carries integers exactly up to here
MAX_COMPARISONS = 2**26
_LONGEST_SUM_BY_PRODUCT = 512
_REMEDY = (
    "use smaller input shapes, fix the indices with constants= (--constant), or cut the graph "
    "before this node with outputs= (--output)"
)


def require_exact(indices: Value, count: int) -> None:
    if indices.const is None and count > MAX_COMPUTED_INDEX:
        rule = f"an index computed at run time picks among at most {MAX_COMPUTED_INDEX:,} places"
        raise Refusal(rule, f"{count:,} places", _REMEDY)


def _is_never_negative(indices: Value) -> bool:
    while (node := indices.node) and node.op is not ops.pad:
        if node.op in (ops.argmax, ops.argmin) or indices in node.outputs[1:]:
            return node.op in (ops.argmax, ops.argmin, ops.top_k)
        widens = node.op is ops.cast and indices.dtype.itemsize >= 4
        if not (node.op.moves or widens):
            break
        indices = node.inputs[0]
    return indices.dtype.kind in "ub"


def from_front(b: Builder, indices: Value, size: int | Shape) -> Value:
    """Indices with the negative ones counted from the end. Several sizes go along the last axis."""
    if indices.dtype.kind not in "iu":
        raise ModelError(f"indices must be integers, not {indices.dtype}")
    sizes = np.asarray(size)
    if indices.const is not None:
        if ((indices.const < -sizes) | (indices.const >= sizes)).any():
            raise ModelError(f"an index is out of range for size {size}")
        return b.const(np.where(indices.const < 0, indices.const + sizes, indices.const), I64)
    wide = indices if indices.dtype in (I32, I64) else indices.astype(I32)
    if _is_never_negative(indices):
        return wide
    require_exact(indices, int(sizes.max()))
    return b.select(wide < 0, wide + sizes, wide)


def gather(b: Builder, x: Value, indices: Value, axis: int = 0) -> Value:
    """numpy's `take`, negative indices included."""
    if indices.const is None:
        indices = from_front(b, indices, x.shape[x.axis(axis)])
    return b.gather(x, indices, axis)


def _strides(shape: Shape) -> Array:
    return np.array([prod(shape[axis + 1 :]) for axis in range(len(shape))], I64)


def _row_numbers(b: Builder, indices: Value, shape: Shape) -> Value:
    """The flat position in `shape` of each coordinate tuple on the last axis."""
    require_exact(indices, prod(shape))
    return b.sum(from_front(b, indices, shape) * _strides(shape), -1, keepdims=False)


def _element_numbers(b: Builder, indices: Value, shape: Shape, axis: int) -> Value:
    """The flat position in `shape` of each element, whose coordinate on `axis` is given."""
    others = [i for i in range(len(shape)) if i != axis]
    if indices.rank != len(shape) or any(indices.shape[i] > shape[i] for i in others):
        raise ModelError(f"indices of shape {list(indices.shape)} do not suit {list(shape)}")
    require_exact(indices, prod(shape))
    check_constant_size(indices.shape, 8)
    strides, grids = _strides(shape), np.indices(indices.shape, sparse=True)
    offsets = sum(grids[i] * strides[i] for i in others)
    return from_front(b, indices, shape[axis]) * strides[axis] + offsets


def gather_nd(b: Builder, x: Value, indices: Value, batch_dims: int = 0) -> Value:
    """The last axis of `indices` holds coordinates on the axes of `x` after the batch axes."""
    end = batch_dims + indices.shape[-1]
    batches, picked, rest = x.shape[:batch_dims], x.shape[batch_dims:end], x.shape[end:]
    if end > x.rank or indices.shape[:-1][:batch_dims] != batches:
        raise ModelError(f"indices of shape {list(indices.shape)} do not suit {list(x.shape)}")
    require_exact(indices, prod(x.shape[:end]))
    rows = _row_numbers(b, indices, picked)
    check_constant_size(batches, 8)
    starts = np.arange(prod(batches)).reshape(batches + (1,) * (rows.rank - batch_dims))
    return b.gather(x.reshape(prod(x.shape[:end]), *rest), rows + starts * prod(picked))


def gather_elements(b: Builder, x: Value, indices: Value, axis: int) -> Value:
    """numpy's `take_along_axis`, where the other axes of `indices` may be shorter."""
    axis = x.axis(axis)
    # torch.gather repeats each index along a row, which is better moved whole.
    if (node := indices.made_by(ops.tile)) and axis < x.rank - 1:
        once, width = node.inputs[0], x.shape[-1]
        if once.shape[-1] == 1 and indices.shape[-1] == width:
            once = b.tile(once, [*node.attrs["repeats"][:-1], 1])[..., 0]
            return b.gather(x.reshape(-1, width), _element_numbers(b, once, x.shape[:-1], axis))
    return b.gather(x.reshape(x.size), _element_numbers(b, indices, x.shape, axis))


def scatter_nd(
    b: Builder, x: Value, indices: Value, updates: Value, reduction: Reduction = "none"
) -> Value:
    """`x` with `updates` at the coordinates on the last axis of `indices`. The last write wins."""
    picked, rest = x.shape[: indices.shape[-1]], x.shape[indices.shape[-1] :]
    if updates.shape != (*indices.shape[:-1], *rest):
        raise ModelError(f"updates of shape {list(updates.shape)} do not suit the indices")
    return _scatter(b, x, picked, _row_numbers(b, indices, picked), updates, reduction)


def scatter_elements(
    b: Builder, x: Value, indices: Value, updates: Value, axis: int, reduction: Reduction = "none"
) -> Value:
    """The inverse of `gather_elements`."""
    if updates.shape != indices.shape:
        raise ModelError(f"updates of shape {list(updates.shape)} do not suit the indices")
    axis, count = x.axis(axis), indices.shape[axis]
    if indices.const is not None:
        places = _element_numbers(b, indices, x.shape, axis)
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
    rows, updates = x.reshape(1, prod(picked), -1), updates.reshape(1, places.size, -1)
    return scatter_rows(b, rows, places.reshape(1, -1), updates, reduction).reshape(*x.shape)


def _box(places: Array, shape: Shape) -> tuple[Shape, Shape] | None:
    """The corner and the sizes of the box that these flat positions fill in order, if any."""
    coordinates = np.array(np.unravel_index(places.ravel(), shape))
    starts, sizes = coordinates[:, 0], coordinates[:, -1] - coordinates[:, 0] + 1
    if sizes.min() < 1 or sizes.prod() != places.size:
        return None
    filled = np.indices(sizes.tolist()).reshape(len(shape), -1) + starts[:, None]
    is_box = np.array_equal(coordinates, filled)
    return (tuple(starts.tolist()), tuple(sizes.tolist())) if is_box else None


def replace_box(b: Builder, x: Value, update: Value, starts: Sequence[int]) -> Value:
    """`x` with `update` in place of the box at this corner."""
    for axis, (start, size) in enumerate(zip(starts, update.shape, strict=True)):
        if size != x.shape[axis]:
            before, inside, after = b.split(x, [start, size, x.shape[axis] - start - size], axis)
            inner_starts = [0 if i == axis else n for i, n in enumerate(starts)]
            return b.concat([before, replace_box(b, inside, update, inner_starts), after], axis)
    return update


def scatter_rows(
    b: Builder, rows: Value, places: Value, updates: Value, reduction: Reduction = "none"
) -> Value:
    """Write updates [tables, n, width] into rows [tables, length, width] at places [tables, n]."""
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
        rule = f"a scatter at run-time indices makes at most {MAX_COMPARISONS:,} comparisons"
        raise Refusal(rule, f"{comparisons:,}", _REMEDY)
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
    latest = b.max(_matches(b, places, length).astype(F32) * writers[:, None], 2, keepdims=False)
    return b.cast(b.maximum(latest, own), I32, fits=True)


def _reduce_into(
    b: Builder, rows: Value, places: Value, updates: Value, reduction: Reduction
) -> Value:
    tables, length, width = rows.shape
    low, high = (-inf, inf) if rows.is_float else _integer_bounds(rows)
    combine, reduce, neutral = {
        "add": (b.add, b.sum, 0),
        "mul": (b.mul, b.prod, 1),
        "max": (b.maximum, b.max, low),
        "min": (b.minimum, b.min, high),
    }[reduction]
    if places.const is not None:
        flat = (places.const + np.arange(tables)[:, None] * length).ravel()
        padded = b.concat([updates.reshape(-1, width), b.full((1, width), neutral, rows.dtype)], 0)
        aimed = b.gather(padded, _updates_by_row(flat, tables * length).reshape(tables, length, -1))
    elif reduction == "add" and tables == 1:
        return rows + _matches(b, places, length).astype(rows.dtype) @ updates
    else:
        aimed = b.select(_matches(b, places, length, width)[..., None], updates[:, None], neutral)
    return combine(rows, reduce(aimed, 2, keepdims=False))


def _integer_bounds(x: Value) -> tuple[float, float]:
    limits = np.iinfo(x.dtype)
    return max(limits.min, -MAX_COMPUTED_INDEX), min(limits.max, MAX_COMPUTED_INDEX)


def _updates_by_row(places: Array, count: int) -> Array:
    """The numbers of the updates aimed at each row, filled up with one past the last."""
    shape = (count, int(np.bincount(places).max()))
    check_constant_size(shape, 8)
    order = np.argsort(places, kind="stable")
    ordered = places[order]
    table = np.full(shape, places.size)
    table[ordered, np.arange(places.size) - np.searchsorted(ordered, ordered)] = order
    return table


def one_hot(b: Builder, indices: Value, depth: int, axis: int = -1) -> Value:
    """Bools on a new axis. An index outside [0, depth) sets none."""
    check_constant_size([depth], 8)
    at = range(indices.rank + 1)[axis]
    wide = indices if indices.dtype.itemsize >= 4 else indices.astype(I32)
    spread = wide.reshape(*indices.shape[:at], 1, *indices.shape[at:])
    return b.equal(spread, np.arange(depth).reshape(depth, *[1] * (indices.rank - at)))


def scan(
    b: Builder,
    x: Value,
    axis: int,
    combine: Callable[[Value, Value], Value],
    neutral: float,
    exclusive: bool = False,
    reverse: bool = False,
) -> Value:
    """Running results of an associative function, in log2(size) rounds."""
    axis = x.axis(axis)

    def shifted(value: Value, by: int) -> Value:
        pair = (-by, by) if reverse else (by, -by)
        return b.pad(value, [pair if i == axis else (0, 0) for i in range(x.rank)], fill=neutral)

    if exclusive and x.shape[axis] <= 1:
        return b.full(x.shape, neutral, x.dtype)
    x = shifted(x, 1) if exclusive else x
    for power in range(max(x.shape[axis] - 1, 0).bit_length()):
        x = combine(x, shifted(x, 2**power))
    return x


def cumsum(
    b: Builder, x: Value, axis: int, exclusive: bool = False, reverse: bool = False
) -> Value:
    size = x.shape[x.axis(axis)]
    if x.const is not None or size > _LONGEST_SUM_BY_PRODUCT:
        return scan(b, x, axis, b.add, 0, exclusive, reverse)
    counted = np.tri(size, k=-int(exclusive), dtype=x.dtype)
    return (x.moveaxis(axis, -1) @ (counted if reverse else counted.T)).moveaxis(-1, axis)


def dynamic_slice(b: Builder, x: Value, start: Value, size: int, axis: int) -> Value:
    """`size` cells along an axis from `start`, one number, which must leave room for them."""
    return b.gather(x, start.reshape(1) + np.arange(size), axis)


def dynamic_update_slice(b: Builder, x: Value, update: Value, starts: Sequence[Value]) -> Value:
    """`replace_box` at a corner given by one value for each axis, moved in until the box fits."""
    if all(start.const is not None for start in starts):
        room = np.subtract(x.shape, update.shape)
        corner = np.clip([start.known("").item() for start in starts], 0, room)
        return replace_box(b, x, update, corner.tolist())
    inside = b.const(True)
    for axis, (start, size, length) in enumerate(zip(starts, update.shape, x.shape, strict=True)):
        if size != length:
            offsets = np.arange(length) - b.clip(start.reshape(1), 0, length - size)
            nearest = b.clip(offsets, 0, size - 1)
            update = b.gather(update, nearest, axis)
            inside = inside & b.equal(offsets, nearest).reshape(-1, *[1] * (x.rank - axis - 1))
    return b.select(inside, update, x)
