"""Operations that move elements."""

from collections.abc import Iterator, Sequence

import numpy as np

from nnconv.ir import ops
from nnconv.ir.axes import around
from nnconv.ir.types import ImagePads, Pair, Shape, with_rank
from nnconv.ir.value import Value
from nnconv.lowering.calls.context import Argument, Call, CallContext, Use, calls
from nnconv.lowering.target import FLOAT, HALF, INT
from nnconv.spec.enums import Op

_MIRROR_MODES = {"reflect": 0, "symmetric": 1}


@calls(ops.transpose)
def transpose(ctx: CallContext, x: Value, *, axes: Shape) -> Iterator[Call]:
    yield Call(Op.TRANSPOSE, [x, axes])


@calls(ops.concat)
def concat(ctx: CallContext, *parts: Value, axis: int) -> Iterator[Call]:
    stacked = parts[0].shape[:axis] + parts[0].shape[axis + 1 :]
    live = [part for part in parts if part.const is None]
    is_stack = stacked and all(part.shape[axis] == 1 for part in parts)
    packs = is_stack and all(ctx.is_held_as(part, stacked) for part in live)
    if packs and (ctx.code is INT or not all(ctx.is_held_as(p, p.shape) for p in live)):
        yield Call(Op.PACK, [axis, *[Use(part, stacked) for part in parts]])
    yield Call(Op.CONCATENATION, [*parts, axis])


@calls(ops.slice_)
def slice_(ctx: CallContext, x: Value, *, ranges: Sequence[range]) -> Iterator[Call]:
    cut = [axis for axis, picked in enumerate(ranges) if picked != range(x.shape[axis])]
    if len(cut) == 1 and (parts := _equal_parts(ctx, x, cut[0])):
        yield Call(Op.SPLIT, [x, cut[0], len(parts)], parts)
    if len(cut) == 1 and ranges[cut[0]] == range(x.shape[cut[0]])[::-1]:
        yield Call(Op.REVERSE, [x, tuple(cut)])
    begin, steps = tuple([r[0] for r in ranges]), tuple([r.step for r in ranges])
    # An end of -1 would count from the back, so a mask says "through index 0".
    ends = [r[-1] + (1 if r.step > 0 else -1) for r in ranges]
    end_mask = sum(1 << axis for axis, end in enumerate(ends) if end < 0)
    yield Call(
        Op.STRIDED_SLICE, [x, begin, tuple([max(e, 0) for e in ends]), steps, 0, end_mask, 0]
    )
    yield Call(Op.STRIDED_SLICE, [x, *_from_the_nearer_end(x.shape, ranges)])
    if set(steps) == {1}:
        yield Call(Op.SLICE, [x, begin, ctx.node.output.shape])


def _from_the_nearer_end(shape: Shape, ranges: Sequence[range]) -> list[Argument]:
    """STRIDED_SLICE's parameters, with the smallest numbers that say the same."""
    begins, ends, end_mask = [], [], 0
    for axis, (size, picked) in enumerate(zip(shape, ranges, strict=True)):
        end = picked[-1] + picked.step
        if not 0 <= end < size:
            end, end_mask = 0, end_mask | 1 << axis
        begins.append(min(picked[0], picked[0] - size, key=abs))
        ends.append(min(end, end - size, key=abs))
    return [tuple(begins), tuple(ends), tuple([r.step for r in ranges]), 0, end_mask, 0]


def _equal_parts(ctx: CallContext, x: Value, axis: int) -> list[Use] | None:
    """The outputs of a SPLIT, if this slice and its siblings take most of the equal parts of x."""
    shape = ctx.node.output.shape
    size = shape[axis]
    count, rest = divmod(x.shape[axis], size)
    if rest or count < 2 or not ctx.graph:
        return None
    if (key := (x, shape)) not in ctx.memo.parts:
        siblings = [
            n for n in ctx.graph.readers(x) if n.op is ops.slice_ and n.output.shape == shape
        ]
        picks = [(node.attrs["ranges"], node.output) for node in siblings]
        ctx.memo.parts[key] = {
            ranges[axis].start // size: y
            for ranges, y in picks
            if all(r.step == 1 for r in ranges) and ranges[axis].start % size == 0
        }
    taken = ctx.memo.parts[key]
    if 2 * len(taken) <= count or ctx.node.output not in set(taken.values()):
        return None
    return [Use(taken.get(index), shape) for index in range(count)]


@calls(ops.pad)
def pad(
    ctx: CallContext, x: Value, *, pads: tuple[Pair, ...], mode: str, fill: float
) -> Iterator[Call]:
    if mode in _MIRROR_MODES:
        yield Call(Op.MIRROR_PAD, [x, pads, _MIRROR_MODES[mode]])
    elif mode != "constant":
        return
    elif not fill:
        yield Call(Op.PAD, [x, pads])
        image, padded = with_rank(x.shape, 4), with_rank(ctx.node.output.shape, 4)
        yield Call(Op.PAD, [Use(x, image), ((0, 0),) * (4 - x.rank) + pads], ctx.result(padded))
    elif ctx.code in (FLOAT, HALF):
        yield Call(Op.PAD_V2, [x, pads, float(fill)])
    elif x.quant and abs(fill - np.clip(fill, *x.quant.bounds)) < x.quant.scale / 2:
        zero = ctx.target.quantized_type(x.quant, ()).zero_point
        yield Call(Op.PAD_V2, [x, pads, round(fill / x.quant.scale) + zero])


@calls(ops.tile)
def tile(ctx: CallContext, x: Value, *, repeats: Shape) -> Iterator[Call]:
    yield Call(Op.TILE, [x, repeats])


@calls(ops.gather)
def gather(ctx: CallContext, x: Value, indices: Value, *, axis: int) -> Iterator[Call]:
    shape = indices.shape
    if not ctx.is_held_as(indices, shape):  # reshaping floats afterwards is cheaper, and exact
        held = ctx.held_shape(indices)
        shape = held if x.rank + len(held) <= 5 else shape
    result = ctx.result((*x.shape[:axis], *shape, *x.shape[axis + 1 :]))
    yield Call(Op.GATHER, [x, axis, Use(indices, shape, INT)], result)
    outer, size, inner = around(x.shape, axis)
    if outer == 1:
        rows = [Use(indices, (indices.size,), INT), Use(x, (size, inner))]
        yield Call(Op.EMBEDDING_LOOKUP, rows, ctx.result((indices.size, inner)))


@calls(ops.depth_to_space, ops.space_to_depth)
def between_depth_and_space(ctx: CallContext, x: Value, *, block: int) -> Iterator[Call]:
    yield Call(Op[ctx.node.op.name.upper()], [x, block])


@calls(ops.space_to_batch)
def space_to_batch(ctx: CallContext, x: Value, *, blocks: Pair, pads: ImagePads) -> Iterator[Call]:
    yield Call(Op.SPACE_TO_BATCH_ND, [x, blocks, pads])


@calls(ops.batch_to_space)
def batch_to_space(ctx: CallContext, x: Value, *, blocks: Pair) -> Iterator[Call]:
    yield Call(Op.BATCH_TO_SPACE_ND, [x, blocks])


@calls(ops.channel_shuffle)
def channel_shuffle(ctx: CallContext, x: Value, *, groups: int, axis: int) -> Iterator[Call]:
    yield Call(Op.CHANNEL_SHUFFLE, [x, groups, axis])
