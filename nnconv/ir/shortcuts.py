"""Identities that the builder applies as nodes are made. Each gives a value, or None to decline."""

from collections.abc import Sequence
from functools import lru_cache, partial
from math import inf, prod
from typing import Any

from nnconv.ir import ops
from nnconv.ir.axes import as_slices
from nnconv.ir.graph import Node, OpDef
from nnconv.ir.infinities import compare_with_infinity
from nnconv.ir.recorder import Recorder, Shortcut
from nnconv.ir.types import (
    BOOL,
    F32,
    DType,
    Pair,
    Quant,
    Shape,
    broadcast_shapes,
    broadcasts,
    chained,
    is_permutation,
)
from nnconv.ir.value import Value


def _reshape(b: Recorder, x: Value, shape: Shape) -> Value | None:
    if shape == x.shape:
        return x
    if node := x.made_by(ops.reshape):
        return b.apply(ops.reshape, node.inputs[0], shape=shape)
    return None


@lru_cache(maxsize=256)
def _as_reshape(sizes: Shape, axes: Shape) -> Shape | None:
    """The new shape, if the transpose moves only axes of size 1."""
    if not is_permutation(axes, len(sizes)):
        return None  # the op reports it
    moved = [axis for axis in axes if sizes[axis] != 1]
    return tuple([sizes[axis] for axis in axes]) if moved == sorted(moved) else None


def _transpose(b: Recorder, x: Value, axes: Shape) -> Value | None:
    if (shape := _as_reshape(x.shape, axes)) is not None:
        return x if shape == x.shape else b.apply(ops.reshape, x, shape=shape)
    if (node := x.made_by(ops.transpose)) and is_permutation(axes, x.rank):
        return b.apply(ops.transpose, node.inputs[0], axes=chained(node.attrs["axes"], axes))
    return None


def _slice(b: Recorder, x: Value, ranges: Sequence[range]) -> Value | None:
    if all(r == range(n) for r, n in zip(ranges, x.shape, strict=True)):
        return x
    if not all(ranges):
        return None
    whole = x
    while node := x.made_by(ops.slice_, ops.concat):  # an unrolled model nests thousands deep
        if node.op is ops.slice_:
            parts = zip(node.attrs["ranges"], as_slices(ranges), strict=True)
            x, ranges = node.inputs[0], [outer[inner] for outer, inner in parts]
        elif within := _within_one_part(node, ranges):
            x, ranges = within
        else:
            break
    return None if x is whole else x[as_slices(ranges)]


def _within_one_part(concat: Node, ranges: Sequence[range]) -> tuple[Value, list[range]] | None:
    axis, start = concat.attrs["axis"], 0
    wanted = ranges[axis]
    for part in concat.inputs:
        size = part.shape[axis]
        if 0 <= wanted[0] - start < size and 0 <= wanted[-1] - start < size:
            local = range(wanted.start - start, wanted.stop - start, wanted.step)
            return part, [*ranges[:axis], local, *ranges[axis + 1 :]]
        start += size
    return None


def _concat(b: Recorder, *parts: Value, axis: int) -> Value | None:
    if len(parts) == 1:
        return parts[0]
    filled = [part for part in parts if part.size]
    if 0 < len(filled) < len(parts):
        return b.apply(ops.concat, *filled, axis=axis)
    return None


def _pad(b: Recorder, x: Value, pads: Sequence[Pair], **_: Any) -> Value | None:
    return None if any(map(any, pads)) else x


def _tile(b: Recorder, x: Value, repeats: Shape) -> Value | None:
    return x if all(r == 1 for r in repeats) else None


def _cast(b: Recorder, x: Value, dtype: DType, fits: bool) -> Value | None:
    if x.dtype == dtype:
        return x
    if node := x.made_by(ops.cast):
        source = node.inputs[0]
        both_integers = source.dtype.kind in "iu" and x.dtype.kind == "i"
        if source.dtype == BOOL or (both_integers and x.dtype.itemsize > source.dtype.itemsize):
            return b.apply(ops.cast, source, dtype=dtype, fits=fits)
    return None


def _clip(b: Recorder, x: Value, low: float, high: float) -> Value | None:
    if (low, high) == (-inf, inf):
        return x
    if (node := x.made_by(ops.clip)) and low <= high:
        inner_low, inner_high = (min(max(node.attrs[k], low), high) for k in ("low", "high"))
        return b.apply(ops.clip, node.inputs[0], low=inner_low, high=inner_high)
    return None


def _fake_quantize(b: Recorder, x: Value, quant: Quant) -> Value | None:
    if x.quant == quant:
        return x
    if (node := x.made_by(ops.clip)) and quant.axis is None:
        # Saturation already does a clip whose bounds round to the ends of the grid.
        (bottom, top), half = quant.bounds, 0.499 * quant.scale
        if node.attrs["low"] < bottom + half and node.attrs["high"] > top - half:
            return b.apply(ops.fake_quantize, node.inputs[0], quant=quant)
    return None


