"""A `Program` to the tables of its file."""

from array import array
from collections.abc import Sequence
from struct import pack

import numpy as np

from nnconv.errors import ModelError
from nnconv.program import layout
from nnconv.program.consistency import within_limits
from nnconv.program.container import Section
from nnconv.program.layout import ELEMENT_TYPES, STEP_KINDS, Source
from nnconv.program.model import Port, Program
from nnconv.program.pool import Pool
from nnconv.program.steps import Cast, Reshape, Step, Transpose
from nnconv.spec.enums import OperandCode
from nnconv.spec.graph import Model, Operand, OperandType


def tabulate(program: Program, models: Sequence[Model]) -> tuple[list[Section], Pool]:
    writer = _Writer(models)
    for model in models:
        writer.add_model(model)
    writer.add_entry(program)
    return writer.sections(), writer.pool


class _Writer:
    def __init__(self, models: Sequence[Model]) -> None:
        self.pool = Pool()
        self._model_numbers = {model: number for number, model in enumerate(models)}
        self._type_numbers: dict[OperandType, int] = {}
        self._rows: dict[bytes, list[bytes]] = {tag: [] for tag in layout.TABLES if tag != b"WORD"}
        self._words = array("I")
        self._text = bytearray()

    def sections(self) -> list[Section]:
        tables = [Section(tag, b"".join(rows)) for tag, rows in self._rows.items()]
        words, text = self._words.tobytes(), bytes(self._text)
        return [*tables, Section(b"WORD", words), Section(layout.TEXT, text)]

    def add_model(self, model: Model) -> None:
        operands, operations = self._rows[b"OPND"], self._rows[b"OPER"]
        self._add(
            b"MODL",
            *(len(operands), len(model.operands)),
            *(len(operations), len(model.operations)),
            *self._connections(model.inputs, model.outputs),
            layout.RELAXED if model.relaxed else 0,
        )
        operands += map(self._operand, model.operands)
        operations += [
            layout.OPERATION.pack(code, *self._connections(inputs, outputs))
            for code, inputs, outputs in model.operations
        ]

    def add_entry(self, program: Program) -> None:
        self._add(
            b"ENTR",
            self._model_numbers[program.model],
            *(0, len(program.inputs), len(program.outputs)),
            *(0, len(program.states)),
            layout.CARRIES_INTEGERS if program.carries_integers else 0,
        )
        for port in (*program.inputs, *program.outputs):
            self._add_port(port)
        for state in program.states:
            self._add(b"STAT", *self._name(state.name), self.pool.add(state.initial))

    def _operand(self, operand: Operand) -> bytes:
        type_, value = operand.type, operand.value
        number = self._type_numbers.get(type_)
        if number is None:
            number = self._type_numbers[type_] = self._add_type(type_)
        if value is not None:
            if value.dtype != type_.dtype or value.nbytes != type_.nbytes:
                raise ModelError(f"a constant of {value.dtype}{list(value.shape)} is no {type_}")
            return layout.OPERAND.pack(number, Source.CONSTANT, self.pool.add(value))
        if operand.model is not None:
            return layout.OPERAND.pack(number, Source.MODEL, self._model_numbers[operand.model])
        source = Source.OMITTED if operand.omitted else Source.COMPUTED
        return layout.OPERAND.pack(number, source, 0)

    def _add_type(self, type_: OperandType) -> int:
        code, shape, scale, zero_point, scales, axis = type_
        if code != OperandCode.MODEL and not within_limits(shape, type_.dtype):
            raise ModelError(f"a tensor of shape {list(shape)} is above NNAPI's limit of 4 GB")
        sizes = self._list(shape)
        first_scale = len(self._words)
        if len(scales):
            self._words.frombytes(pack(f"<{len(scales)}f", *scales))
        return self._add(b"TYPE", code, *sizes, scale, zero_point, first_scale, len(scales), axis)

    def _add_port(self, port: Port) -> None:
        self._add(
            b"PORT",
            *self._name(port.name),
            ELEMENT_TYPES.index(np.dtype(port.dtype)),
            *self._list(port.shape),
            *(port.scale, port.zero_point),
            *(len(self._rows[b"STEP"]), len(port.steps)),
        )
        for step in port.steps:
            self._add_step(step)

    def _add_step(self, step: Step) -> None:
        fields = step._asdict()
        bounds = step.bounds if isinstance(step, Cast) else None
        self._add(
            b"STEP",
            STEP_KINDS.index(type(step)),
            ELEMENT_TYPES.index(np.dtype(fields.get("dtype", bool))),
            *self._list(step[0] if isinstance(step, Reshape | Transpose) else ()),
            *(fields.get("scale", 0.0), fields.get("zero_point", 0)),
            *(map(int, bounds) if bounds else layout.NO_BOUNDS),
        )

    def _add(self, tag: bytes, *fields: float) -> int:
        rows = self._rows[tag]
        rows.append(layout.TABLES[tag].pack(*fields))
        return len(rows) - 1

    def _list(self, values: Sequence[int]) -> tuple[int, int]:
        start = len(self._words)
        self._words.extend(values)
        return start, len(values)

    def _connections(self, inputs: Sequence[int], outputs: Sequence[int]) -> tuple[int, int, int]:
        start, _ = self._list((*inputs, *outputs))
        return start, len(inputs), len(outputs)

    def _name(self, name: str) -> tuple[int, int]:
        start, encoded = len(self._text), name.encode()
        self._text += encoded + b"\0"
        return start, len(encoded)
