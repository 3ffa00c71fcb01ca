"""The tables of a file to a `Program`. Every offset, count and index is checked before use."""

from collections.abc import Sequence
from struct import unpack_from
from typing import Any, TypeVar

import numpy as np

from nnconv.program import layout
from nnconv.program.consistency import within_limits
from nnconv.program.container import Damage, Section
from nnconv.program.layout import ELEMENT_TYPES, STEP_KINDS, Source
from nnconv.program.model import Port, Program, State
from nnconv.program.steps import Step
from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.graph import Array, Model, Operand, OperandType, Operation

T = TypeVar("T")
_OPS = tuple(Op)
_OPERAND_CODES = tuple(OperandCode)


def assemble(level: FeatureLevel, sections: Sequence[Section]) -> tuple[Program, list[Model]]:
    """Give the first entry point, and all models in the file's order."""
    reader = _Reader(sections)
    return reader.entry(level), reader.models


def _item(items: Sequence[T], index: int, what: str) -> T:
    if index >= len(items):
        raise Damage(f"there is no {what} {index}")
    return items[index]


def _run(items: Sequence[T], start: int, count: int, what: str) -> Sequence[T]:
    if start + count > len(items):
        raise Damage(f"{what} reach past the end of their section")
    return items[start : start + count]


class _Reader:
    def __init__(self, sections: Sequence[Section]) -> None:
        self._contents = dict(sections)
        self._rows: dict[bytes, list[tuple[Any, ...]]] = {}
        for tag, record in layout.TABLES.items():
            if len(self._contents[tag]) % record.size:
                raise Damage(f"section {tag!r} ends inside a record")
            if tag != b"WORD":
                self._rows[tag] = list(record.iter_unpack(self._contents[tag]))
        self._values: dict[tuple[int, OperandCode, tuple[int, ...]], Array] = {}
        self._types = [self._type(*row) for row in self._rows[b"TYPE"]]
        self.models: list[Model] = []
        # A model can name only those before it, so there is no cycle.
        for row in self._rows[b"MODL"]:
            self.models.append(self._model(*row))

    def entry(self, level: FeatureLevel) -> Program:
        row = _item(self._rows[b"ENTR"], 0, "entry point")
        number, first_port, inputs, outputs, first_state, state_count, _ = row
        model = _item(self.models, number, "model")
        port_rows = _run(self._rows[b"PORT"], first_port, inputs + outputs, "ports")
        ports = tuple(self._port(*row) for row in port_rows)
        state_rows = _run(self._rows[b"STAT"], first_state, state_count, "states")
        states = []
        for place, (name, length, offset) in enumerate(state_rows, start=inputs):
            type_ = model.operands[_item(model.inputs, place, "model input")].type
            states.append(State(self._name(name, length), self._value(offset, type_)))
        return Program(model, level, ports[:inputs], ports[inputs:], tuple(states))

    def _type(self, *row: Any) -> OperandType:
        code, sizes, rank, scale, zero_point, first_scale, scale_count, axis = row
        type_ = OperandType(
            _item(_OPERAND_CODES, code, "operand code"),
            self._list(sizes, rank),
            scale,
            zero_point,
            self._list(first_scale, scale_count, "f"),
            axis,
        )
        if rank and not (type_.is_tensor and within_limits(type_.shape, type_.dtype)):
            raise Damage(f"an operand of type {type_.code.name} has an impossible shape")
        per_channel = type_.code == OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL
        if scale_count != (_item(type_.shape, axis, "channel axis") if per_channel else 0):
            raise Damage("an operand does not have one scale for each channel")
        return type_

    def _model(self, *row: int) -> Model:
        first_operand, count, first_operation, operation_count, *connections, flags = row
        operand_rows = _run(self._rows[b"OPND"], first_operand, count, "operands")
        operation_rows = _run(self._rows[b"OPER"], first_operation, operation_count, "operations")
        return Model(
            tuple(self._operand(*row) for row in operand_rows),
            tuple(
                Operation(_item(_OPS, code, "operation code"), *self._connections(count, *rest))
                for code, *rest in operation_rows
            ),
            *self._connections(count, *connections),
            relaxed=bool(flags & layout.RELAXED),
        )

    def _operand(self, type_number: int, source: int, value: int) -> Operand:
        type_ = _item(self._types, type_number, "type")
        if source > Source.MODEL or (source == Source.MODEL) != (type_.code == OperandCode.MODEL):
            raise Damage(f"an operand of type {type_.code.name} has source {source}")
        if source == Source.CONSTANT:
            return Operand(type_, self._value(value, type_))
        if source == Source.MODEL:
            return Operand(type_, model=_item(self.models, value, "earlier model"))
        return Operand(type_, omitted=source == Source.OMITTED)

    def _value(self, offset: int, type_: OperandType) -> Array:
        key = offset, type_.code, type_.shape
        if key not in self._values:
            if type_.code == OperandCode.MODEL or not type_.is_specified:
                raise Damage("a constant has no fixed shape")
            pool, size = self._contents[layout.POOL], type_.nbytes
            small = size <= layout.SMALL_VALUE
            alignment = layout.SMALL_ALIGNMENT if small else layout.POOL_ALIGNMENT
            if offset % alignment or offset + size > len(pool):
                raise Damage("a constant is out of place")
            flat = np.frombuffer(pool, type_.dtype, size // type_.dtype.itemsize, offset)
            self._values[key] = flat.reshape(type_.shape)
        return self._values[key]

    def _port(self, *row: Any) -> Port:
        name, length, element, sizes, rank, scale, zero_point, first_step, step_count = row
        step_rows = _run(self._rows[b"STEP"], first_step, step_count, "steps")
        return Port(
            self._name(name, length),
            self._list(sizes, rank),
            _item(ELEMENT_TYPES, element, "element type"),
            scale,
            zero_point,
            tuple(self._step(*row) for row in step_rows),
        )

    def _step(self, *row: Any) -> Step:
        number, element, start, count, scale, zero_point, *bounds = row
        kind: Any = _item(STEP_KINDS, number, "kind of step")
        values = self._list(start, count)
        fields = {
            "shape": values,
            "axes": values,
            "dtype": _item(ELEMENT_TYPES, element, "element type"),
            "scale": scale,
            "zero_point": zero_point,
            "bounds": None if tuple(bounds) == layout.NO_BOUNDS else tuple(bounds),
        }
        return kind(*(fields[name] for name in kind._fields))

    def _list(self, start: int, count: int, code: str = "I") -> tuple[Any, ...]:
        words = self._contents[b"WORD"]
        if (start + count) * layout.WORD.size > len(words):
            raise Damage("a list reaches past the end of its section")
        return unpack_from(f"<{count}{code}", words, start * layout.WORD.size)

    def _connections(
        self, operand_count: int, start: int, inputs: int, outputs: int
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        indices = self._list(start, inputs + outputs)
        if max(indices, default=-1) >= operand_count:
            raise Damage(f"there is no operand {max(indices)}")
        return indices[:inputs], indices[inputs:]

    def _name(self, start: int, length: int) -> str:
        text = self._contents[layout.TEXT]
        if start + length >= len(text) or text[start + length]:
            raise Damage("a name does not end where it should")
        return str(text[start : start + length], "utf-8", "replace")
