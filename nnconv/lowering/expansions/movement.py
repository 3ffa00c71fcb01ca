"""Ways of moving elements that the target lacks."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from nnconv.ir import ops
from nnconv.ir.axes import around
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import F32, I32, U8, Array, Pair, Quant, Shape, broadcasts
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands, normalizes
from nnconv.lowering.target import INT
from nnconv.spec.enums import Op

_MOST_LOOKUPS = 2**20
_FEW_PARTS, _MOST_PARTS = 8, 64


def take(b: Legalizer, x: Value, indices: Array, axis: int) -> Value:
    """A gather that the builder does not turn back into a slice."""
    return b.apply(ops.gather, x, b.const(indices, I32), axis=axis)


@expands(ops.pad)
def pad_with_constant(
    b: Legalizer, x: Value, *, pads: Sequence[Pair], mode: str, fill: float
) -> Value | None:
    if mode != "constant":
        return None
    for axis, amounts in enumerate(pads):
        shapes = [(*x.shape[:axis], n, *x.shape[axis + 1 :]) for n in amounts]
        before, after = (b.full(shape, fill, x.dtype) for shape in shapes)
        if x.quant and not fill:
            before, after = b.fake_quantize(before, x.quant), b.fake_quantize(after, x.quant)
        x = b.concat([before, x, after], axis)
    return x


@expands(ops.pad)
def pad_from_the_data(
    b: Legalizer, x: Value, *, pads: Sequence[Pair], mode: Any, fill: float
) -> Value | None:
    if mode == "constant":
        return None
    for axis, amounts in enumerate(pads):
        if any(amounts):
            check_constant_size([x.shape[axis] + sum(amounts)])
            x = take(b, x, np.pad(np.arange(x.shape[axis], dtype=I32), amounts, mode), axis)
    return x


@normalizes(ops.slice_)
def integers_by_lookup(b: Legalizer, x: Value, *, ranges: Sequence[range]) -> Value | None:
    """STRIDED_SLICE takes no integers, and GATHER keeps them exact."""
    if x.dtype.kind not in "iu" or not b.target.has(Op.GATHER, INT):
        return None
    return _gathered(b, x, ranges, [axis for axis, r in enumerate(ranges) if r.step != 1])


@expands(ops.slice_)
def reverse_by_lookup(b: Legalizer, x: Value, *, ranges: Sequence[range]) -> Value | None:
    backward = [axis for axis, picked in enumerate(ranges) if picked.step < 0]
    return _gathered(b, x, ranges, backward) if b.target.has(Op.GATHER) else None


@expands(ops.slice_)
def axis_by_axis(b: Legalizer, x: Value, *, ranges: Sequence[range]) -> Value | None:
    """Each cut falls on an inner axis, which is no batch to a driver."""
    for axis, picked in enumerate(ranges):
        outer, size, inner = around(x.shape, axis)
        rows, cuts = x.reshape(outer, size, inner), (range(outer), picked, range(inner))
        if picked != range(size) and not b.takes(ops.slice_, rows, ranges=cuts):
            return None
        x = b.slice(rows, cuts).reshape(*x.shape[:axis], -1, *x.shape[axis + 1 :])
    return x


@expands(ops.slice_)
def slice_by_lookup(b: Legalizer, x: Value, *, ranges: Sequence[range]) -> Value | None:
    return _gathered(b, x, ranges, [i for i, r in enumerate(ranges) if r != range(x.shape[i])])


def _gathered(b: Legalizer, x: Value, ranges: Sequence[range], gathered: list[int]) -> Value | None:
    if not gathered:
        return None
    x = b.slice(x, [range(x.shape[i]) if i in gathered else r for i, r in enumerate(ranges)])
    for axis in gathered:
        check_constant_size([len(ranges[axis])])
        x = take(b, x, np.array(ranges[axis]), axis)
    return x


@expands(ops.transpose)
def by_swaps(b: Legalizer, x: Value, *, axes: Shape) -> Value | None:
    """Each axis is brought forward by a transpose that leaves axis 0 alone."""
    order, sizes = list(range(x.rank)), x.shape
    for place, axis in enumerate(axes):
        at, shape = order.index(axis), [sizes[each] for each in order]
        if at != place:
            x = x.reshape(prod(shape[:place]), prod(shape[place:at]), shape[at], -1)
            if not b.takes(ops.transpose, x, axes=(0, 2, 1, 3)):
                return None
            x = x.transpose(0, 2, 1, 3)
            order.insert(place, order.pop(at))
    return x


@expands(ops.transpose)
def transpose_by_lookup(b: Legalizer, x: Value, *, axes: Shape) -> Value | None:
    moved = max(place for place, axis in enumerate(axes) if axis != place) + 1
    rows = x.reshape(int(np.prod(x.shape[:moved])), -1)
    if rows.shape[0] > _MOST_LOOKUPS:
        return None
    numbers = np.arange(rows.shape[0]).reshape(x.shape[:moved])
    return take(b, rows, numbers.transpose(axes[:moved]).ravel(), axis=0)


@normalizes(ops.gather)
def gather_by_scalar(b: Legalizer, x: Value, indices: Value, *, axis: int) -> Value | None:
    return None if indices.rank else b.apply(ops.gather, x, indices.reshape(1), axis=axis)


@expands(ops.gather)
def gather_by_rows(b: Legalizer, x: Value, indices: Value, *, axis: int) -> Value | None:
    """EMBEDDING_LOOKUP gathers float rows only."""
    outer, size, inner = around(x.shape, axis)
    if indices.const is None:
        if outer == 1:
            return None
        rows = b.gather(x.reshape(outer, size, inner).transpose(1, 0, 2), indices.reshape(-1))
        return rows.transpose(1, 0, 2)
    at = indices.const.ravel()
    if outer == 1 or outer * at.size > _MOST_LOOKUPS:
        return None
    return take(b, x.reshape(-1, inner), np.add.outer(np.arange(outer) * size, at).ravel(), axis=0)


@expands(ops.gather)
def gather_by_slices(b: Legalizer, x: Value, indices: Value, *, axis: int) -> Value | None:
    if indices.const is None:
        return None
    at = indices.const.ravel()
    breaks = np.flatnonzero(np.diff(at) != 1) + 1
    if len(breaks) >= _MOST_PARTS:
        return None
    runs = np.split(at, breaks)
    return b.concat([x.along(axis, slice(run[0], run[-1] + 1)) for run in runs], axis)


@expands(ops.tile, in_float=True)
def times_ones(b: Legalizer, x: Value, *, repeats: Shape) -> Value | None:
    shape = tuple([n * count for n, count in zip(x.shape, repeats, strict=True)])
    if not x.is_float or not broadcasts(x.shape, shape) or sum(repeats) <= _FEW_PARTS:
        return None
    return b.record(ops.mul, (x, b.full(repeats, 1)), {}, [(shape, x.dtype)])[0]


@expands(ops.tile)
def tile(b: Legalizer, x: Value, *, repeats: Shape) -> Value:
    for axis, count in enumerate(repeats):
        if count <= _MOST_PARTS:
            x = b.concat([x] * count, axis)
        else:
            check_constant_size([x.shape[axis], count])
            x = take(b, x, np.tile(np.arange(x.shape[axis], dtype=I32), count), axis)
    return x


@expands(ops.channel_shuffle)
def channel_shuffle(b: Legalizer, x: Value, *, groups: int, axis: int) -> Value:
    outer, _, inner = around(x.shape, axis)
    return x.reshape(outer, groups, -1, inner).transpose(0, 2, 1, 3)


@expands(ops.concat, in_float=True)
def sum_of_padded(b: Legalizer, *parts: Value, axis: int) -> Value | None:
    if not parts[0].is_float or len(parts) > _MOST_PARTS:
        return None
    sizes, padded = [part.shape[axis] for part in parts], []
    for place, part in enumerate(parts):
        pads = [(0, 0)] * part.rank
        pads[axis] = (sum(sizes[:place]), sum(sizes[place + 1 :]))
        padded.append(b.pad(part, pads))
    return sum(padded[1:], padded[0])


@expands(ops.slice_)
def slice_by_layer(b: Legalizer, x: Value, *, ranges: Sequence[range]) -> Value | None:
    """Weights of zero and one pick channels, and exactly so in 8 bits."""
    if not (x.quant and x.quant.is_plain) or tuple(map(len, ranges[:-1])) != x.shape[:-1]:
        return None
    if any(picked.step != 1 for picked in ranges[:-1]):
        return None
    check_constant_size([len(ranges[-1]), x.shape[-1]])
    picks = np.equal.outer(ranges[-1], range(x.shape[-1])).astype(F32)
    weights = b.const(picks, quant=Quant.of(U8, 1 / 128))
    operands = x, weights, b.full([len(picks)], 0)
    if not b.takes(ops.dense, *operands, result=x.quant):
        return None
    return b.fake_quantize(b.unjudged(ops.dense, *operands), x.quant)
