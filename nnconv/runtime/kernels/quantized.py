"""Between quantized and real values, rounded as Android rounds, and tables over 8-bit values."""

from collections.abc import Callable

import numpy as np

from nnconv.spec.enums import OperandCode
from nnconv.spec.graph import Array, OperandType

Unary = Callable[[Array], Array]

_LIMITS = {
    OperandCode.TENSOR_QUANT8_ASYMM: (0, 255),
    OperandCode.TENSOR_QUANT8_ASYMM_SIGNED: (-128, 127),
    OperandCode.TENSOR_QUANT8_SYMM: (-128, 127),
    OperandCode.TENSOR_QUANT16_ASYMM: (0, 65535),
    OperandCode.TENSOR_QUANT16_SYMM: (-32768, 32767),
}


def is_quantized(t: OperandType) -> bool:
    return t.code in _LIMITS


def limits(t: OperandType) -> tuple[int, int]:
    return _LIMITS[t.code]


def saturated(x: Array, t: OperandType) -> Array:
    return x.clip(*limits(t)).astype(t.dtype)


def round_half_away(x: Array) -> Array:
    """C's `round`. Adding the float just below one half keeps 0.49999997 from reaching 1."""
    almost_half = np.nextafter(x.dtype.type(0.5), x.dtype.type(0))
    return np.trunc(x + x.clip(-almost_half, almost_half))


def centred(x: Array, t: OperandType) -> Array:
    """Steps from the zero point, as int64."""
    return x.astype(np.int64) - t.zero_point


def to_real(x: Array, t: OperandType) -> Array:
    """The float32 values of a quantized tensor; a float one is returned as it is."""
    if not is_quantized(t):
        return x
    real = x.astype(np.float32)
    real -= t.zero_point
    real *= t.scale
    return real


def from_real(x: Array, t: OperandType) -> Array:
    """The inverse of `to_real`. Unlike QUANTIZE, it adds the zero point before rounding."""
    return saturated(round_half_away(x / t.scale + t.zero_point), t) if is_quantized(t) else x


def byte_values(t: OperandType) -> Array:
    """Every value of an 8-bit type, in the order of its bit patterns."""
    return np.arange(256, dtype=np.uint8).view(t.dtype)


def tabulated(function: Unary, t: OperandType) -> Unary:
    """An elementwise function from 8 bits to 8 bits, computed once for every value."""
    results = function(byte_values(t))
    table, dtype = results.tobytes(), results.dtype
    # bytes.translate needs no array of indexes, so it beats numpy's `take`.
    return lambda x: np.ndarray(x.shape, dtype, x.tobytes().translate(table))


def same_quantization(x: OperandType, y: OperandType) -> bool:
    return not is_quantized(x) or (x.scale, x.zero_point) == (y.scale, y.zero_point)


def rescaler(source: OperandType, target: OperandType) -> Unary:
    """Moves values to another scale and zero point, as MAXIMUM, MINIMUM and SELECT do."""
    if same_quantization(source, target):
        return lambda x: x
    return tabulated(lambda x: from_real(to_real(x, source).astype(np.float64), target), source)
