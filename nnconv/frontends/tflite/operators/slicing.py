"""Operators that take or replace a regular part of a tensor."""

from nnconv.errors import ModelError
from nnconv.frontends.tflite.model import Operator
from nnconv.frontends.tflite.operators.common import integer, integers, must_be_known, sizes
from nnconv.frontends.tflite.operators.shapes import moves
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import boxes, indexing
from nnconv.ir.value import Value

_AXIS, _SIZES, _BOUNDS = "the axis", "the sizes", "the size of a slice"
_WITHIN = "a fixed length from a computed start lies within the tensor"


def _cells_from(b: Builder, x: Value, start: Value, length: int, axis: int) -> Value:
    if not 0 <= length <= x.shape[axis]:
        raise ModelError(f"axis {axis} of {list(x.shape)} has no {length} cells")
    return x if length == x.shape[axis] else boxes.dynamic_slice(b, x, start, length, axis)


@moves("SLICE", limits=[_WITHIN])
def slice_of(b: Builder, x: Value, begin: Value, size: Value) -> Value:
    lengths = integers(size, _SIZES)
    if not begin.size == len(lengths) == x.rank:
        raise ModelError(f"sizes {lengths} do not suit shape {list(x.shape)}")
    for axis, length in enumerate(lengths):
        start, available = begin[axis], x.shape[axis]
        if start.const is None and length != -1:
            x = _cells_from(b, x, start, length, axis)
            continue
        first = integer(start, _SIZES)
        stop = available if length == -1 else first + length
        if not 0 <= first <= stop <= available:
            raise ModelError(
                f"cells {first} to {stop} are not within the {available} of axis {axis}"
            )
        x = x.along(axis, slice(first, stop))
    return x


@moves("STRIDED_SLICE", limits=[must_be_known("the strides"), _WITHIN])
def strided_slice(
    b: Builder,
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Value:
    """Entry i of the vectors, with bit i of the masks, is one item of a numpy index."""
    steps = integers(strides, _BOUNDS)
    axis = 0  # in the result so far
    for entry, step in enumerate(steps):
        bit, start = 1 << entry, begin[entry]
        if ellipsis_mask & bit:
            later = sum(not new_axis_mask >> other & 1 for other in range(entry + 1, len(steps)))
            axis = x.rank - later
        elif new_axis_mask & bit:
            x, axis = b.stack([x], axis), axis + 1
        elif shrink_axis_mask & bit:
            x = indexing.gather(b, x, b.const(0) if begin_mask & bit else start, axis)
        elif offset and start.const is None and step == 1 and not (begin_mask | end_mask) & bit:
            (length,) = sizes(end[entry], _BOUNDS)
            start = indexing.from_front(b, start, x.shape[axis])
            x, axis = _cells_from(b, x, start, length, axis), axis + 1
        elif (
            start.const is None
            and not (offset or (begin_mask | end_mask) & bit)
            and (offsets := boxes.known_offsets(start, end[entry], step)) is not None
        ):
            x, axis = indexing.gather(b, x, start + offsets, axis), axis + 1
        else:
            first = None if begin_mask & bit else integer(start, _BOUNDS)
            stop = None if end_mask & bit else integer(end[entry], _BOUNDS)
            if offset and stop is not None:
                stop += range(x.shape[axis])[first::step].start
            x, axis = x.along(axis, slice(first, stop, step)), axis + 1
    return x


@moves("SPLIT", limits=[must_be_known(_AXIS)], ignores=["num_splits"])
def split(b: Builder, axis: Value, x: Value, *, node: Operator) -> list[Value]:
    at, count = x.axis(integer(axis, _AXIS)), len(node.outputs)
    return b.split(x, [x.shape[at] // count] * count, at)


@moves("SPLIT_V", limits=[must_be_known(_AXIS)], ignores=["num_splits"])
def split_v(b: Builder, x: Value, size_splits: Value, axis: Value) -> list[Value]:
    at, lengths = x.axis(integer(axis, _AXIS)), integers(size_splits, _SIZES)
    rest = x.shape[at] - sum(length for length in lengths if length != -1)
    return b.split(x, [rest if length == -1 else length for length in lengths], at)


@moves("UNPACK", ignores=["num"])
def unpack(b: Builder, x: Value, *, node: Operator, axis: int = 0) -> list[Value]:
    if x.shape[x.axis(axis)] != len(node.outputs):
        raise ModelError(f"shape {list(x.shape)} does not give {len(node.outputs)} outputs")
    return [x.along(axis, index) for index in range(len(node.outputs))]


@moves("REVERSE_V2", limits=[must_be_known(_AXIS)])
def reverse_v2(b: Builder, x: Value, axes: Value) -> Value:
    for axis in {x.axis(axis) for axis in integers(axes, _AXIS)}:
        x = x.along(axis, slice(None, None, -1))
    return x


@moves("REVERSE_SEQUENCE")
def reverse_sequence(
    b: Builder, x: Value, lengths: Value, *, seq_dim: int = 0, batch_dim: int = 0
) -> Value:
    return indexing.reverse_sequences(b, x, lengths, batch_dim, seq_dim)


@moves("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(b: Builder, x: Value, update: Value, starts: Value) -> Value:
    return boxes.dynamic_update_slice(b, x, update, [starts[axis] for axis in range(x.rank)])
