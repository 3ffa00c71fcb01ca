"""Sums of products on BLAS, and the bias, rescaling and activation that follow them.

8-bit operands are multiplied as floats, of a width in which every partial sum is exact.
"""

from typing import Any, Protocol

import numpy as np

from nnconv.runtime.kernels.fixed_point import Multiplier
from nnconv.runtime.kernels.fused import clamper, quantized_range
from nnconv.runtime.kernels.quantized import is_quantized, limits
from nnconv.runtime.kernels.registry import weight
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

# Results are 9 bits wide and mantissas 31, which leaves this many of a float64's 53 for the shift.
_LONGEST_EXACT_SHIFT = 13


def exact_dtype(largest_sum: float) -> np.dtype[Any]:
    return FLOAT32 if largest_sum <= 2**24 else FLOAT64


def product_multiplier(x: OperandType, y: OperandType, out: OperandType) -> Multiplier:
    """Android multiplies the scales in float32 and divides in float64."""
    scales = np.array(y.channel_scales or [y.scale], np.float32) * np.float32(x.scale)
    return Multiplier.of(scales.astype(np.float64) / out.scale)


class Requantizer:
    """Takes exact sums, held as floats, to 8 bits. The result equals `Multiplier.times`.

    Both of its roundings fit in one floor: `sum * real + 1/2 + sign(sum) * 2**-(shift + 1)`.
    Channels for which floats would not give that exactly, often dead ones, are redone in integers.
    """

    def __init__(
        self,
        multiplier: Multiplier,
        out: OperandType,
        activation: int,
        bias: Array,
        reach: Array,
        repeats: int = 1,
    ) -> None:
        """`bias` and `reach`, a bound on the sums without it, have a value for each channel."""
        self.dtype = exact_dtype(reach.max())
        mantissa, exponent = (np.broadcast_to(part, bias.shape) for part in multiplier)
        shift = -exponent
        exact = (shift >= 0) & (shift <= _LONGEST_EXACT_SHIFT)
        if self.dtype == FLOAT32:
            exact &= reach + np.abs(bias) <= 2**24
        self._channels, self._redone = len(bias), np.flatnonzero(~exact)
        self._redone_multiplier = Multiplier(mantissa[self._redone], exponent[self._redone])
        self._redone_bias = bias[self._redone].astype(np.int64)

        # Results are made as unsigned bytes, so that the cast's truncation is a floor.
        self._signed_offset = -limits(out)[0]
        self._zero_point = out.zero_point + self._signed_offset
        self._low, self._high = (
            float(bound + self._signed_offset) for bound in quantized_range(activation, out)
        )

        def along_row(values: Array) -> Array:
            return values[0] if (values == values[0]).all() else np.tile(values, repeats)

        nudge = np.where(shift > 0, 0.5 ** (shift + 1), 0)
        self._row = len(bias) * repeats
        self._bias = along_row(bias.astype(self.dtype))
        self._real = along_row(mantissa * 0.5 ** (31 + shift))
        self._offset = along_row(self._zero_point + 0.5 + nudge)
        self._negative_offset = along_row(2 * nudge.astype(self.dtype))

    def write(self, sums: Array, out: Array) -> None:
        """Both are contiguous, and `sums` is overwritten."""
        if self._redone.size:
            redone = sums.reshape(-1, self._channels)[:, self._redone].astype(np.int64)
            redone = self._redone_multiplier.times(redone + self._redone_bias) + self._zero_point
        sums = sums.reshape(-1, self._row)
        sums += self._bias
        scaled = sums.astype(np.float64)
        scaled *= self._real
        scaled += self._offset
        if self._low < self._zero_point:
            negative = sums.clip(-1, 0, sums)
            negative *= self._negative_offset
            scaled += negative
        if self._redone.size:
            scaled.reshape(-1, self._channels)[:, self._redone] = redone
        unsigned = out.reshape(sums.shape).view(np.uint8)
        unsigned[...] = scaled.clip(self._low, self._high, scaled)
        if self._signed_offset:
            unsigned ^= 128


class Layer(Protocol):
    """The arithmetic of an operation with weights and a bias, whatever its geometry.

    The input is converted to `dtype`, padded with `zero` and multiplied by `weights`.
    """

    weights: Array
    dtype: np.dtype[Any]
    result_dtype: np.dtype[Any]
    zero: int

    def sums_for(self, out: Array) -> Array:
        """Where to put the sums of products for this contiguous part of the result."""

    def finish(self, sums: Array, out: Array) -> None:
        """Turn those sums into the result."""


def layer_of(a: Arguments, weights: Array, out: OperandType, repeats: int = 1) -> Layer:
    """`weights` is [taps, channels]. Sums are finished in rows of `repeats` pixels, because
    numpy is slow over a row as short as the channels of one."""
    bias = weight(a, "bias")
    if is_quantized(out):
        return _QuantizedLayer(a, weights, bias, out, repeats)
    return _FloatLayer(weights, bias, a.activation, repeats)


class _FloatLayer:
    dtype = result_dtype = FLOAT32
    zero = 0

    def __init__(self, weights: Array, bias: Array, activation: int, repeats: int) -> None:
        self.weights = weights
        self._bias = (np.tile(bias, repeats) if repeats > 1 else bias) if bias.any() else None
        self._clamp = clamper(activation)

    def sums_for(self, out: Array) -> Array:
        return out

    def finish(self, sums: Array, out: Array) -> None:
        if self._bias is not None:
            rows = out.reshape(-1, self._bias.size)
            rows += self._bias
        self._clamp(out)


class _QuantizedLayer:
    def __init__(
        self, a: Arguments, weights: Array, bias: Array, out: OperandType, repeats: int
    ) -> None:
        weights_type = a.inputs[1].type
        self.zero, self.result_dtype = a.x.zero_point, out.dtype
        weights = weights.astype(np.float32)
        weights -= weights_type.zero_point
        total = weights.sum(0, np.float64)
        magnitude = np.abs(weights).sum(0, np.float64)
        # The input keeps its zero point, whose share of each sum is taken out of the bias.
        bias = bias - self.zero * total
        low, high = limits(a.x)
        reach = ((high - low) * magnitude + np.abs((high + low) * total)) / 2
        multiplier = product_multiplier(a.x, weights_type, out)
        self._requantizer = Requantizer(multiplier, out, a.activation, bias, reach, repeats)
        self.dtype = self._requantizer.dtype
        self.weights = weights.astype(self.dtype, copy=False)

    def sums_for(self, out: Array) -> Array:
        return np.empty(out.shape, self.dtype)

    def finish(self, sums: Array, out: Array) -> None:
        self._requantizer.write(sums, out)
