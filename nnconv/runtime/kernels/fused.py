"""The activation that an operation applies to its own result."""

from functools import lru_cache
from math import inf

import numpy as np

from nnconv.runtime.kernels.quantized import Unary, limits, round_half_away
from nnconv.spec.enums import FuseCode
from nnconv.spec.graph import Array, OperandType

FLOAT_MAX = float(np.finfo(np.float32).max)

# Android clamps even where there is no activation, so no infinity leaves these operations.
REAL_RANGES: dict[int, tuple[float, float]] = {
    FuseCode.NONE: (-FLOAT_MAX, FLOAT_MAX),
    FuseCode.RELU: (0, FLOAT_MAX),
    FuseCode.RELU1: (-1, 1),
    FuseCode.RELU6: (0, 6),
}


def quantized_range(activation: int, t: OperandType) -> tuple[int, int]:
    if activation == FuseCode.NONE:
        return limits(t)
    steps = round_half_away(np.array(REAL_RANGES[activation], np.float32) / t.scale)
    low, high = (steps + t.zero_point).clip(*limits(t))
    return int(low), int(high)


def _clamp_infinity(y: Array) -> Array:
    # The sum of squares only reads, and takes a third of the time of a clip.
    return y if np.vdot(y, y) < inf else y.clip(-FLOAT_MAX, FLOAT_MAX, y)


@lru_cache
def clamper(activation: int) -> Unary:
    """Applies the activation in place, to a float32 array. NaN passes through."""
    if activation == FuseCode.NONE:
        return _clamp_infinity
    low, high = (np.array(bound, np.float32) for bound in REAL_RANGES[activation])
    return lambda y: y.clip(low, high, y)