def _decode(b: Recorder, x: Value, quant: Quant) -> Value | None:
    node = x.made_by(ops.encode)
    return node.inputs[0] if node and node.attrs["quant"] == quant else None


def _select(b: Recorder, condition: Value, x: Value, y: Value) -> Value | None:
    choice = True if x is y else condition.scalar()
    if choice is None:
        return None
    shape = broadcast_shapes((condition.shape, x.shape, y.shape))
    return (x if choice else y).broadcast_to(shape)


def _reduce(b: Recorder, x: Value, axes: Shape) -> Value | None:
    return x if prod([x.shape[axis] for axis in axes]) == 1 else None


def _binary(op: OpDef, neutral: float | None = None, commutes: bool = False) -> Shortcut:
    def shortcut(b: Recorder, x: Value, y: Value) -> Value | None:
        if commutes and x.const is not None and y.const is None:
            return b.apply(op, y, x)  # passes look for a constant on the right only
        if x.const is None and neutral is not None and y.scalar() == neutral:
            return x.broadcast_to(broadcast_shapes((x.shape, y.shape)))
        for side, value in enumerate((x, y)):
            if (node := value.made_by(ops.tile)) and broadcasts(node.inputs[0].shape, value.shape):
                pair = (node.inputs[0], y) if side == 0 else (x, node.inputs[0])
                if op.infer(*pair) == op.infer(x, y):
                    return b.apply(op, *pair)
        return None

    return shortcut


def _equal(b: Recorder, x: Value, y: Value) -> Value | None:
    found = compare_with_infinity(ops.equal, b, x, y)
    return _plain_equal(b, x, y) if found is None else found


_plain_equal = _binary(ops.equal, commutes=True)
_ORDERINGS = (ops.not_equal, ops.less, ops.less_equal, ops.greater, ops.greater_equal)


def _on_reals(op: OpDef, then: Shortcut | None = None) -> Shortcut:
    """Move the real numbers in place of their codes, so that quantized edges stay recognisable."""

    def shortcut(b: Recorder, *inputs: Value, **attrs: Any) -> Value | None:
        if inputs[0].dtype != F32 and (first := inputs[0].made_by(ops.encode)):
            count, quant = len(inputs) if op is ops.concat else 1, first.attrs["quant"]
            nodes = [x.made_by(ops.encode) for x in inputs[:count]]
            reals = [node.inputs[0] for node in nodes if node and node.attrs["quant"] == quant]
            if len(reals) == count and quant.axis is None:
                if attrs.get("mode") == "constant":
                    attrs["fill"] = (attrs["fill"] - quant.zero_point) * quant.scale
                moved = b.apply(op, *reals, *inputs[count:], **attrs)
                rounded = b.apply(ops.fake_quantize, moved, quant=quant)
                return b.apply(ops.encode, rounded, quant=quant)
        return then(b, *inputs, **attrs) if then else None

    return shortcut


SHORTCUTS: dict[OpDef, Shortcut] = {
    ops.reshape: _on_reals(ops.reshape, _reshape),
    ops.transpose: _on_reals(ops.transpose, _transpose),
    ops.slice_: _on_reals(ops.slice_, _slice),
    ops.concat: _on_reals(ops.concat, _concat),
    ops.pad: _on_reals(ops.pad, _pad),
    ops.tile: _on_reals(ops.tile, _tile),
    ops.gather: _on_reals(ops.gather),
    ops.depth_to_space: _on_reals(ops.depth_to_space),
    ops.space_to_depth: _on_reals(ops.space_to_depth),
    ops.resize_nearest: _on_reals(ops.resize_nearest),
    ops.cast: _cast,
    ops.clip: _clip,
    ops.fake_quantize: _fake_quantize,
    ops.decode: _decode,
    ops.select: _select,
    ops.add: _binary(ops.add, 0, commutes=True),
    ops.mul: _binary(ops.mul, 1, commutes=True),
    ops.sub: _binary(ops.sub, 0),
    ops.div: _binary(ops.div, 1),
    ops.floor_div: _binary(ops.floor_div, 1),
    ops.pow_: _binary(ops.pow_, 1),
    ops.maximum: _binary(ops.maximum, -inf, commutes=True),
    ops.minimum: _binary(ops.minimum, inf, commutes=True),
    **{op: partial(compare_with_infinity, op) for op in _ORDERINGS},
    ops.equal: _equal,
    ops.logical_and: _binary(ops.logical_and, True, commutes=True),
    ops.logical_or: _binary(ops.logical_or, False, commutes=True),
    **dict.fromkeys(ops.REDUCTIONS, _reduce),
}
