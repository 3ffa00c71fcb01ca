"""Collects one NNAPI model's operands and operations, checking each against the spec."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from nnconv.ir.diagnostics import Diagnostics
from nnconv.ir.graph import Origin
from nnconv.lowering.target import Target
from nnconv.program.model import Layer
from nnconv.spec.checks import Violation, check_strictly
from nnconv.spec.enums import FeatureLevel, Op
from nnconv.spec.graph import Operand, OperandType, Operation

_SAMPLED = 64


class ModelWriter:
    def __init__(self, target: Target, diagnostics: Diagnostics) -> None:
        self.target, self.diagnostics = target, diagnostics
        self.origin = Origin("", "")
        self.level = FeatureLevel.FL1
        self.operands: list[Operand] = []
        self.operations: list[Operation] = []
        self.layers: list[Layer] = []
        self.computed: set[int] = set()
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

    def check(
        self, op: Op, inputs: Sequence[Operand], outputs: Sequence[OperandType]
    ) -> FeatureLevel:
        level = check_strictly(op, inputs, outputs)
        if level > self.target.level:
            form = "" if not self.target.has(op) else " with these operands"
            raise Violation(f"{op.name}{form} needs API level {level.api_level}")
        return level

    def append(
        self, op: Op, inputs: Sequence[int], outputs: Sequence[OperandType], level: FeatureLevel
    ) -> list[int]:
        """Add an operation that has passed `check`."""
        made = [self.variable(type) for type in outputs]
        self.operations.append(Operation(op, tuple(inputs), tuple(made)))
        self.computed.update(made)
        self.layers.append(Layer(*self.origin))
        self.level = max(self.level, level)
        return made

    def add(self, op: Op, inputs: Sequence[int | Operand], output: OperandType) -> int:
        """Check and add an operation on operands that are there already, or constant."""
        operands = [self.operands[x] if isinstance(x, int) else x for x in inputs]
        level = self.check(op, operands, [output])
        indices = [x if isinstance(x, int) else self.constant(x) for x in inputs]
        return self.append(op, indices, [output], level)[0]
