"""Lookups by indices, from NNAPI's one GATHER."""

from math import prod

import numpy as np

from nnconv.errors import ModelError
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.limits import MAX_COMPUTED_INDEX, require_exact
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import I32, I64, Array, Shape
from nnconv.ir.value import Value


def _is_never_negative(indices: Value) -> bool:
    while (node := indices.node) and node.op is not ops.pad:
        if node.op in (ops.argmax, ops.argmin) or indices in set(node.outputs[1:]):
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


def row_numbers(b: Builder, indices: Value, shape: Shape) -> Value:
    """The flat position in `shape` of each coordinate tuple on the last axis."""
    require_exact(indices, prod(shape))
    return b.sum(from_front(b, indices, shape) * _strides(shape), -1, keepdims=False)


def element_numbers(b: Builder, indices: Value, shape: Shape, axis: int) -> Value:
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
    rows = row_numbers(b, indices, picked)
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
            return b.gather(x.reshape(-1, width), element_numbers(b, once, x.shape[:-1], axis))
    others = [i for i, n in enumerate(indices.shape) if i != axis and n > 1]
    if indices.const is None and x.size > MAX_COMPUTED_INDEX and others:
        across, half = others[0], indices.shape[others[0]] // 2
        halves = [
            gather_elements(b, x.along(across, part), indices.along(across, part), axis)
            for part in (slice(half), slice(half, indices.shape[across]))
        ]
        return b.concat(halves, across)
    return b.gather(x.reshape(x.size), element_numbers(b, indices, x.shape, axis))


def reverse_sequences(
    b: Builder, x: Value, lengths: Value, batch_axis: int, time_axis: int
) -> Value:
    """Each sequence with its first `lengths` steps in reverse order."""
    order = [batch_axis, time_axis, *[i for i in range(x.rank) if i not in (batch_axis, time_axis)]]
    rows = x.transpose(*order)
    batch, steps = rows.shape[:2]
    check_constant_size((batch, steps), 8)
    ends, at = lengths.reshape(batch, 1), np.arange(steps)
    sources = b.select(ends > at, ends - 1 - at, at) + steps * np.arange(batch)[:, None]
    return b.gather(rows.reshape(-1, *rows.shape[2:]), sources).transpose(*np.argsort(order))


def one_hot(b: Builder, indices: Value, depth: int, axis: int = -1) -> Value:
    """Bools on a new axis. An index outside [0, depth) sets none."""
    check_constant_size([depth], 8)
    at = range(indices.rank + 1)[axis]
    wide = indices if indices.dtype.itemsize >= 4 else indices.astype(I32)
    spread = wide.reshape(*indices.shape[:at], 1, *indices.shape[at:])
    return b.equal(spread, np.arange(depth).reshape(depth, *[1] * (indices.rank - at)))
