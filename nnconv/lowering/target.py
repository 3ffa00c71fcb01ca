"""The one judge of what a program may hold."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from nnconv.ir.types import I8, U8, DType, Quant, Shape
from nnconv.spec.checks import Violation, check_strictly, first_level
from nnconv.spec.drivers import Driver
from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.faults import Fault, faults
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
    """The spec at a level, less what `rules` and `drivers` refuse.

    `signed` asks for int8 where it exists. `quantizing` says that float data will be 8-bit. With
    `allow_cpu`, what has no form for the drivers is written all the same. `in_body` is for the
    body of an IF or a WHILE.
    """

    level: FeatureLevel
    signed: bool = False
    quantizing: bool = False
    drivers: tuple[Driver, ...] = ()
    allow_cpu: bool = False
    in_body: bool = False
    rules: tuple[Rule, ...] = field(default_factory=lambda: tuple(RULES))

    def check(
        self, op: Op, inputs: Sequence[Operand], outputs: Sequence[OperandType]
    ) -> FeatureLevel:
        """The lowest level for a call that is taken. One that is not raises the reason."""
        level = check_strictly(op, inputs, outputs)
        if level > self.level:
            form = " with these operands" if self.on_cpu.has(op) else ""
            raise Violation(f"{op.name}{form} needs API level {level.api_level}")
        for fault in faults(op, inputs, outputs):
            if self.avoids(fault):
                raise Violation(fault.describe(op))
            level = max(level, fault.mended_level)
        for rule in self.rules:
            for objection in rule(self, op, inputs, outputs):
                raise objection
        if self.drivers:
            # As it will be written: with an operand for each use, and some constants fed.
            fed = self.to_feed(op, inputs)
            written = [Operand(x.type) if i in fed else replace(x) for i, x in enumerate(inputs)]
            for driver in self.drivers:
                for objection in driver.objections(op, written, outputs):
                    raise objection
            if fed:
                check_strictly(op, written, outputs)
        return level

    def to_feed(self, op: Op, inputs: Sequence[Operand]) -> set[int]:
        """The places of the constants that a driver takes only as inputs of the model."""
        if self.in_body or not self.drivers:
            return set()
        # Android cannot compile a partition with no input, as this operation alone might make.
        may_be_alone = self.allow_cpu and all(x.value is not None or x.omitted for x in inputs)
        places = {0} if may_be_alone else set()
        for limits in filter(None, [driver.operations.get(op) for driver in self.drivers]):
            places.update(limits.variable)
            if "weights_and_bias_alike" in limits.rules and inputs[1].value is None:
                places.add(2)
        given = [(i, x.type) for i, x in enumerate(inputs) if x.value is not None and i in places]
        return {i for i, type in given if type.is_tensor and not type.channel_scales}

    def wants_distinct_inputs(self, op: Op) -> bool:
        return any(driver.wants_distinct_inputs(op) for driver in self.drivers)

    def avoids(self, fault: Fault) -> bool:
        return fault.last_level >= self.level

    def has(self, op: Op, code: OperandCode | None = None) -> bool:
        """Whether the operation exists at all, for choices that come before there are operands."""
        level = _first_level(op, code)
        if level is None or level > self.level:
            return False
        return all(driver.implements(op, code) for driver in self.drivers)

    @cached_property
    def on_cpu(self) -> "Target":
        """The same, with no driver to please. It keeps the type of 8-bit data."""
        return replace(self, drivers=(), signed=self.codes == I8) if self.drivers else self

    @cached_property
    def choices(self) -> tuple["Target", ...]:
        """Where an operation may run, best first."""
        return (self, self.on_cpu) if self.drivers and self.allow_cpu else (self,)

    @cached_property
    def codes(self) -> DType:
        """The one type of all 8-bit data, since no operation mixes the two."""
        signed, unsigned = (
            self.has(Op.CONV_2D, code) or self.has(Op.FULLY_CONNECTED, code)
            for code in (SIGNED, UNSIGNED)
        )
        return I8 if signed and (self.signed or not unsigned) else U8

    @cached_property
    def eight_bit(self) -> OperandCode:
        return SIGNED if self.codes == I8 else UNSIGNED

    def quantized_type(self, quant: Quant, shape: Shape) -> OperandType:
        shift = 0 if quant.dtype == self.codes else 128 if quant.dtype == I8 else -128
        return OperandType(self.eight_bit, shape, quant.scale, quant.zero_point + shift)
