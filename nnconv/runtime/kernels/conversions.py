"""Changes of element type."""

import numpy as np

from nnconv.runtime.kernels.quantized import limits, round_half_away, to_real
from nnconv.runtime.kernels.registry import Run, kernel
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments


def quantized_to(x: Array, t: OperandType) -> Array:
    """Halves are rounded away from zero, and NaN becomes the highest value."""
    low, high = limits(t)
    steps = round_half_away(x / t.scale)
    steps += t.zero_point
    return np.fmin(steps.clip(low, high, steps), high, steps).astype(t.dtype)


@kernel(Op.QUANTIZE)
def quantize(a: Arguments, out: OperandType) -> Run:
    return lambda x: quantized_to(x, out)


@kernel(Op.DEQUANTIZE)
def dequantize(a: Arguments, out: OperandType) -> Run:
    source = a.x
    if not source.channel_scales:
        return lambda x: to_real(x, source)
    trailing = (1,) * (source.rank - 1 - source.channel_axis)
    scales = np.array(source.channel_scales, np.float32).reshape(-1, *trailing)
    return lambda x: x * scales


@kernel(Op.CAST, takes_half=True)
def cast(a: Arguments, out: OperandType) -> Run:
    """Ignores quantization. A float out of an integer's range saturates, as it does on ARM."""
    dtype = out.dtype
    if dtype.kind in "fb" or np.can_cast(a.x.dtype, dtype):
        return lambda x: x.astype(dtype, copy=False)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max

    def run(x: Array) -> Array:
        bounded = x.astype(np.float64).clip(low, high)
        bounded[np.isnan(bounded)] = 0
        return bounded.astype(dtype)

    return run
