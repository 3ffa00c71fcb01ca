"""Cutting out, replacing and padding a box of a tensor, at a place that may be computed."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from nnconv.ir import ops
from nnconv.ir.builder import Builder, Pads
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import BOOL, Array
from nnconv.ir.value import Value


def known_offsets(start: Value, end: Value, step: float) -> Array | None:
    """`arange(start, end, step) - start`, or None if its length depends on the data.

    It does not if both ends are constant, or are the same computed value plus a constant.
    """
    start_base, start_at, start_offset = _base_and_offset(start)
    end_base, end_at, end_offset = _base_and_offset(end)
    if start_base is not end_base or start_at != end_at:
        return None
    span = start.dtype.type(end_offset - start_offset).item()
    count = max(ceil(span / step) if start.is_float else -int(-span // step), 0)
    check_constant_size([count], 8)
    return (np.arange(count) * step).astype(start.dtype)


def _base_and_offset(x: Value) -> tuple[Value | None, int, float]:
    """One number as an element of a computed tensor, if any, plus a constant."""
    element, offset = 0, 0
    while node := x.made_by(ops.reshape, ops.cast, ops.slice_, ops.add, ops.sub):
        source = node.inputs[0]
        if node.op is ops.cast and (source.is_float or x.dtype.itemsize < 4):
            break  # it may truncate or wrap
        if node.op is ops.slice_:
            if source.rank != 1:
                break
            element = node.attrs["ranges"][0][element]
        elif node.op in (ops.add, ops.sub):
            if (terms := node.inputs[1].const) is None or source.size != x.size:
                break
            term = np.broadcast_to(terms, x.shape).item(element)
            offset += term if node.op is ops.add else -term
        x = source
    return (x, element, offset) if x.const is None else (None, 0, offset + x.const.item(element))


def replace_box(b: Builder, x: Value, update: Value, starts: Sequence[int]) -> Value:
    """`x` with `update` in place of the box at this corner."""
    for axis, (start, size) in enumerate(zip(starts, update.shape, strict=True)):
        if size != x.shape[axis]:
            before, inside, after = b.split(x, [start, size, x.shape[axis] - start - size], axis)
            inner_starts = [0 if i == axis else n for i, n in enumerate(starts)]
            return b.concat([before, replace_box(b, inside, update, inner_starts), after], axis)
    return update


def dynamic_slice(b: Builder, x: Value, start: Value, size: int, axis: int) -> Value:
    """`size` cells along an axis from `start`, one number, which must leave room for them."""
    check_constant_size([size], 8)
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


def pad_with(b: Builder, x: Value, pads: Pads, fill: Value) -> Value:
    """`fill` is one number, which need not be constant."""
    if (number := fill.scalar()) is not None:
        return b.pad(x, pads, fill=number)
    return b.select(b.pad(b.full(x.shape, True, BOOL), pads), b.pad(x, pads), fill.reshape())
