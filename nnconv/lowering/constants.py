"""Constants in the type that an operation wants."""

from functools import lru_cache

import numpy as np

from nnconv.errors import Refusal
from nnconv.ir.axes import unbroadcast
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import F32, I8, I32, U8, Array, Quant, Shape
from nnconv.ir.value import Value
from nnconv.lowering.target import HALF, INT, PER_CHANNEL, Target
from nnconv.remedies import SOME_CUT
from nnconv.spec.checks import Violation
from nnconv.spec.enums import OperandCode
from nnconv.spec.graph import DTYPES, Operand, OperandType

_INT32 = np.iinfo(I32)
_GRID_OF_ZERO = Quant.of(U8, 2**-20)  # an addition works at the coarser scale of its terms
_SCALES_BY_FILTER = "per-channel weights must have their scales on the output's channels"
_LARGEST_SCALE = 1e36  # 255 steps of it are finite
_LARGEST_HALF = float(np.finfo(np.float16).max)


def scalar(number: float, code: OperandCode = OperandCode.INT32) -> Operand:
    return Operand(OperandType(code), np.array(number, DTYPES[code]))


@lru_cache(maxsize=4096, typed=True)
def parameter(value: int | float | tuple[object, ...], in_half: bool = False) -> Operand:
    """A Python number as a scalar operand, and a tuple as an int32 tensor."""
    if not isinstance(value, float) and np.abs(np.array(value, float)).max() > _INT32.max:
        raise Violation("NNAPI's parameters have 32 bits", f"one is {value}")
    if isinstance(value, bool):
        return scalar(value, OperandCode.BOOL)
    if isinstance(value, int):
        return scalar(value)
    if isinstance(value, float):
        return scalar(value, OperandCode.FLOAT16 if in_half else OperandCode.FLOAT32)
    array = np.array(value, I32)
    return Operand(OperandType(INT, array.shape), array)


def constant(value: Value, type: OperandType, saturate: bool = False) -> Operand:
    """`saturate` suits a bound or a comparison, where any integer out of range acts the same."""
    array = value.known("")
    if 0 in array.strides and unbroadcast(array).size < array.size:
        check_constant_size(array.shape)  # a broadcast is about to be written out in full
    if type.channel_scales:
        zeros = (0,) * len(type.channel_scales)
        array = Quant(I8, type.channel_scales, zeros, type.channel_axis).encode(
            array.reshape(type.shape)
        )
    elif type.scale:
        array = Quant(type.dtype, (type.scale,), (type.zero_point,)).encode(array)
    elif type.code is HALF:
        array = array.clip(-_LARGEST_HALF, _LARGEST_HALF)
    elif type.code is INT and not np.can_cast(array.dtype, I32):
        array = _narrowed(array, saturate)
    return Operand(type, array.astype(type.dtype, copy=False).reshape(type.shape))


def _narrowed(array: Array, saturate: bool) -> Array:
    low, high = int(array.min()), int(array.max())
    if _INT32.min <= low and high <= _INT32.max:
        return array
    if not saturate:
        rule = "NNAPI's integers have 32 bits"
        remedy = SOME_CUT
        raise Refusal(rule, f"a constant holds {max(low, high, key=abs)}", remedy)
    return array.clip(max(low, _INT32.min), _INT32.max)


def grid_for(value: Value) -> Quant | None:
    """The value's grid; a constant that is all one number has one that holds it exactly."""
    number = None if value.quant else value.scalar()
    if number is None or not 1e-30 < (abs(number) or 1) < 1e30:
        return value.quant
    return Quant.covering(number, number, U8) if number else _GRID_OF_ZERO


def quantized_type(value: Value, shape: Shape, target: Target) -> OperandType:
    """The 8-bit type that holds a constant exactly."""
    quant = grid_for(value)
    if quant is None:
        raise Violation("a constant operand is not quantized")
    if quant.dtype.itemsize > 1:
        raise Violation("a constant operand has more than 8 bits")
    if quant.axis is None:
        return target.quantized_type(quant, shape)
    if quant.axis and shape != value.shape:
        raise Violation(_SCALES_BY_FILTER)
    if any(quant.with_dtype(I8).zero_points):
        raise Violation("NNAPI's per-channel weights have no zero points")
    return OperandType(PER_CHANNEL, shape, channel_scales=quant.scales, channel_axis=quant.axis)


def quantized_bias(bias: Value, x: OperandType, weights: OperandType) -> Operand:
    if bias.const is None:
        raise Violation("an 8-bit layer's bias must be constant")
    if len(weights.channel_scales) not in (0, bias.size):
        raise Violation(_SCALES_BY_FILTER)
    scales = np.float32(x.scale) * np.array(weights.channel_scales or weights.scale, F32)
    with np.errstate(all="ignore"):
        codes = np.rint(bias.const / scales.astype(np.float64))
    if not np.abs(codes).max() <= _INT32.max:
        raise Violation("the bias does not fit in 32 bits at the scale of data times weights")
    scale = 0.0 if weights.channel_scales else float(scales)
    return Operand(OperandType(INT, bias.shape, scale), codes.astype(I32))


def zero_beside(type: OperandType) -> Operand:
    """A real 0 of a tensor's type."""
    return Operand(type._replace(shape=(1,)), np.full(1, type.zero_point, type.dtype))


def vanishing_scale(data: float, result: float) -> float:
    """One for a factor of zero, at which the product's multiplier is an ordinary one."""
    return float(np.float32(min(result / data / 256, _LARGEST_SCALE)))
