"""Ways of moving elements that the target lacks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnconv.ir import ops
from nnconv.ir.axes import around
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import I32, Array, Pair, Shape
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands, normalizes
from nnconv.lowering.target import INT
from nnconv.spec.enums import Op

_MOST_LOOKUPS = 2**20
_MOST_PARTS = 64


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
    runs = np.split(at, np.flatnonzero(np.diff(at) != 1) + 1)
    if len(runs) > _MOST_PARTS:
        return None
    return b.concat([x.along(axis, slice(run[0], run[-1] + 1)) for run in runs], axis)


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
