"""Short ways to write operands and models."""

import numpy as np

from nnconv.spec.enums import OperandCode
from nnconv.spec.graph import Model, Operand, OperandType, Operation

_SCALARS = {bool: OperandCode.BOOL, int: OperandCode.INT32, float: OperandCode.FLOAT32}


def _typed(code, default_scale=0.0):
    def make(*shape, scale=default_scale, zero=0):
        return OperandType(code, shape, float(np.float32(scale)), zero)

    return make


f32 = _typed(OperandCode.TENSOR_FLOAT32)
f16 = _typed(OperandCode.TENSOR_FLOAT16)
i32 = _typed(OperandCode.TENSOR_INT32)
bool8 = _typed(OperandCode.TENSOR_BOOL8)
u8 = _typed(OperandCode.TENSOR_QUANT8_ASYMM, 0.5)
i8 = _typed(OperandCode.TENSOR_QUANT8_ASYMM_SIGNED, 0.5)


def per_channel(*shape, axis=0, scale=0.5):
    code = OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL
    return OperandType(code, shape, channel_scales=(scale,) * shape[axis], channel_axis=axis)


def operand(item):
    """A type is a variable, a number a scalar, a list an int32 constant."""
    if isinstance(item, Operand):
        return item
    if isinstance(item, OperandType):
        return Operand(item)
    if isinstance(item, Model):
        return Operand(OperandType(OperandCode.MODEL), model=item)
    kind = i32(*np.shape(item)) if isinstance(item, list) else OperandType(_SCALARS[type(item)])
    return Operand(kind, np.array(item, kind.dtype))


def single(op, inputs, *outputs):
    """A model of one operation, whose variables are its inputs."""
    operands = tuple(map(operand, [*inputs, *outputs]))
    count = len(inputs)
    results = tuple(range(count, len(operands)))
    variables = tuple(i for i, item in enumerate(inputs) if isinstance(item, OperandType))
    return Model(operands, (Operation(op, tuple(range(count)), results),), variables, results)
