"""The operands that hold each value, and the conversions between them, made when first needed.

NNAPI has each operation for some types only, so one value may come to be held in several: a real
number in 8 bits or in float, an integer or a bool in float32 as its carrier. A reshape is only
another shape to ask for, so it costs an operation only if one is left to do.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import prod

import numpy as np

from nnconv.ir.axes import unbroadcast
from nnconv.ir.graph import Origin
from nnconv.ir.types import Array, Shape
from nnconv.ir.value import Value
from nnconv.lowering.constants import constant, parameter, zero_beside
from nnconv.lowering.target import BOOL, FLOAT, HALF, INT
from nnconv.lowering.writer import ModelWriter
from nnconv.spec.checks import Violation
from nnconv.spec.enums import Op, OperandCode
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
        movable = [t for t in sources if self.target.has(Op.RESHAPE, t.code)]
        for type in sources:
            is_same_kind = type._replace(shape=wanted.shape) == wanted
            if is_same_kind and (index := self._reshape(held[type], type, wanted)) is not None:
                return index
        for type in sources:
            if type.shape == wanted.shape:
                return self._convert(value, type, wanted)
        if movable:
            self.fetch(value, movable[0]._replace(shape=wanted.shape))
        elif self.target.has(Op.RESHAPE, wanted.code):
            self.fetch(value, wanted._replace(shape=sources[0].shape))
        else:
            self.fetch(value, OperandType(FLOAT, sources[0].shape))
        return self._make(value, wanted)

    def _reshape(self, index: int, type: OperandType, wanted: OperandType) -> int | None:
        add, shape = self.writer.add, wanted.shape
        if self.target.has(Op.RESHAPE, type.code):
            return add(Op.RESHAPE, [index, parameter(shape)], wanted)
        for axis in range(len(shape) if type.code is INT else 0):
            if shape[axis] == 1 and shape[:axis] + shape[axis + 1 :] == type.shape:
                return add(Op.EXPAND_DIMS, [index, parameter(axis)], wanted)
        return None

    def _convert(self, value: Value, type: OperandType, wanted: OperandType) -> int:
        add, index, shape = self.writer.add, self.held(value)[type], wanted.shape
        if type.scale and wanted.code in (FLOAT, HALF):
            return add(Op.DEQUANTIZE, [index], wanted)
        if type.scale:
            return self._convert(value, self._as_float(value, shape), wanted)
        if wanted.scale:  # the value lies on this grid, so nothing is lost
            return add(Op.QUANTIZE, [self.held(value)[self._as_float(value, shape)]], wanted)
        if type.code is BOOL:
            ones, zeros = (self.spread(np.broadcast_to(n, shape), wanted) for n in (1, 0))
            return add(Op.SELECT, [index, ones, zeros], wanted)
        if wanted.code is BOOL:
            zero = Operand(type._replace(shape=(1,)), np.zeros(1, type.dtype))
            return add(Op.NOT_EQUAL, [index, zero], wanted)
        return add(Op.CAST, [index], wanted)

    def _as_float(self, value: Value, shape: Shape) -> OperandType:
        self.fetch(value, OperandType(FLOAT, shape))
        return OperandType(FLOAT, shape)

    def spread(self, array: Array, type: OperandType) -> int:
        """A constant, kept small in the file if it is a broadcast."""
        small = unbroadcast(array).astype(type.dtype)
        is_large = prod(type.shape) > max(_MOST_REPEATED, 2 * small.size)
        if not (is_large and self.target.has(Op.TILE, type.code)):
            return self.writer.constant(Operand(type, np.broadcast_to(small, type.shape)))
        repeats = tuple([n // m for n, m in zip(type.shape, small.shape, strict=True)])
        seed = Operand(type._replace(shape=small.shape), small)
        key = self.writer.constant(seed), type
        if key not in self._tiled:
            self._tiled[key] = self.writer.add(Op.TILE, [seed, parameter(repeats)], type)
        return self._tiled[key]

    def rescale(self, index: int, wanted: OperandType) -> int:
        """An operand's values, rounded to the grid of an 8-bit type of the same shape."""
        type = self.writer.operands[index].type
        if type == wanted:
            return index
        if type.scale:
            try:
                return self.writer.add(Op.ADD, [index, zero_beside(type), parameter(0)], wanted)
            except Violation:  # the scales are too far apart for fixed point
                index = self.writer.add(Op.DEQUANTIZE, [index], OperandType(FLOAT, type.shape))
        return self.writer.add(Op.QUANTIZE, [index], wanted)

    def copy(self, index: int) -> int:
        """A model's output must be made by an operation, and be no other output."""
        type = self.writer.operands[index].type
        if self.target.has(Op.RESHAPE, type.code) and type.code is not INT:
            return self.writer.add(Op.RESHAPE, [index, parameter(type.shape)], type)
        op = Op.LOGICAL_OR if type.code is BOOL else Op.MAXIMUM
        return self.writer.add(op, [index, index], type)
