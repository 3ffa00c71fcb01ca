"""The tables of a file to a `Program`. Every offset, count and index is checked before use."""

from collections.abc import Sequence
from math import prod
from struct import unpack_from
from typing import Any, TypeVar

import numpy as np

from nnconv.program import layout
from nnconv.program.consistency import within_limits
from nnconv.program.container import Damage, Section
from nnconv.program.contents import DEFAULT_ENTRY
from nnconv.program.layout import ELEMENT_TYPES, STEP_KINDS, Source
from nnconv.program.model import Count, Entry, Noise, Port, Program, State, Trim
from nnconv.program.packed import Encoding, Numbers, Packed
from nnconv.program.steps import Step
from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.graph import Array, Model, Operand, OperandType, Operation

T = TypeVar("T")
_OPS = tuple(Op)
_ENCODINGS = (None, *Encoding)
_WIDENED_TO = OperandCode.TENSOR_FLOAT32, OperandCode.TENSOR_FLOAT16
_OPERAND_CODES = tuple(OperandCode)


def assemble(level: FeatureLevel, sections: Sequence[Section]) -> tuple[Program, list[Model]]:
    """Give the program, and all models in the file's order."""
    reader = _Reader(sections)
    return reader.program(level), reader.models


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
        self._is_new = b"ENTX" in self._contents
        records = layout.TABLES | (layout.TABLES_OF_VERSION_2 if self._is_new else {})
        for tag, record in records.items():
            if len(self._contents[tag]) % record.size:
                raise Damage(f"section {tag!r} ends inside a record")
            if tag != b"WORD":
                self._rows[tag] = list(record.iter_unpack(self._contents[tag]))
        self._values: dict[tuple[int, OperandCode, tuple[int, ...]], Array] = {}
        self._widened: dict[int, tuple[OperandType, Packed, Array]] = {}
        self._packed: dict[Operand, Packed] = {}
        self._room = layout.MAX_WIDENING * len(self._contents[layout.POOL])
        self._states: dict[int, State] = {}
        self._types = [self._type(*row) for row in self._rows[b"TYPE"]]
        self.models: list[Model] = []
        # A model can name only those before it, so there is no cycle.
        for row in self._rows[b"MODL"]:
            self.models.append(self._model(*row))

    def program(self, level: FeatureLevel) -> Program:
        rows = self._rows[b"ENTR"]
        _item(rows, 0, "entry point")
        if len(rows) > layout.MAX_ENTRIES:
            raise Damage("it has too many entry points")
        first, *others = map(self._entry, range(len(rows) if self._is_new else 1))
        return Program(
            **first._asdict(),
            feature_level=level,
            others=tuple(others),
            packed=self._packed,
            carries_integers=bool(rows[0][-1] & layout.CARRIES_INTEGERS),
        )

    def _entry(self, number: int) -> Entry:
        row = self._rows[b"ENTR"][number]
        model_number, first_port, inputs, outputs, first_state, state_count, _ = row
        model = _item(self.models, model_number, "model")
        name, noises, counts, offsets = DEFAULT_ENTRY, 0, 0, []
        numbers: Sequence[int] = range(first_state, first_state + state_count)
        if self._is_new:
            details = _item(self._rows[b"ENTX"], number, "name of entry")
            *text, noises, counts, states, constants, constant_count = details
            name, numbers = self._name(*text), self._list(states, state_count)
            halves = self._list(constants, 2 * constant_count)
            offsets = [
                low | high << 32 for low, high in zip(halves[::2], halves[1::2], strict=True)
            ]
        visible = inputs + outputs
        rows = range(len(self._rows[b"PORT"]))
        ports = list(map(self._port, _run(rows, first_port, visible + noises + counts, "ports")))
        plain = tuple(port for port, _, _ in ports)
        hidden = ports[visible:]
        first = len(model.inputs) - state_count - len(offsets)
        if first < 0:
            raise Damage("a model does not have an input for each state and constant")
        types = [model.operands[index].type for index in model.inputs[first:]]
        return Entry(
            name,
            model,
            plain[:inputs],
            plain[inputs:visible],
            tuple(map(self._state, numbers, types)),
            tuple(Noise(port, bool(flags & layout.NORMAL)) for port, flags, _ in hidden[:noises]),
            tuple(Count(port, bound) for port, _, bound in hidden[noises:]),
            tuple(map(self._value, offsets, types[state_count:])),
            {},
        )

    def _state(self, number: int, type_: OperandType) -> State:
        if number not in self._states:
            name, length, offset = _item(self._rows[b"STAT"], number, "state")
            views = self._contents.get(layout.VIEW, b"")[4 * number : 4 * number + 4]
            view = layout.WORD.unpack(views)[0] if len(views) == 4 else layout.NO_VIEW
            port = None if view == layout.NO_VIEW else self._port(view)[0]
            self._states[number] = State(self._name(name, length), self._value(offset, type_), port)
        return self._states[number]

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
        last = Source.PACKED if self._is_new else Source.MODEL
        if source > last or (source == Source.MODEL) != (type_.code == OperandCode.MODEL):
            raise Damage(f"an operand of type {type_.code.name} has source {source}")
        if source == Source.CONSTANT:
            return Operand(type_, self._value(value, type_))
        if source == Source.PACKED:
            if value not in self._widened:
                self._widened[value] = type_, *self._widen(value, type_)
            first_type, packed, wide = self._widened[value]
            if first_type != type_:
                raise Damage("packed weights serve operands of two types")
            operand = Operand(type_, wide)
            self._packed[operand] = packed
            return operand
        if source == Source.MODEL:
            return Operand(type_, model=_item(self.models, value, "earlier model"))
        return Operand(type_, omitted=source == Source.OMITTED)

    def _value(self, offset: int, type_: OperandType) -> Array:
        key = offset, type_.code, type_.shape
        if key not in self._values:
            if type_.code == OperandCode.MODEL or not type_.is_specified:
                raise Damage("a constant has no fixed shape")
            content = self._bytes(offset, type_.nbytes)
            self._values[key] = content.view(type_.dtype).reshape(type_.shape)
        return self._values[key]

    def _bytes(self, offset: int, size: int) -> Array:
        pool = self._contents[layout.POOL]
        alignment = layout.SMALL_ALIGNMENT if size <= layout.SMALL_VALUE else layout.POOL_ALIGNMENT
        if offset % alignment or offset + size > len(pool):
            raise Damage("a constant is out of place")
        return np.frombuffer(pool, np.uint8, size, offset)

    def _widen(self, number: int, type_: OperandType) -> tuple[Packed, Array]:
        block, inner, zero_point, *places = _item(self._rows[b"PACK"], number, "packed weight")
        count = prod(type_.shape)
        self._room -= type_.nbytes
        fits = type_.code in _WIDENED_TO and type_.is_specified and self._room >= 0
        if not (fits and block and inner and count % (block * inner) == 0):
            raise Damage("packed weights do not fit their operand")
        codes = self._numbers(places[0:2], count)
        if not codes or (places[6] and codes.encoding > Encoding.UINT8):
            raise Damage("packed weights have no valid codes")
        scales, zero_points = (self._numbers(places[n : n + 2], count // block) for n in (2, 4))
        levels = self._numbers(places[6:8], 2**codes.encoding.bits)
        packed = Packed(codes, block, inner, scales, zero_point, zero_points, levels)
        return packed, packed.widened(count, type_.dtype).reshape(type_.shape)

    def _numbers(self, place: Sequence[int], count: int) -> Numbers | None:
        encoding = _item(_ENCODINGS, place[0], "encoding")
        if encoding is None:
            return None
        return Numbers(encoding, self._bytes(place[1], encoding.bytes_for(count)))

    def _port(self, number: int) -> tuple[Port, int, int]:
        """With its flags and its bound."""
        row = _item(self._rows[b"PORT"], number, "port")
        name, length, element, sizes, rank, scale, zero_point, first_step, step_count = row
        step_rows = _run(self._rows[b"STEP"], first_step, step_count, "steps")
        details = (
            _item(self._rows[b"PRTX"], number, "details of port") if self._is_new else (0,) * 4
        )
        flags, bound, *place = details
        trims = self._list(*place)
        port = Port(
            self._name(name, length),
            self._list(sizes, rank),
            _item(ELEMENT_TYPES, element, "element type"),
            scale,
            zero_point,
            tuple(self._step(*row) for row in step_rows),
            tuple(map(Trim, trims[::2], trims[1::2])),
            bool(flags & layout.DROPPED),
        )
        return port, flags, bound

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
