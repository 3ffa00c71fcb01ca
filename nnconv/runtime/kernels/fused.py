"""The activation that an operation applies to its own result."""

from math import inf

import numpy as np

from nnconv.runtime.kernels.quantized import Unary, limits, round_half_away
from nnconv.spec.enums import FuseCode
from nnconv.spec.graph import Array, OperandType

FLOAT_MAX = np.finfo(np.float32).max

# Android clamps even where there is no activation, so no infinity leaves these operations.
_RANGES: dict[int, tuple[np.float32, np.float32]] = {
    FuseCode.NONE: (-FLOAT_MAX, FLOAT_MAX),
    FuseCode.RELU: (np.float32(0), FLOAT_MAX),
    FuseCode.RELU1: (np.float32(-1), np.float32(1)),
    FuseCode.RELU6: (np.float32(0), np.float32(6)),
}


def quantized_range(activation: int, t: OperandType) -> tuple[int, int]:
    if activation == FuseCode.NONE:
        return limits(t)
    steps = round_half_away(np.array(_RANGES[activation]) / t.scale)
    low, high = (steps + t.zero_point).clip(*limits(t))
    return int(low), int(high)


def _clamp_infinity(y: Array) -> Array:
    # The sum of squares only reads, and takes a third of the time of a clip.
    return y if np.vdot(y, y) < inf else y.clip(-FLOAT_MAX, FLOAT_MAX, y)


def clamper(activation: int) -> Unary:
    """Applies the activation in place, to a float32 array. NaN passes through."""
    if activation == FuseCode.NONE:
        return _clamp_infinity
    low, high = _RANGES[activation]
    return lambda y: y.clip(low, high, y)


def clamped_without_nan(x: Array, activation: int) -> Array:
    """A new array in which NaN has become the activation's lower bound."""
    low, high = _RANGES[activation]
    y = x.clip(low, high)
    return y if np.vdot(y, y) >= 0 else np.fmax(y, low)
