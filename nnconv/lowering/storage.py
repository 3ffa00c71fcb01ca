"""The operands that hold each value, and the conversions between them, made when first needed.

NNAPI has each operation for some types only, so one value may come to be held in several: a real
number in 8 bits or in float, an integer or a bool in float32 as its carrier. A reshape is only
another shape to ask for, so it costs an operation only if one is left to do.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, pairwise, product
from math import prod

import numpy as np

from nnconv.ir.axes import unbroadcast
from nnconv.ir.graph import Origin
from nnconv.ir.types import Shape
from nnconv.ir.value import Value
from nnconv.lowering import routes
from nnconv.lowering.constants import constant, parameter
from nnconv.lowering.target import BOOL, FLOAT, HALF, INT
from nnconv.lowering.writer import DATA, ModelWriter, Route, Step
from nnconv.spec.checks import Violation
from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.graph import Operand, OperandType

EXACT_IN_FLOAT, EXACT_IN_INT = 2**24 - 1, 2**31 - 1
_MOST_REPEATED = 2**12  # a larger constant that only repeats itself is made by TILE


def natural_code(value: Value) -> OperandCode:
    return {"f": FLOAT, "b": BOOL}.get(value.dtype.kind, INT)


def operand_shape(value: Value) -> Shape:
    """A shape that NNAPI takes: rank 0 would read as unknown, and few operations pass rank 4."""
    return value.shape if 1 <= len(value.shape) <= 4 else (value.size,)


@dataclass(eq=False, slots=True)
class Holdings:
    """Operands with the same elements. The first is the original; an input has none until used."""

    operands: dict[OperandType, int] = field(default_factory=dict)
    may_be_half: bool = False


class Storage:
    def __init__(self, writer: ModelWriter) -> None:
        self.writer, self.target = writer, writer.target
        self.holdings: dict[Value, Holdings] = {}
        # The size up to which each integer is exact in the type that it was given.
        self.limits: dict[Value, tuple[int, Origin]] = {}
        self._tiled: dict[tuple[int, OperandType], int] = {}

    def held(self, value: Value) -> dict[OperandType, int]:
        return self.holdings[value].operands

    def put(self, value: Value, index: int) -> None:
        type = self.writer.operands[index].type
        self.holdings[value] = Holdings({type: index})
        if type.code is FLOAT:
            self.limit(value, EXACT_IN_FLOAT)
        elif type.code is INT and not np.can_cast(value.dtype, np.int32):
            self.limit(value, EXACT_IN_INT)

    def share(self, value: Value, source: Value) -> None:
        self.holdings[value] = self.holdings[source]

    def stand_in_for(self, values: Iterable[Value]) -> None:
        """Treat the results of a refused node as inputs, so that later nodes are still checked."""
        self.holdings.update({value: Holdings() for value in values})

    def limit(self, value: Value, size: int) -> None:
        if value.dtype.kind in "iu" and size < self.limits.get(value, (size + 1,))[0]:
            self.limits[value] = size, self.writer.origin

    def any_type(self, value: Value) -> OperandType:
        """A type in which the value can be had for nothing."""
        held = self.held(value) if value.const is None else {}
        if held:
            return next(iter(held))
        if value.quant and value.quant.is_plain:
            return self.target.quantized_type(value.quant, operand_shape(value))
        code = natural_code(value)
        return OperandType(code if self.target.has(Op.CAST) else FLOAT, operand_shape(value))

    def fetch(self, value: Value, wanted: OperandType) -> int:
        if wanted.code is FLOAT:
            self.limit(value, EXACT_IN_FLOAT)
        if value.const is not None:
            return self.writer.constant(constant(value, wanted))
        holdings = self.holdings[value]
        held = holdings.operands
        if not held:
            entry = self._entry_type(value, wanted, holdings.may_be_half)
            held[entry] = self.writer.variable(entry)
        if wanted not in held:
            held[wanted] = self._make(value, wanted)
        return held[wanted]

    def _entry_type(self, value: Value, wanted: OperandType, may_be_half: bool) -> OperandType:
        """The boundary gives an input in whichever type its first user wants, if that is exact."""
        if value.quant and value.quant.is_plain:
            return self.target.quantized_type(value.quant, wanted.shape)
        return wanted._replace(code=FLOAT) if wanted.code is HALF and not may_be_half else wanted

    def _make(self, value: Value, wanted: OperandType) -> int:
        held = self.held(value)
        # A float16 copy has lost digits, so it serves only where they were never there to lose.
        is_half = HALF in (wanted.code, next(iter(held)).code)
        sources = [type for type in held if is_half or type.code is not HALF]
        paths = [[type, wanted] for type in sources if type._replace(shape=wanted.shape) == wanted]
        paths += [[type, wanted] for type in sources if type.shape == wanted.shape]
        detours = zip(*[routes.through_others(type, wanted) for type in sources], strict=True)
        fault = None
        for target, path in product(self.target.choices, chain(paths, *detours)):
            try:
                legs = [self.writer.judged(a, _legs(a, z), target) for a, z in pairwise(path)]
            except Violation as violation:
                fault = fault or violation
                continue
            for (old, new), leg in zip(pairwise(path), legs, strict=True):
                if new not in held:
                    held[new] = self._write(held[old], leg)
                if new.code is FLOAT:
                    self.limit(value, EXACT_IN_FLOAT)
            return held[wanted]
        assert fault
        raise fault

    def follow(self, index: int, ways: Iterable[Route]) -> int:
        """Write the first of these routes from an operand that the target takes."""
        type, ways = self.writer.operands[index].type, list(ways)
        for target in self.target.choices[:-1]:
            with suppress(Violation):
                return self._write(index, self.writer.judged(type, ways, target))
        return self._write(index, self.writer.judged(type, ways, self.target.choices[-1]))

    def append(
        self, op: Op, inputs: Sequence[int], outputs: Sequence[OperandType], level: FeatureLevel
    ) -> list[int]:
        """Add an operation that is taken, with copies of what its driver will not read twice."""
        if self.target.wants_distinct_inputs(op):
            is_again = [index in inputs[:place] for place, index in enumerate(inputs)]
            inputs = [
                self.copy(index) if again and self.writer.operands[index].value is None else index
                for index, again in zip(inputs, is_again, strict=True)
            ]
        return self.writer.append(op, inputs, outputs, level)

    def _write(self, index: int, steps: Iterable[tuple[Step, FeatureLevel]]) -> int:
        for (op, inputs, output), level in steps:
            indices = [index if x is DATA else self.constant(op, x) for x in inputs]
            (index,) = self.writer.append(op, indices, [output], level)
        return index

    def constant(self, op: Op, operand: Operand) -> int:
        """SELECT does not broadcast, so a constant of it is kept small in the file by a TILE."""
        array, type = operand.value, operand.type
        if op is not Op.SELECT or array is None or all(array.strides):
            return self.writer.constant(operand)
        small = unbroadcast(array)
        if prod(type.shape) > max(_MOST_REPEATED, 2 * small.size):
            repeats = tuple([n // m for n, m in zip(type.shape, small.shape, strict=True)])
            seed = Operand(type._replace(shape=small.shape), small.copy())
            with suppress(Violation):
                level = self.target.check(Op.TILE, [seed, parameter(repeats)], [type])
                key = self.writer.constant(seed), type
                if key not in self._tiled:
                    indices = [key[0], self.writer.constant(parameter(repeats))]
                    (self._tiled[key],) = self.writer.append(Op.TILE, indices, [type], level)
                return self._tiled[key]
        return self.writer.constant(operand)

    def rescale(self, index: int, wanted: OperandType) -> int:
        """An operand's values, rounded to the grid of an 8-bit type of the same shape."""
        type = self.writer.operands[index].type
        return index if type == wanted else self.follow(index, routes.rescales(type, wanted))

    def copy(self, index: int) -> int:
        """A model's output must be made by an operation, and be no other output."""
        return self.follow(index, routes.copies(self.writer.operands[index].type))


def _legs(old: OperandType, new: OperandType) -> Iterable[Route]:
    return routes.conversions(old, new) if old.shape == new.shape else routes.reshapes(old, new)
