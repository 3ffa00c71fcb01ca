"""From the flatbuffer to plain values."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
import tflite

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.narrow import NarrowestWeights
from nnconv.frontends.tflite import quantization, weights
from nnconv.frontends.tflite.model import (
    EXPORT_AGAIN,
    NEWER,
    Operator,
    Signature,
    Subgraph,
    Tensor,
)
from nnconv.frontends.tflite.tables import (
    entries,
    enum_names,
    fields,
    has_newer_fields,
    item,
    numbers,
    reading,
    text,
    union_member,
)
from nnconv.ir.types import F32, U8, Array

SCHEMA_VERSION = 3
_OMITTED = -1


class ModelFile:
    """Subgraphs are read when first asked for, and weights stay views of `data`."""

    def __init__(self, data: bytes) -> None:
        self.data, self.narrowest = data, NarrowestWeights()
        self._subgraphs: dict[int, Subgraph] = {}
        with reading():
            self._root = root = tflite.Model.GetRootAs(data)
            if root.Version() != SCHEMA_VERSION:
                raise ModelError(
                    f"the file has version {root.Version()} of the TFLite schema, and nnconv "
                    f"reads version {SCHEMA_VERSION}: it is damaged, or newer than nnconv"
                )
            self._kinds = list(map(_kind, entries(root.OperatorCodes, root.OperatorCodesLength())))

    def signatures(self) -> dict[str, Signature]:
        with reading():
            return {
                text(found.SignatureKey()): _signature(found)
                for found in entries(self._root.SignatureDefs, self._root.SignatureDefsLength())
            }

    def metadata(self) -> dict[str, Array]:
        with reading():
            return {
                text(found.Name()): self._buffer(found.Buffer())
                for found in entries(self._root.Metadata, self._root.MetadataLength())
            }

    def subgraph(self, index: int, names: Mapping[int, str] | None = None) -> Subgraph:
        """`names` replaces the names of the tensors at those indices."""
        if index not in self._subgraphs:
            with reading():
                item(range(self._root.SubgraphsLength()), index, "subgraph")
                self._subgraphs[index] = self._subgraph(self._root.Subgraphs(index), names or {})
        return self._subgraphs[index]

    def _subgraph(self, table: Any, names: Mapping[int, str]) -> Subgraph:
        tensors: list[Tensor] = []
        for found in entries(table.Tensors, table.TensorsLength()):
            tensors.append(self._tensor(found, tensors))
        inputs, outputs = (
            [item(tensors, index, "tensor") for index in numbers(vector) if index != _OMITTED]
            for vector in (table.InputsAsNumpy(), table.OutputsAsNumpy())
        )
        for index, tensor in enumerate(tensors):
            tensor.name = names.get(index, tensor.name) or f"tensor_{index}"
        taken: set[str] = set()
        for tensor in dict.fromkeys([*inputs, *outputs, *tensors]):
            tensor.name = unused_name(tensor.name, taken)
            taken.add(tensor.name)
        listed = entries(table.Operators, table.OperatorsLength())
        return Subgraph(tensors, inputs, outputs, [self._operator(op, tensors) for op in listed])

    def _buffer(self, index: int) -> Array:
        if index == 0:  # the empty buffer, which a file need not store
            return np.zeros(0, U8)
        buffer = self._root.Buffers(item(range(self._root.BuffersLength()), index, "buffer"))
        return self._bytes(buffer.DataAsNumpy(), buffer.Offset(), buffer.Size())

    def _bytes(self, inline: Array | int, offset: int, size: int) -> Array:
        """A model above 2 GB keeps its data after the flatbuffer. An offset of 1 is a stand-in."""
        if offset > 1:
            return np.frombuffer(self.data, U8, size, offset)
        return np.zeros(0, U8) if isinstance(inline, int) else inline

    def _tensor(self, table: Any, others: list[Tensor]) -> Tensor:
        name, kind, shape = text(table.Name()), table.Type(), numbers(table.ShapeAsNumpy())
        signature = numbers(table.ShapeSignatureAsNumpy())
        signature = signature if len(signature) == len(shape) else shape
        shape = tuple([1 if size < 0 else size for size in shape])
        tensor = Tensor(name, shape, signature, weights.DTYPES.get(kind, F32))
        tensor.is_variable = table.IsVariable()
        data, sparsity = self._buffer(table.Buffer()), table.Sparsity()
        if data.size or sparsity is not None:
            tensor.load = partial(weights.load, name, data, kind, shape, sparsity)
            if kind != tflite.TensorType.BOOL:
                size = 2 if kind == tflite.TensorType.BFLOAT16 else tensor.dtype.itemsize
                self.narrowest.note(8 * size, shape)
        try:
            _require_readable(table, name, kind)
            if tensor.load and kind == tflite.TensorType.VARIANT:
                raise Refusal("a tensor list must be made by operators", f"{name!r} is stored")
            if tensor.dtype.kind in "iu" and (parameters := table.Quantization()) is not None:
                quantization.apply(parameters, tensor, others)
        except Refusal as refusal:
            tensor.obstacle = refusal
        return tensor

    def _operator(self, table: Any, tensors: list[Tensor]) -> Operator:
        kind, is_custom = item(self._kinds, table.OpcodeIndex(), "operator code")
        inputs = [
            None if index == _OMITTED else item(tensors, index, "tensor")
            for index in numbers(table.InputsAsNumpy())
        ]
        outputs, intermediates = (
            tuple([item(tensors, index, "tensor") for index in numbers(vector)])
            for vector in (table.OutputsAsNumpy(), table.IntermediatesAsNumpy())
        )
        operator = Operator(kind, tuple(inputs), outputs, {}, intermediates)
        if is_custom:
            large = table.LargeCustomOptionsOffset(), table.LargeCustomOptionsSize()
            operator.custom_options = self._bytes(table.CustomOptionsAsNumpy(), *large).tobytes()
            return operator
        try:
            operator.options = _builtin_options(table)
        except Refusal as refusal:
            operator.obstacle = refusal
        return operator


def unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name = f"{name}_{len(taken)}"
    return name


def _kind(code: Any) -> tuple[str, bool]:
    number = code.BuiltinCode()
    if number == tflite.BuiltinOperator.CUSTOM:
        return text(code.CustomCode()), True
    return enum_names(tflite.BuiltinOperator).get(number, f"builtin {number}"), False


def _signature(table: Any) -> Signature:
    ends = [
        *entries(table.Outputs, table.OutputsLength()),
        *entries(table.Inputs, table.InputsLength()),
    ]
    return Signature(table.SubgraphIndex(), {end.TensorIndex(): text(end.Name()) for end in ends})


def _require_readable(table: Any, name: str, kind: int) -> None:
    type_name = enum_names(tflite.TensorType).get(kind)
    if type_name is None:
        raise Refusal(NEWER, f"{name!r} has tensor type {kind}", EXPORT_AGAIN)
    if kind not in weights.DTYPES:
        raise Refusal("a tensor must hold numbers", f"{name!r} has type {type_name}")
    if has_newer_fields(table):
        found = f"{name!r} has a new field, such as that for weights in another file"
        raise Refusal(NEWER, found, EXPORT_AGAIN)


def _builtin_options(table: Any) -> dict[str, Any]:
    if number := table.BuiltinOptionsType():
        union, member = tflite.BuiltinOptions, table.BuiltinOptions()
    else:
        number = table.BuiltinOptions2Type()
        union, member = tflite.BuiltinOptions2, table.BuiltinOptions2()
    if not number or member is None:
        return {}
    name = enum_names(union).get(number)
    options = union_member(getattr(tflite, name), member) if name else None
    if options is None or has_newer_fields(options):
        raise Refusal(NEWER, "the operator has a new option", EXPORT_AGAIN)
    return fields(options)
