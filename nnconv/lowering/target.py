"""What the target has. Every answer comes from the spec."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from nnconv.ir.types import I8, U8, DType, Quant, Shape
from nnconv.spec.checks import check_strictly, first_level
from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.graph import DTYPES, Operand, OperandType
from nnconv.spec.operations import OPERATIONS

FLOAT, HALF = OperandCode.TENSOR_FLOAT32, OperandCode.TENSOR_FLOAT16
INT, BOOL = OperandCode.TENSOR_INT32, OperandCode.TENSOR_BOOL8
UNSIGNED, SIGNED = OperandCode.TENSOR_QUANT8_ASYMM, OperandCode.TENSOR_QUANT8_ASYMM_SIGNED
PER_CHANNEL = OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL
OMITTED = Operand(OperandType(FLOAT), omitted=True)

_first_level = cache(first_level)


def scalar(number: float, code: OperandCode = OperandCode.INT32) -> Operand:
    return Operand(OperandType(code), np.array(number, DTYPES[code]))


@dataclass(frozen=True)
class Target:
    """`signed` asks for int8 where it exists. `quantizing` says that float data will be 8-bit."""

    level: FeatureLevel
    signed: bool = False
    quantizing: bool = False

    def has(self, op: Op, code: OperandCode | None = None, operand: str | None = None) -> bool:
        level = _first_level(op, code, operand)
        return level is not None and level <= self.level

    def has_output(self, op: Op, index: int) -> bool:
        return self.has(op) and (OPERATIONS[op].outputs[index].since or self.level) <= self.level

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

    @cached_property
    def concat_rescales(self) -> bool:
        parts = [Operand(OperandType(UNSIGNED, (1,), scale)) for scale in (1, 2)]
        return self._allows(Op.CONCATENATION, [*parts, scalar(0)], OperandType(UNSIGNED, (2,), 1))

    @cached_property
    def layers_refine(self) -> bool:
        """Whether a layer's result may have a finer scale than data times weights."""
        matrix, bias = OperandType(UNSIGNED, (1, 1), 1), OperandType(INT, (1,), 1)
        inputs = [Operand(matrix), Operand(matrix), Operand(bias), scalar(0)]
        return self._allows(Op.FULLY_CONNECTED, inputs, matrix)

    def pools_in_8_bits(self, window: Sequence[int]) -> bool:
        x = Operand(OperandType(self.eight_bit, (1, *window, 1), 1))
        inputs = [x, *map(scalar, (2, 1, 1, window[1], window[0], 0))]
        return self._allows(Op.AVERAGE_POOL_2D, inputs, x.type._replace(shape=(1, 1, 1, 1)))

    def resizes_bilinearly_to(self, rows: int, columns: int) -> bool:
        inputs = [Operand(OperandType(FLOAT, (1, 1, 1, 1))), scalar(columns), scalar(rows)]
        return self._allows(Op.RESIZE_BILINEAR, inputs, OperandType(FLOAT, (1, rows, columns, 1)))

    @cached_property
    def has_plain_lstm(self) -> bool:
        """Whether LSTM's peepholes and projection may be omitted."""
        matrix, vector = Operand(OperandType(FLOAT, (1, 1))), Operand(OperandType(FLOAT, (1,)))
        inputs = [*[matrix] * 9, *[OMITTED] * 3, *[vector] * 4, OMITTED, OMITTED, matrix, matrix]
        inputs += [scalar(4), *[scalar(0, OperandCode.FLOAT32)] * 2]
        return self._allows(Op.LSTM, inputs, OperandType(FLOAT, (1, 4)), *[matrix.type] * 3)

    def _allows(self, op: Op, inputs: Sequence[Operand], *outputs: OperandType) -> bool:
        return check_strictly(op, inputs, outputs) <= self.level
