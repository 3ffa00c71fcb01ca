"""A program to the tables of its file."""

import os
from array import array
from collections.abc import Sequence
from struct import pack

import numpy as np

from nnconv.errors import ModelError
from nnconv.files import replacing
from nnconv.kinds import Kind
from nnconv.program import container, layout
from nnconv.program.consistency import check_boundary, state_ports, within_limits
from nnconv.program.container import Section
from nnconv.program.contents import DEFAULT_ENTRY, Contents
from nnconv.program.extras import extras_of
from nnconv.program.layout import ELEMENT_TYPES, STEP_KINDS, Source
from nnconv.program.packed import Packed
from nnconv.program.pool import Pool
from nnconv.program.ports import Port, State
from nnconv.program.steps import Cast, Reshape, Step, Transpose
from nnconv.spec.enums import OperandCode
from nnconv.spec.graph import Model, Operand, OperandType


def save(program: Contents, path: str | os.PathLike[str]) -> None:
    check_boundary(program)
    if program.file:
        program.file.check_unchanged()
    sections, pool = _tabulate(program)
    with replacing(path, Kind.PROGRAM) as file:
        container.write(file, program.feature_level, sections, pool)


def format_version(program: Contents) -> int:
    """The lowest that can hold the program, so that the oldest loader that can run it opens it."""
    is_new = (
        program.others
        or program.name != DEFAULT_ENTRY
        or program.noise
        or program.counts
        or program.constant_inputs
        or any(port.dropped for port in program.inputs)
        or (program.packed and any(x in program.packed for m in program.models for x in m.operands))
    )
    return 2 if is_new else 1


def _tabulate(program: Contents) -> tuple[list[Section], Pool]:
    models = program.models
    writer = _Writer(program, models)
    for model in models:
        writer.add_model(model)
    for entry in program.entries.values():
        writer.add_entry(entry)
    for state in program.all_states:
        writer.add_state(state)
    return writer.sections() + extras_of(program, models), writer.pool


class _Writer:
    def __init__(self, program: Contents, models: Sequence[Model]) -> None:
        self.pool = Pool()
        self._packed = program.packed
        self._model_numbers = {model: number for number, model in enumerate(models)}
        self._state_numbers = {state: number for number, state in enumerate(program.all_states)}
        self._type_numbers: dict[OperandType, int] = {}
        self._packed_numbers: dict[tuple[bytes, int], int] = {}
        self._is_new = format_version(program) > 1
        self._records = layout.TABLES | (layout.TABLES_OF_VERSION_2 if self._is_new else {})
        self._rows: dict[bytes, list[bytes]] = {tag: [] for tag in self._records if tag != b"WORD"}
        self._words, self._views = array("I"), array("I")
        self._text = bytearray()

    def sections(self) -> list[Section]:
        tables = [Section(tag, b"".join(rows)) for tag, rows in self._rows.items()]
        if any(view != layout.NO_VIEW for view in self._views):
            tables.append(Section(layout.VIEW, self._views.tobytes()))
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

    def add_entry(self, entry: Contents) -> None:
        self._add(
            b"ENTR",
            self._model_numbers[entry.model],
            *(len(self._rows[b"PORT"]), len(entry.inputs), len(entry.outputs)),
            *(0, len(entry.states)),
            layout.CARRIES_INTEGERS if entry.carries_integers else 0,
        )
        for port in (*entry.inputs, *entry.outputs):
            self._add_port(port, layout.DROPPED * port.dropped)
        for port, normal in entry.noise:
            self._add_port(port, layout.NORMAL * normal)
        for port, bound in entry.counts:
            self._add_port(port, bound=bound)
        if self._is_new:
            states, _ = self._list([self._state_numbers[state] for state in entry.states])
            offsets = [self.pool.add(value) for value in entry.constant_inputs]
            constants, _ = self._list([word for at in offsets for word in divmod(at, 2**32)[::-1]])
            self._add(
                b"ENTX",
                *self._name(entry.name),
                *(len(entry.noise), len(entry.counts), states),
                *(constants, len(offsets)),
            )

    def add_state(self, state: State) -> None:
        self._add(b"STAT", *self._name(state.name), self.pool.add(state.initial))
        self._views.append(len(self._rows[b"PORT"]) if state.port else layout.NO_VIEW)
        for port in state_ports(state) if state.port else ():
            self._add_port(port)

    def _operand(self, operand: Operand) -> bytes:
        type_, value = operand.type, operand.value
        number = self._type_numbers.get(type_)
        if number is None:
            number = self._type_numbers[type_] = self._add_type(type_)
        if value is not None:
            if value.dtype != type_.dtype or value.nbytes != type_.nbytes:
                raise ModelError(f"a constant of {value.dtype}{list(value.shape)} is no {type_}")
            if packed := self._packed.get(operand):
                return layout.OPERAND.pack(number, Source.PACKED, self._add_packed(packed, number))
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

    def _add_packed(self, packed: Packed, type_number: int) -> int:
        fields: list[float] = [packed.block, packed.inner, packed.zero_point]
        for numbers in packed.arrays:
            fields += (numbers.encoding, self.pool.add(numbers.content)) if numbers else (0, 0)
        key = layout.PACKED.pack(*fields), type_number
        if key not in self._packed_numbers:
            self._packed_numbers[key] = self._add(b"PACK", *fields)
        return self._packed_numbers[key]

    def _add_port(self, port: Port, flags: int = 0, bound: int = 0) -> None:
        if self._is_new:
            trims = self._list([number for trim in port.trims for number in trim])
            self._add(b"PRTX", flags, bound, *trims)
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
        rows.append(self._records[tag].pack(*fields))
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
