"""The ways from one operand to another with the same elements, each best first."""

from collections.abc import Iterator

import numpy as np

from nnconv.lowering.constants import parameter, zero_beside
from nnconv.lowering.target import BOOL, FLOAT, HALF, INT
from nnconv.lowering.writer import DATA, Route, Step
from nnconv.spec.enums import Op
from nnconv.spec.graph import Operand, OperandType


def reshapes(type: OperandType, wanted: OperandType) -> Iterator[Route]:
    shape = wanted.shape
    yield [Step(Op.RESHAPE, [DATA, parameter(shape)], wanted)]
    for axis, size in enumerate(shape):
        if size == 1 and shape[:axis] + shape[axis + 1 :] == type.shape:
            yield [Step(Op.EXPAND_DIMS, [DATA, parameter(axis)], wanted)]


def conversions(type: OperandType, wanted: OperandType) -> Iterator[Route]:
    """Between types of one shape. A value that is to be 8-bit lies on that grid already."""
    if type.scale:
        if wanted.code in (FLOAT, HALF):
            yield [Step(Op.DEQUANTIZE, [DATA], wanted)]
    elif wanted.scale:
        if type.code is FLOAT:
            yield [Step(Op.QUANTIZE, [DATA], wanted)]
    elif type.code is BOOL:
        numbers = [np.broadcast_to(np.array(n, wanted.dtype), wanted.shape) for n in (1, 0)]
        yield [Step(Op.SELECT, [DATA, *[Operand(wanted, n) for n in numbers]], wanted)]
    elif wanted.code is BOOL:
        yield [Step(Op.NOT_EQUAL, [DATA, zero_beside(type)], wanted)]
    else:
        yield [Step(Op.CAST, [DATA], wanted)]


def through_others(type: OperandType, wanted: OperandType) -> Iterator[list[OperandType]]:
    """The types to pass through, where no one reshape or conversion leads to `wanted`."""
    floats = [OperandType(FLOAT, end.shape) for end in (type, wanted)]
    reshaped, converted = type._replace(shape=wanted.shape), wanted._replace(shape=type.shape)
    for stops in ([reshaped], [converted], [reshaped, floats[1]], floats):
        yield list(dict.fromkeys([type, *stops, wanted]))


def rescales(type: OperandType, wanted: OperandType) -> Iterator[Route]:
    """Round to the grid of an 8-bit type of the same shape."""
    rounding = Step(Op.QUANTIZE, [DATA], wanted)
    if not type.scale:
        yield [rounding]
        return
    yield [Step(Op.ADD, [DATA, zero_beside(type), parameter(0)], wanted)]
    # This serves where the scales are too far apart for fixed point.
    yield [Step(Op.DEQUANTIZE, [DATA], OperandType(FLOAT, type.shape)), rounding]


def copies(type: OperandType) -> Iterator[Route]:
    if type.code not in (INT, BOOL):
        yield [Step(Op.RESHAPE, [DATA, parameter(type.shape)], type)]
    yield [Step(Op.LOGICAL_OR if type.code is BOOL else Op.MAXIMUM, [DATA, DATA], type)]
