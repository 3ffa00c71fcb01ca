"""Operators that cut a tensor or pad it."""

from contextlib import suppress
from typing import Any

from tflite import MirrorPadMode

from nnconv.errors import Refusal
from nnconv.frontends.bounded import counts, indexing, reshaping, slicing
from nnconv.frontends.bounded.counts import Size, as_value
from nnconv.frontends.bounded.rules import Call, NoRule
from nnconv.frontends.bounded.tensor import Bounded
from nnconv.frontends.tflite.bounded.registry import rule
from nnconv.frontends.tflite.model import Operator
from nnconv.frontends.tflite.operators.common import integer, integers
from nnconv.ir.value import Value


def _with_fixed_size(call: Call, x: Bounded) -> Value | None:
    """The ordinary importer takes a fixed length at a computed place, as in a cache."""
    if not x.varying and not call.bounds.is_from_shapes(call.inputs[1]):
        with suppress(Refusal):
            return call.plain(x.data)
    return None


@rule("SLICE", sized_by=[1, 2])
def slice_of(call: Call, x: Bounded, begin: Value, size: Value) -> Bounded | Value:
    if (fixed := _with_fixed_size(call, x)) is not None:
        return fixed
    b, bounds = call.b, call.bounds
    parts = zip(x.sizes, bounds.sizes_in(begin), bounds.sizes_in(size), strict=True)
    for axis, (available, start, length) in enumerate(parts):
        count = counts.choose(
            bounds.unknowns, counts.equal(b, length, -1), available - start, length
        )
        bounds.require(counts.at_most(b, 0, start) & counts.at_most(b, start + count, available))
        x = slicing.take(bounds, x, axis, start, count)
    return x


@rule("STRIDED_SLICE", sized_by=[1, 2])
def strided_slice(
    call: Call, x: Bounded, begin: Value, end: Value, strides: Value, **masks: int
) -> Bounded | Value:
    if (fixed := _with_fixed_size(call, x)) is not None:
        return fixed
    if masks.get("offset"):
        raise NoRule("the option `offset`")
    bounds, axis = call.bounds, 0
    steps = integers(strides, "the strides")
    entries = zip(bounds.sizes_in(begin), bounds.sizes_in(end), steps, strict=True)

    def is_set(mask: str, entry: int) -> bool:
        return bool(masks.get(f"{mask}_mask", 0) >> entry & 1)

    for entry, (start, stop, step) in enumerate(entries):
        first = None if is_set("begin", entry) else start
        if is_set("ellipsis", entry):
            axis = x.rank - sum(not is_set("new_axis", i) for i in range(entry + 1, len(steps)))
        elif is_set("new_axis", entry):
            x, axis = reshaping.unsqueeze(x, [axis]), axis + 1
        elif is_set("shrink_axis", entry):
            x = indexing.gather(bounds, x, Bounded(as_value(call.b, first or 0), ()), axis)
        else:
            last = None if is_set("end", entry) else stop
            x, axis = slicing.slice_axis(bounds, x, axis, first, last, step), axis + 1
    return x


@rule("SPLIT", padded=[1])
def split(call: Call, axis: Value, x: Bounded, *, node: Operator) -> list[Bounded]:
    at, count = x.data.axis(integer(axis, "the axis")), len(node.outputs)
    return slicing.split(call.bounds, x, at, [x.sizes[at] // count] * count)


@rule("SPLIT_V", sized_by=[1])
def split_v(call: Call, x: Bounded, size_splits: Value, axis: Value) -> list[Bounded]:
    at, lengths = x.data.axis(integer(axis, "the axis")), call.bounds.sizes_in(size_splits)
    rest = x.sizes[at] - sum(length for length in lengths if length != -1)
    return slicing.split(call.bounds, x, at, [rest if n == -1 else n for n in lengths])


@rule("UNPACK")
def unpack(call: Call, x: Bounded, *, node: Operator, axis: int = 0) -> list[Bounded]:
    parts = slicing.split(call.bounds, x, x.data.axis(axis), [1] * len(node.outputs))
    return [reshaping.squeeze(call.bounds, part, [axis]) for part in parts]


@rule("REVERSE_V2")
def reverse_v2(call: Call, x: Bounded, axes: Value) -> Bounded:
    for axis in {x.data.axis(axis) for axis in integers(axes, "the axis")}:
        x = slicing.slice_axis(call.bounds, x, axis, None, None, -1)
    return x


def _pairs(call: Call, paddings: Value) -> list[tuple[Size, Size]]:
    amounts = call.bounds.sizes_in(paddings)
    for amount in amounts:
        call.bounds.require(counts.at_most(call.b, 0, amount))
    return list(zip(amounts[::2], amounts[1::2], strict=True))


@rule("PAD", "PADV2", sized_by=[1])
def pad(call: Call, x: Bounded, paddings: Value, value: Value | None = None) -> Bounded:
    fill = call.b.const(0, x.data.dtype) if value is None else value
    return slicing.pad(call.bounds, x, _pairs(call, paddings), "constant", fill)


@rule("MIRROR_PAD", sized_by=[1])
def mirror_pad(call: Call, x: Bounded, paddings: Value, *, mode: int = 0) -> Bounded:
    name: Any = {MirrorPadMode.REFLECT: "reflect", MirrorPadMode.SYMMETRIC: "symmetric"}[mode]
    return slicing.pad(call.bounds, x, _pairs(call, paddings), name, call.b.const(0))
