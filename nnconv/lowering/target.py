"""The one judge of what a program may hold."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from nnconv.ir.types import I8, U8, DType, Quant, Shape
from nnconv.spec.checks import Violation, check_strictly, first_level
from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.graph import Operand, OperandType

FLOAT, HALF = OperandCode.TENSOR_FLOAT32, OperandCode.TENSOR_FLOAT16
INT, BOOL = OperandCode.TENSOR_INT32, OperandCode.TENSOR_BOOL8
UNSIGNED, SIGNED = OperandCode.TENSOR_QUANT8_ASYMM, OperandCode.TENSOR_QUANT8_ASYMM_SIGNED
PER_CHANNEL = OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL

# Gives its objections to a call that is valid at the target's level.
Rule = Callable[["Target", Op, Sequence[Operand], Sequence[OperandType]], Iterable[Violation]]
RULES: list[Rule] = []  # those of every target

_first_level = cache(first_level)


@dataclass(frozen=True)
class Target:
    """The spec at a level, less what `rules` refuse.

    `signed` asks for int8 where it exists. `quantizing` says that float data will be 8-bit.
    """

    level: FeatureLevel
    signed: bool = False
    quantizing: bool = False
    rules: tuple[Rule, ...] = field(default_factory=lambda: tuple(RULES))

    def check(
        self, op: Op, inputs: Sequence[Operand], outputs: Sequence[OperandType]
    ) -> FeatureLevel:
        """The lowest level for a call that is taken. One that is not raises the reason."""
        level = check_strictly(op, inputs, outputs)
        if level > self.level:
            form = " with these operands" if self.has(op) else ""
            raise Violation(f"{op.name}{form} needs API level {level.api_level}")
        for rule in self.rules:
            for objection in rule(self, op, inputs, outputs):
                raise objection
        return level

    def has(self, op: Op, code: OperandCode | None = None) -> bool:
        """Whether the operation exists at all, for choices that come before there are operands."""
        level = _first_level(op, code)
        return level is not None and level <= self.level

    @cached_property
    def codes(self) -> DType:
        """The one type of all 8-bit data, since no operation mixes the two."""
        return I8 if self.signed and self.has(Op.CONV_2D, SIGNED) else U8

    @cached_property
    def eight_bit(self) -> OperandCode:
        return SIGNED if self.codes == I8 else UNSIGNED

    def quantized_type(self, quant: Quant, shape: Shape) -> OperandType:
        shift = 0 if quant.dtype == self.codes else 128 if quant.dtype == I8 else -128
        return OperandType(self.eight_bit, shape, quant.scale, quant.zero_point + shift)
