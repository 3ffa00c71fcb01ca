"""All that follows from an operation's operand codes alone, worked out once for each."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.graph import Operand, OperandType
from nnconv.spec.operand_types import CODE_LEVELS
from nnconv.spec.operations import OPERATIONS
from nnconv.spec.rows import (
    Arguments,
    Constraint,
    Input,
    Kind,
    Output,
    Row,
    TypeRule,
    counts_text,
    spread,
)
from nnconv.spec.violation import Violation

_CACHED = 4096


class Form(NamedTuple):
    """How a list of inputs maps to a row's names. Slots are grouped to be checked quickly."""

    slots: tuple[Input, ...]
    positions: Mapping[str, int]
    defaults: dict[str, Any]
    tensors: tuple[tuple[int, Input], ...]
    """Every slot that has a shape, with its position."""
    scalars: tuple[tuple[int, str], ...]
    constrained: tuple[tuple[str, Constraint], ...]

    def bind(self, op: Op, inputs: Sequence[Operand], outputs: Sequence[OperandType]) -> Arguments:
        named = self.defaults.copy()
        for position, name in self.scalars:
            value = inputs[position].value
            named[name] = None if value is None else value.item()
        repeats = []
        for position, slot in self.tensors:
            operand = inputs[position]
            if slot.repeated:
                repeats.append(operand.type)
                repeated_name = slot.name
            elif not operand.omitted:
                named[slot.name] = _attribute(slot.kind, operand)
        if repeats:
            named[repeated_name] = tuple(repeats)
        arguments = Arguments()
        arguments.__dict__ = named
        arguments.op, arguments.inputs, arguments.outputs = op, inputs, outputs
        arguments.positions = self.positions
        return arguments


def _attribute(kind: Kind, operand: Operand) -> Any:
    if kind is Kind.TENSOR:
        return operand.type
    if kind is Kind.MODEL:
        return operand.model
    if operand.value is None:
        return None
    flat = tuple(operand.value.ravel().tolist())
    return tuple(zip(flat[::2], flat[1::2], strict=False)) if kind is Kind.PAIRS else flat


class Overload(NamedTuple):
    row: Row
    form: Form
    outputs: tuple[Output, ...]
    main: OperandCode
    level: FeatureLevel | None
    """The first level with operands of these codes; None if no level computes them."""


@lru_cache(_CACHED)
def form_of(op: Op, codes: tuple[OperandCode, ...]) -> Form:
    """The form of the operation that takes inputs of these types."""
    row = OPERATIONS[op]
    slots = row.form_for(codes)
    placed = list(enumerate(slots))
    return Form(
        slots,
        positions={slot.name: position for position, slot in reversed(placed)},
        defaults={slot.name: slot.default for form in row.forms for slot in form},
        tensors=tuple((n, slot) for n, slot in placed if slot.kind is not Kind.SCALAR),
        scalars=tuple((n, slot.name) for n, slot in placed if slot.kind is Kind.SCALAR),
        constrained=tuple((slot.name, slot.constraint) for slot in slots if slot.constraint),
    )


@lru_cache(_CACHED)
def overload_of(
    op: Op, input_codes: tuple[OperandCode, ...], output_codes: tuple[OperandCode, ...]
) -> Overload:
    """Raises `Violation` if the operation does not take operands of these codes."""
    row, form = OPERATIONS[op], form_of(op, input_codes)
    outputs: tuple[Output, ...] = spread(row.outputs, len(output_codes))
    if not outputs:
        rule = f"{op.name} gives {counts_text([row.outputs])} outputs"
        raise Violation(rule, f"has {len(output_codes)}")
    slots: list[Input | Output] = [*form.slots, *outputs]
    coded = list(zip(slots, input_codes + output_codes, strict=True))
    main = next(code for slot, code in coded if slot.name == row.main)
    if main not in row.types:
        offered = [code for code, level in row.types.items() if level]
        raise _wrong_code(op, row.main, offered, main)
    for slot, code in coded:
        if code not in (allowed := _allowed(slot.codes, main)):
            raise _wrong_code(op, slot.name, allowed, code)
    level = row.types[main]
    if level:
        level = max(level, *(max(slot.since or level, CODE_LEVELS[code]) for slot, code in coded))
    return Overload(row, form, outputs, main, level)


def _allowed(rule: TypeRule, main: OperandCode) -> tuple[OperandCode, ...]:
    codes = rule(main) if callable(rule) else rule
    return codes if isinstance(codes, tuple) else (codes,)


def _wrong_code(op: Op, name: str, allowed: Sequence[OperandCode], found: OperandCode) -> Violation:
    choices = " or ".join(code.name for code in allowed)
    return Violation(f"{op.name} requires that {name} is {choices}", f"it is {found.name}")
