"""`ANeuralNetworksModel`."""

from collections.abc import Sequence
from dataclasses import replace

from nnconv.runtime import model_checks
from nnconv.runtime.memory import Memory
from nnconv.runtime.operands import canonical, view_as
from nnconv.runtime.results import bad_data, bad_state, check_index, enforce
from nnconv.spec.capi_types import MAX_COPIED_VALUE_SIZE
from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.graph import Array, Model, Operand, OperandType, Operation
from nnconv.spec.graph_rules import check_graph
from nnconv.spec.operand_types import check_finished_type, check_operand_type


class ModelBuilder:
    """Collects operands and operations, and ends as a `Model`."""

    def __init__(self, level: FeatureLevel) -> None:
        self._level = level
        self._operands: list[Operand] = []
        self._operations: list[Operation] = []
        self._inputs: tuple[int, ...] = ()
        self._outputs: tuple[int, ...] = ()
        self._identified: set[int] = set()
        self._borrowed: set[int] = set()
        self._relaxed = False
        self._changed_after_use = False
        self._closed = False
        self._model: Model | None = None
        self.run_order: list[int] = []

    @property
    def model(self) -> Model:
        if self._model is None:
            raise bad_state("the model is not finished, or is invalid")
        return self._model

    def add_operand(self, type_: OperandType) -> None:
        self._check_open()
        enforce(check_operand_type, type_)
        # Scales per channel have a call of their own.
        self._operands.append(Operand(OperandType(*type_[:4])))

    def set_channel_scales(self, index: int, channels: tuple[int, Sequence[float]]) -> None:
        operand = self._operand(index)
        axis, scales = channels
        type_ = operand.type._replace(channel_scales=tuple(scales), channel_axis=axis)
        if type_.code != OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL:
            raise bad_data(f"operand {index} is a {type_.code.name}, not quantized per channel")
        enforce(check_finished_type, type_)
        self._operands[index] = replace(operand, type=type_)
        self._changed_after_use |= bool(self._operations)

    def set_value(self, index: int, buffer: Array | None) -> None:
        """A large buffer that can be written to is copied in `finish`, as on Android."""
        type_ = self._operand(index).type
        if buffer is None:
            self._set(index, Operand(type_, omitted=True))
            return
        _check_constant(index, type_, buffer.nbytes)
        value = canonical(view_as(buffer, type_))
        if value.nbytes <= MAX_COPIED_VALUE_SIZE:
            self._set(index, Operand(type_, value.copy()))
        else:
            self._set(index, Operand(type_, value))
            if value.flags.writeable:
                self._borrowed.add(index)

    def set_value_from_memory(self, index: int, memory: Memory, offset: int, length: int) -> None:
        type_ = self._operand(index).type
        _check_constant(index, type_, length)
        self._set(index, Operand(type_, canonical(view_as(memory.region(offset, length), type_))))

    def set_value_from_model(self, index: int, value: "ModelBuilder") -> None:
        model = value.model
        self._set(index, Operand(self._operand(index).type, model=model))

    def set_extension_data(self, index: int, _data: Array | None) -> None:
        self._operand(index)
        raise bad_data(f"operand {index} is not of an extension's type")

    def add_operation(self, code: int, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        self._check_open()
        try:
            operation = Operation(Op(code), tuple(inputs), tuple(outputs))
        except ValueError:
            raise bad_data(f"{code} is not an operation code") from None
        self._check_lists(inputs, outputs)
        model_checks.check_operation(operation, self._operands)
        self._operations.append(operation)

    def identify(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        self._check_open()
        self._check_lists(inputs, outputs)
        self._inputs = tuple(inputs)
        self._claim(inputs)
        self._outputs = tuple(outputs)
        self._claim(outputs)

    def relax(self, allow: bool) -> None:
        self._check_open()
        self._relaxed = allow

    def finish(self) -> None:
        self._check_open()
        self._closed = True
        operands = self._operands
        for index in self._borrowed:
            value = operands[index].value
            assert value is not None
            operands[index] = replace(operands[index], value=value.copy())
        self._check_parts()
        operations = tuple(self._operations)
        model = Model(tuple(operands), operations, self._inputs, self._outputs, self._relaxed)
        self.run_order = model_checks.run_order(model)
        model = replace(model, operations=tuple(operations[each] for each in self.run_order))
        enforce(check_graph, model)
        if self._level < max(FeatureLevel):
            model_checks.check_level(model, self._level)
        self._model = model

    def _claim(self, indexes: Sequence[int]) -> None:
        for index in indexes:
            if index in self._identified or model_checks.has_source(self._operands[index]):
                raise bad_data(f"operand {index} is already a constant, an input or an output")
            self._identified.add(index)

    def _check_parts(self) -> None:
        listed = {*self._inputs, *self._outputs}
        for index in self._identified:
            if index not in listed or model_checks.has_source(self._operands[index]):
                raise bad_data(f"operand {index} was made an input or output, and then was not")
        for type_ in {operand.type for operand in self._operands}:
            enforce(check_finished_type, type_)
        if self._changed_after_use:
            for operation in self._operations:
                model_checks.check_operation(operation, self._operands)

    def _check_open(self) -> None:
        if self._closed:
            raise bad_state("the model cannot be changed after `finish`")

    def _check_lists(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        if not inputs or not outputs:
            raise bad_data("a list of operands is empty")
        for index in (*inputs, *outputs):
            check_index(index, len(self._operands), "operand")

    def _operand(self, index: int) -> Operand:
        self._check_open()
        check_index(index, len(self._operands), "operand")
        return self._operands[index]

    def _set(self, index: int, operand: Operand) -> None:
        self._operands[index] = operand
        self._borrowed.discard(index)
        self._changed_after_use |= bool(self._operations)


def _check_constant(index: int, type_: OperandType, length: int) -> None:
    if type_.code == OperandCode.MODEL:
        raise bad_data(f"operand {index} is a model, and takes no bytes")
    if not type_.is_specified:
        raise bad_data(f"operand {index} cannot be a constant: its shape is not fully known")
    if length != type_.nbytes:
        raise bad_data(f"operand {index} takes {type_.nbytes} bytes, not {length}")
