"""Operators that cut a tensor or pad it."""

from typing import Literal

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.onnx.registry import MICROSOFT, Flag, Ints, KnownInts, NodeContext, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import boxes, indexing
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.value import NotKnown, Value

PadMode = Literal["constant", "reflect", "edge", "wrap"]


def _range(size: int, start: int, end: int, step: int) -> range:
    if step < 0 and end in (2**31 - 1, 2**63 - 1):
        end = -size - 1  # onnxruntime reads the largest integer as "to the end", either way
    # Unlike Python, ONNX clamps a start before the first cell to that cell in both directions.
    return range(size)[max(start, -size) : end : step]


@imports("Slice", since=1)
def slice_by_attributes(
    b: Builder, x: Value, *, starts: Ints, ends: Ints, axes: Ints | None = None
) -> Value:
    return slice_(b, x, b.const(starts), b.const(ends), axes)


@imports(
    "Slice",
    since=10,
    limits="a fixed length from a computed start lies within the tensor",
)
def slice_(
    b: Builder,
    x: Value,
    starts: Value,
    ends: Value,
    axes: KnownInts | None = None,
    steps: KnownInts | None = None,
) -> Value:
    chosen = [x.axis(axis) for axis in axes or range(starts.size)]
    steps = steps or [1] * starts.size
    if starts.const is None or ends.const is None:
        for i, (axis, step) in enumerate(zip(chosen, steps, strict=True)):
            x = _slice_one_axis(b, x, starts[i, None], ends[i, None], axis, step)
        return x
    ranges = [range(n) for n in x.shape]
    bounds = zip(chosen, starts.const.tolist(), ends.const.tolist(), steps, strict=True)
    for axis, start, end, step in bounds:
        ranges[axis] = _range(x.shape[axis], start, end, step)
    return b.slice(x, ranges)


def _slice_one_axis(b: Builder, x: Value, start: Value, end: Value, axis: int, step: int) -> Value:
    if start.const is not None and end.const is not None:
        return slice_(b, x, start, end, [axis], [step])
    if (offsets := boxes.known_offsets(start, end, step)) is None:
        raise NotKnown("the size of a slice", start if start.const is None else end)
    return indexing.gather(b, x, start + offsets, axis)


@imports("Split")
def split(
    b: Builder,
    x: Value,
    split: KnownInts | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    ctx: NodeContext,
) -> tuple[Value, ...]:
    if not split:
        count, size = ctx.output_count, x.shape[x.axis(axis)]
        chunk = -(-size // count)
        split = [len(range(size)[i * chunk : (i + 1) * chunk]) for i in range(count)]
    if len(split) != ctx.output_count or num_outputs not in (None, len(split)):
        raise ModelError(f"it has {ctx.output_count} outputs for {num_outputs or len(split)} parts")
    return tuple(b.split(x, split, axis))


@imports("Pad", since=1)
def pad_by_attributes(
    b: Builder, x: Value, *, pads: Ints, mode: PadMode = "constant", value: float = 0.0
) -> Value:
    return pad(b, x, pads, b.const(value, x.dtype), mode=mode)


@imports("Pad", since=11)
def pad(
    b: Builder,
    x: Value,
    pads: KnownInts,
    value: Value | None = None,
    axes: KnownInts | None = None,
    *,
    mode: PadMode = "constant",
) -> Value:
    chosen = range(x.rank) if axes is None else [x.axis(axis) for axis in axes]
    pairs = [(0, 0)] * x.rank
    for axis, before, after in zip(chosen, pads[: len(chosen)], pads[len(chosen) :], strict=True):
        # A crop of more than the axis has goes on into what the other end adds.
        size = x.shape[axis]
        excess = min(before + size, 0) - min(after + size, 0)
        pairs[axis] = (before - excess, after + excess)
    if value is None or not value.size or mode != "constant":
        return b.pad(x, pairs, mode)
    return boxes.pad_with(b, x, pairs, value)


@imports("Trilu", domain=MICROSOFT)
@imports("Trilu")
def trilu(b: Builder, x: Value, k: Value | None = None, *, upper: Flag = 1) -> Value:
    rows, columns = x.shape[-2:]
    check_constant_size((rows, columns), 8)
    diagonals = b.const(np.arange(columns) - np.arange(rows)[:, None])
    limit = 0 if k is None else k.reshape()
    return b.select(diagonals >= limit if upper else diagonals <= limit, x, 0)
