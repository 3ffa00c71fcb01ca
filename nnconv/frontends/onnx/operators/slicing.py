"""Operators that cut a tensor or pad it."""

from typing import Literal

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.onnx.registry import Flag, Ints, KnownInts, Site, imports
from nnconv.frontends.onnx.remedies import known
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import indexing
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import Array
from nnconv.ir.value import Value

PadMode = Literal["constant", "reflect", "edge", "wrap"]


def known_difference(end: Value, start: Value, role: str) -> Array:
    """`end - start`, which is known too where both are one run-time value plus a constant."""
    (end_base, end_offset), (start_base, start_offset) = (
        _base_and_offset(end),
        _base_and_offset(start),
    )
    if end_base is not start_base:
        known(start if start.const is None else end, role)
    return np.asarray(end_offset - start_offset)


def _base_and_offset(x: Value) -> tuple[Value | None, Array]:
    offset = np.zeros(x.size, x.dtype)
    while node := x.made_by(ops.reshape, ops.add, ops.sub):
        first, last = node.inputs[0], node.inputs[-1]
        if node.op is not ops.reshape:
            if last.const is None or first.size != x.size:
                break
            term = np.broadcast_to(last.const, x.shape).ravel()
            offset = offset + term if node.op is ops.add else offset - term
        x = first
    return (x, offset) if x.const is None else (None, offset + x.const.ravel())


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
    limits="a start that is not constant needs an end at a constant distance, within the tensor",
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
        spans = known_difference(ends, starts, "the size of a slice").tolist()
        for i, (axis, span, step) in enumerate(zip(chosen, spans, steps, strict=True)):
            check_constant_size([len(range(0, span, step))], 8)
            x = indexing.gather(b, x, starts[i] + np.arange(0, span, step), axis)
        return x
    ranges = [range(n) for n in x.shape]
    bounds = zip(chosen, starts.const.tolist(), ends.const.tolist(), steps, strict=True)
    for axis, start, end, step in bounds:
        ranges[axis] = _range(x.shape[axis], start, end, step)
    return b.slice(x, ranges)


@imports("Split")
def split(
    b: Builder,
    x: Value,
    split: KnownInts | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    site: Site,
) -> tuple[Value, ...]:
    if not split:
        count, size = site.output_count, x.shape[x.axis(axis)]
        chunk = -(-size // count)
        split = [len(range(size)[i * chunk : (i + 1) * chunk]) for i in range(count)]
    if len(split) != site.output_count or num_outputs not in (None, len(split)):
        raise ModelError(
            f"it has {site.output_count} outputs for {num_outputs or len(split)} parts"
        )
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
    fill = 0 if value is None or not value.size or mode != "constant" else value.scalar()
    if fill is not None:
        return b.pad(x, pairs, mode, fill)
    assert value is not None
    return b.select(b.pad(b.full(x.shape, True, bool), pairs), b.pad(x, pairs), value.reshape())


@imports("Trilu")
def trilu(b: Builder, x: Value, k: Value | None = None, *, upper: Flag = 1) -> Value:
    rows, columns = x.shape[-2:]
    check_constant_size((rows, columns), 8)
    diagonals = b.const(np.arange(columns) - np.arange(rows)[:, None])
    limit = 0 if k is None else k.reshape()
    return b.select(diagonals >= limit if upper else diagonals <= limit, x, 0)
