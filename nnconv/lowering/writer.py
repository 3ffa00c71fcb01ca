"""Collects one NNAPI model's operands and operations, checking each against the spec."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nnconv.ir.diagnostics import Diagnostics
from nnconv.ir.graph import Origin
from nnconv.lowering.target import Target
from nnconv.program.model import Layer
from nnconv.spec.checks import Violation
from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.graph import Array, Operand, OperandType, Operation

_SAMPLED = 64
_STUB = Operand(OperandType(OperandCode.INT32), np.zeros((), np.int32))
DATA = Operand(OperandType(OperandCode.MODEL))  # in a step, the result of the step before


class Step(NamedTuple):
    op: Op
    inputs: Sequence[Operand]
    output: OperandType


Route = Sequence[Step]


class ModelWriter:
    def __init__(self, target: Target, diagnostics: Diagnostics) -> None:
        self.target, self.diagnostics = target, diagnostics
        self.origin = Origin("", "")
        self.level = FeatureLevel.FL1
        self.operands: list[Operand] = []
        self.operations: list[Operation] = []
        self.layers: list[Layer] = []
        self.computed: set[int] = set()
        self.fed: dict[int, int] = {}  # by a constant, the model's input that is fed its bytes
        self._twins: dict[int, int] = {}
        self._by_identity: dict[Operand, int] = {}
        self._by_sample: dict[tuple[OperandType, bytes], list[int]] = defaultdict(list)

    def variable(self, type: OperandType) -> int:
        self.operands.append(Operand(type))
        return len(self.operands) - 1

    def constant(self, operand: Operand) -> int:
        """Equal constants share one operand."""
        index = self._by_identity.get(operand)
        if index is None:
            index = self._equal_to(operand)
            if index == len(self.operands):
                self.operands.append(operand)
                self._by_identity[operand] = index
        return index

    def _equal_to(self, operand: Operand) -> int:
        value = operand.value
        if value is None:
            return len(self.operands)
        is_whole = value.size <= _SAMPLED
        sample = value if is_whole else value.flat[:: value.size // _SAMPLED]
        alike = self._by_sample[operand.type, sample.tobytes()]
        for index in alike[-_SAMPLED:]:
            earlier = self.operands[index].value
            if is_whole or (earlier is not None and np.array_equal(earlier, value)):
                return index
        alike.append(len(self.operands))
        return len(self.operands)

    def judged(
        self, type: OperandType, routes: Iterable[Route], target: Target
    ) -> list[tuple[Step, FeatureLevel]]:
        """The first route from an operand of this type whose steps are all taken."""
        fault = None
        for route in routes:
            judged, data = [], Operand(type)
            try:
                for step in route:
                    inputs = [data if x is DATA else x for x in step.inputs]
                    judged.append((step, target.check(step.op, inputs, [step.output])))
                    data = Operand(step.output)
            except Violation as violation:
                fault = fault or violation
            else:
                return judged
        raise fault or Violation(f"NNAPI has no such conversion from {type.code.name}")

    def append(
        self, op: Op, inputs: Sequence[int], outputs: Sequence[OperandType], level: FeatureLevel
    ) -> list[int]:
        """Add an operation that the target has taken."""
        inputs = self._one_for_each_use(self._fed(op, inputs))
        made = [self.variable(type) for type in outputs]
        self.operations.append(Operation(op, tuple(inputs), tuple(made)))
        self.computed.update(made)
        self.layers.append(Layer(*self.origin))
        self.level = max(self.level, level)
        return made

    def fed_arrays(self) -> tuple[Array, ...]:
        return tuple([np.asarray(self.operands[index].value) for index in self.fed])

    def kept_operands(self) -> tuple[Operand, ...]:
        """A constant that is only fed leaves a stub, or a program would hold its bytes twice."""
        unread = self.fed.keys() - {index for each in self.operations for index in each.inputs}
        return tuple([_STUB if index in unread else x for index, x in enumerate(self.operands)])

    def _fed(self, op: Op, inputs: Sequence[int]) -> Sequence[int]:
        if not self.target.drivers:
            return inputs
        places = self.target.to_feed(op, [self.operands[index] for index in inputs])
        for index in [inputs[place] for place in sorted(places)]:
            if index not in self.fed:
                self.fed[index] = self.variable(self.operands[index].type)
        return [self.fed[index] if place in places else index for place, index in enumerate(inputs)]

    def _one_for_each_use(self, inputs: Sequence[int]) -> Sequence[int]:
        """Some drivers refuse an operand that is named twice, and a constant's twin is free."""
        if len(set(inputs)) == len(inputs):
            return inputs
        chosen, named = [], set[int]()
        for index in inputs:
            while index in named and (operand := self.operands[index]).value is not None:
                if index not in self._twins:
                    self._twins[index] = len(self.operands)
                    self.operands.append(Operand(operand.type, operand.value))
                index = self._twins[index]
            named.add(index)
            chosen.append(index)
        return chosen
