"""Turn an NNAPI model into a TFLite graph. An operation is supported if this succeeds for it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnconv.runtime.devices.xnnpack.graph import FLOAT, INT8, UINT8, Graph, Tensor, Unsupported
from nnconv.runtime.devices.xnnpack.operations import TRANSLATORS
from nnconv.spec.checks import Violation, bind, check_output, infer_outputs
from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.graph import Model, Operand, OperandType, Operation
from nnconv.spec.operations import OPERATIONS
from nnconv.spec.rows import Kind

_MAX_RANK = 5
_WEIGHTED = {
    Op.CONV_2D,
    Op.DEPTHWISE_CONV_2D,
    Op.GROUPED_CONV_2D,
    Op.TRANSPOSE_CONV_2D,
    Op.FULLY_CONNECTED,
}


class Translation(NamedTuple):
    graph: Graph
    tensors: dict[int, Tensor]
    """By operand index, for the operands that hold data."""
    refusals: dict[int, str]
    """By operation number, why it is not supported."""


def translate(model: Model) -> Translation:
    translator = _Translator(model)
    refusals = {}
    for number, operation in enumerate(model.operations):
        try:
            translator.add(operation)
        except (Unsupported, Violation) as reason:
            refusals[number] = f"{operation.code.name}: {reason}"
    return Translation(translator.graph, translator.tensors, refusals)


class _Translator:
    def __init__(self, model: Model) -> None:
        self.graph = Graph()
        self.tensors: dict[int, Tensor] = {}
        self._operands = list(model.operands)
        self._model_outputs = set(model.outputs)
        self._all_signed = not any(map(self._has_unsigned_weights, model.operations))

    def add(self, operation: Operation) -> None:
        op, input_indexes, output_indexes = operation
        if op not in TRANSLATORS:
            raise Unsupported("LiteRT has no counterpart")
        inputs = [self._operands[index] for index in input_indexes]
        if not all(x.omitted or _is_static(x.type) for x in inputs):
            raise Unsupported("an input is empty, of unknown size or of a rank above 5")
        declared = [self._operands[index].type for index in output_indexes]
        inferred = infer_outputs(op, inputs, declared)
        for index, type, wanted in zip(output_indexes, inferred, declared, strict=True):
            check_output(type, wanted, index in self._model_outputs)
            self._operands[index] = Operand(type)
        if not all(map(_is_static, inferred)):
            raise Unsupported("an output is empty or of a rank above 5")

        slots = OPERATIONS[op].form_for([x.type.code for x in inputs])
        data = [i for i, slot in zip(input_indexes, slots, strict=True) if slot.kind is Kind.TENSOR]
        arguments = bind(op, inputs)
        arguments.outputs = inferred
        template = self._tensor_for(Operand(inferred[0]))
        results = TRANSLATORS[op](self.graph, arguments, template, *map(self._tensor, data))
        listed = results if isinstance(results, list) else [results]
        self.tensors.update(zip(output_indexes, listed, strict=True))

    def _tensor(self, index: int) -> Tensor | None:
        if self._operands[index].omitted:
            return None
        if index not in self.tensors:
            self.tensors[index] = self._tensor_for(self._operands[index])
        return self.tensors[index]

    def _tensor_for(self, operand: Operand) -> Tensor:
        type = operand.type
        if type.code in (OperandCode.TENSOR_QUANT16_ASYMM, OperandCode.TENSOR_QUANT16_SYMM):
            raise Unsupported("a tensor is 16-bit quantized")
        tensor = Tensor(type.dtype, type.shape, value=operand.value)
        if type.dtype == np.float16:
            value = None if operand.value is None else operand.value.astype(FLOAT)
            return replace(tensor, dtype=FLOAT, value=value)
        if not tensor.is_8_bit:
            return tensor
        scales = type.channel_scales or (type.scale,)
        tensor = replace(tensor, scales=scales, zero_point=type.zero_point, axis=type.channel_axis)
        return tensor.with_sign(INT8) if self._all_signed else tensor

    def _has_unsigned_weights(self, operation: Operation) -> bool:
        """The int8 kernels are the faster, but only the uint8 ones take a weight zero point."""
        if operation.code not in _WEIGHTED:
            return False
        weights = self._operands[operation.inputs[1]].type
        return weights.dtype == UINT8 and weights.zero_point != 128


def _is_static(type: OperandType) -> bool:
    return type.is_specified and type.rank <= _MAX_RANK
