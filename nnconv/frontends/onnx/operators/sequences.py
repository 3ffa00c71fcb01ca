"""Sequences and optionals. They exist at conversion only, as lists and as values or None."""

from typing import Any

from nnconv.errors import ModelError
from nnconv.frontends.onnx.registry import Flag, Known, KnownInt, imports
from nnconv.frontends.onnx.walker import Body
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import indexing
from nnconv.ir.formulas.limits import check_unrolling
from nnconv.ir.types import I64
from nnconv.ir.value import Value

Tensors = list[Value]


def _listed(sequence: Any) -> Tensors:
    if not isinstance(sequence, list):
        raise ModelError("its input is not a sequence")
    return list(sequence)


@imports("SequenceEmpty")
def sequence_empty(b: Builder, *, dtype: int = 1) -> Tensors:
    return []


@imports("SequenceConstruct")
def sequence_construct(b: Builder, *tensors: Value) -> Tensors:
    return list(tensors)


@imports("SequenceLength")
def sequence_length(b: Builder, sequence: Tensors) -> Value:
    return b.const(len(sequence), I64)


@imports("SequenceAt", limits="a position that is not constant needs tensors of one shape")
def sequence_at(b: Builder, sequence: Tensors, position: Value) -> Value:
    if position.const is None and len({x.shape for x in _listed(sequence)}) == 1:
        return indexing.gather(b, b.stack(sequence), position.reshape())
    return _listed(sequence)[position.known("the position").item()]


@imports("SequenceInsert")
def sequence_insert(
    b: Builder, sequence: Tensors, tensor: Value, position: KnownInt | None = None
) -> Tensors:
    result = _listed(sequence)
    result.insert(len(result) if position is None else position, tensor)
    return result


@imports("SequenceErase")
def sequence_erase(b: Builder, sequence: Tensors, position: KnownInt = -1) -> Tensors:
    result = _listed(sequence)
    del result[position]
    return result


@imports("SplitToSequence")
def split_to_sequence(
    b: Builder, x: Value, split: Known | None = None, *, axis: int = 0, keepdims: Flag = 1
) -> Tensors:
    if split is not None and split.ndim:
        return b.split(x, split.tolist(), axis)
    chunk = 1 if split is None else int(split)
    starts = range(0, x.shape[x.axis(axis)], chunk)
    check_unrolling(len(starts), "parts")
    keeps = keepdims or split is not None
    return [x.along(axis, slice(start, start + chunk) if keeps else start) for start in starts]


@imports("ConcatFromSequence")
def concat_from_sequence(b: Builder, sequence: Tensors, *, axis: int, new_axis: Flag = 0) -> Value:
    return (b.stack if new_axis else b.concat)(_listed(sequence), axis)


@imports("SequenceMap")
def sequence_map(b: Builder, *inputs: Any, body: Body) -> tuple[Tensors, ...]:
    rows = [
        body.run(b, [x[i] if isinstance(x, list) else x for x in inputs])
        for i in range(len(inputs[0]))
    ]
    return tuple([row[i] for row in rows] for i in range(len(body.graph.outputs)))


@imports("Optional")
def optional(b: Builder, element: Any = None, *, type: Any = None) -> Any:
    return element


@imports("OptionalHasElement")
def optional_has_element(b: Builder, optional: Any = None) -> Value:
    return b.const(optional is not None)


@imports("OptionalGetElement")
def optional_get_element(b: Builder, optional: Any) -> Any:
    return optional
