"""The ways from one operand to another with the same elements, each best first."""

from collections.abc import Iterator

import numpy as np

from nnconv.ir.types import I32, Shape
from nnconv.lowering.constants import parameter, vanishing_scale, zero_beside
from nnconv.lowering.target import BOOL, FLOAT, HALF, INT
from nnconv.lowering.writer import DATA, Route, Step
from nnconv.spec.enums import Op
from nnconv.spec.graph import Operand, OperandType


def reshapes(type: OperandType, wanted: OperandType) -> Iterator[Route]:
    shape = wanted.shape
    yield [Step(Op.RESHAPE, [DATA, parameter(shape)], wanted)]
    if shape != type.shape and [n for n in shape if n != 1] == [n for n in type.shape if n != 1]:
        yield _through_axes_of_one(type, shape)


def _through_axes_of_one(type: OperandType, shape: Shape) -> Route:
    steps, sizes = [], list(type.shape)
    kept = [n for n in sizes if n != 1] or [1]
    remaining = iter(shape)
    if not all(n in remaining for n in sizes):
        ones = tuple([axis for axis, n in enumerate(sizes) if n == 1][: len(sizes) - len(kept)])
        sizes = kept
        steps.append(Step(Op.SQUEEZE, [DATA, parameter(ones)], type._replace(shape=tuple(sizes))))
    for axis, size in enumerate(shape):
        if sizes[axis : axis + 1] != [size]:
            sizes.insert(axis, 1)
            wider = type._replace(shape=tuple(sizes))
            steps.append(Step(Op.EXPAND_DIMS, [DATA, parameter(axis)], wider))
    return steps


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
        yield [Step(Op.GREATER, [DATA, zero_beside(type)], wanted)]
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
    if 512 * type.scale < wanted.scale:  # all of it rounds to zero
        zero = zero_beside(type._replace(scale=vanishing_scale(type.scale, wanted.scale)))
        yield [Step(Op.MUL, [DATA, zero, parameter(0)], wanted)]
    # This serves where the scales are too far apart for fixed point.
    yield [Step(Op.DEQUANTIZE, [DATA], OperandType(FLOAT, type.shape)), rounding]


def copies(type: OperandType) -> Iterator[Route]:
    if type.code is INT:  # before RESHAPE, which would raise the program's level
        lowest = Operand(type._replace(shape=(1,)), np.full(1, np.iinfo(I32).min, I32))
        yield [Step(Op.MAXIMUM, [DATA, lowest], type)]
    yield from reshapes(type, type)
    yield [Step(Op.CONCATENATION, [DATA, parameter(0)], type)]
    if type.code is BOOL:
        yield [Step(Op.LOGICAL_OR, [DATA, zero_beside(type)], type)]
    else:
        yield [Step(Op.CAST, [DATA], type)]
        yield [Step(Op.ADD, [DATA, zero_beside(type), parameter(0)], type)]
