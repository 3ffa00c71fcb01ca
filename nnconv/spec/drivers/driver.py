"""`Driver`: what one driver's support check says to an operation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

from nnconv.spec.drivers.rules import RULES, window_of
from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.graph import Operand, OperandType
from nnconv.spec.overloads import form_of
from nnconv.spec.rows import Arguments
from nnconv.spec.violation import Violation, describe

_VALUES_SHOWN = 8


@dataclass(frozen=True)
class Limits:
    """One operation's entry in a profile, under the same names. The defaults limit nothing."""

    types: tuple[OperandCode, ...] | None = None
    no_types: tuple[OperandCode, ...] = ()
    constant: tuple[int, ...] = ()
    variable: tuple[int, ...] = ()
    min_rank: int = 0
    max_rank: int | None = None
    max_inputs: int | None = None
    max_outputs: int | None = None
    max_window: int | None = None
    distinct_inputs: bool = False
    no_rank_0: bool = False
    rules: tuple[str, ...] = ()


@dataclass(frozen=True)
class Driver:
    """A profile. `about` has its descriptive keys, such as "hardware" and "evidence"."""

    name: str
    api_level: int
    operations: Mapping[Op, Limits] = field(hash=False, repr=False)
    about: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def feature_level(self) -> FeatureLevel:
        return FeatureLevel.of_api_level(self.api_level)

    def implements(self, op: Op, code: OperandCode | None = None) -> bool:
        """Whether some `op` is taken whose input 0, or whose data, has this type."""
        limits = self.operations.get(op)
        if limits is None or code is None:
            return limits is not None
        if code in limits.no_types:
            return False
        first = _FIRST_INPUT.get(op, code)
        return limits.types is None or first in limits.types

    def wants_distinct_inputs(self, op: Op) -> bool:
        return op in self.operations and self.operations[op].distinct_inputs

    def takes(self, op: Op, inputs: Sequence[Operand], outputs: Sequence[OperandType]) -> bool:
        return next(self.objections(op, inputs, outputs), None) is None

    def objections(
        self, op: Op, inputs: Sequence[Operand], outputs: Sequence[OperandType]
    ) -> Iterator[Violation]:
        """Why a valid call is refused. One `Operand` twice in `inputs` is one operand named twice.

        The level that the call needs is not compared with the driver's.
        """
        limits = self.operations.get(op)
        if limits is None:
            yield Violation(f"{self.name} does not implement {op.name}")
            return
        for condition, found in _unmet(limits, op, inputs, outputs):
            yield Violation(f"{self.name} takes {op.name} only if {condition}", found)


# `types` speaks of input 0, which for these is not the data.
_FIRST_INPUT = {
    Op.SELECT: OperandCode.TENSOR_BOOL8,
    Op.IF: OperandCode.TENSOR_BOOL8,
    Op.WHILE: OperandCode.MODEL,
    Op.PACK: OperandCode.INT32,
    Op.FILL: OperandCode.TENSOR_INT32,
    Op.EMBEDDING_LOOKUP: OperandCode.TENSOR_INT32,
    Op.HASHTABLE_LOOKUP: OperandCode.TENSOR_INT32,
}


def _unmet(
    limits: Limits, op: Op, inputs: Sequence[Operand], outputs: Sequence[OperandType]
) -> Iterator[tuple[str, str]]:
    yield from _unmet_by_operands(limits, inputs)
    if limits.max_inputs is not None and len(inputs) > limits.max_inputs:
        yield f"it has at most {limits.max_inputs} inputs", f"it has {len(inputs)}"
    if limits.max_outputs is not None and len(outputs) > limits.max_outputs:
        yield f"it has at most {limits.max_outputs} outputs", f"it has {len(outputs)}"
    if limits.rules or limits.max_window is not None:
        codes = tuple([x.type.code for x in inputs])
        yield from _unmet_by_values(limits, form_of(op, codes).bind(op, inputs, outputs))


def _unmet_by_operands(limits: Limits, inputs: Sequence[Operand]) -> Iterator[tuple[str, str]]:
    first, count = inputs[0].type, len(inputs)
    if limits.types is not None and first.code not in limits.types:
        taken = " or ".join(code.name for code in limits.types) or "of a type in its empty list"
        yield f"input 0 is {taken}", f"it is {first.code.name}"
    if limits.no_types:
        for code in dict.fromkeys(x.type.code for x in inputs if x.type.code in limits.no_types):
            yield f"no input is {code.name}", ""
    for i in limits.constant:
        if i < count and inputs[i].value is None and not inputs[i].omitted:
            yield f"input {i} is a constant", _shown(i, inputs[i])
    for i in limits.variable:
        if i < count and inputs[i].value is not None:
            yield f"input {i} is not a constant", _shown(i, inputs[i])
    if limits.distinct_inputs and len(set(inputs)) < count:
        again = next(i for i, x in enumerate(inputs) if x in inputs[:i])
        yield "no operand is named twice", f"input {again} is input {inputs.index(inputs[again])}"
    if limits.no_rank_0:
        shapeless = [i for i, x in enumerate(inputs) if not x.type.shape and x.type.is_tensor]
        if shapeless:
            yield "every tensor has a shape, even an omitted one", f"input {shapeless[0]} has none"
    if first.rank < limits.min_rank:
        yield f"input 0 has rank {limits.min_rank} or more", f"it is {describe(first)}"
    if limits.max_rank is not None and first.rank > limits.max_rank:
        yield f"input 0 has rank {limits.max_rank} or less", f"it is {describe(first)}"


def _unmet_by_values(limits: Limits, a: Arguments) -> Iterator[tuple[str, str]]:
    if limits.max_window is not None:
        window = window_of(a)
        if window is None or prod(window) > limits.max_window:
            size = f"{window[0]} × {window[1]}" if window else "not known"
            yield f"its window has at most {limits.max_window:,} cells", f"it is {size}"
    for name in limits.rules:
        rule = RULES[name]
        if not rule.holds(a):
            shown = (_shown(i, a.inputs[i]) for i in rule.shows if i < len(a.inputs))
            yield rule.sentence, " and ".join(shown)


def _shown(position: int, operand: Operand) -> str:
    value = operand.value
    if operand.omitted:
        return f"input {position} is omitted"
    if value is not None and value.size <= _VALUES_SHOWN and value.dtype.kind == "i":
        return f"input {position} is {value.tolist()}"
    kind = "a computed" if value is None else "a constant"
    return f"input {position} is {kind} {operand.type.code.name} {list(operand.type.shape)}"
