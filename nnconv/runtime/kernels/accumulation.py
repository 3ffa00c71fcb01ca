"""Sums of products on BLAS, and the bias, rescaling and activation that follow them.

8-bit operands are multiplied as floats, of a width in which every partial sum is exact.
"""

from typing import Any, Protocol

import numpy as np

from nnconv.runtime.kernels.fused import clamper
from nnconv.runtime.kernels.quantized import Unary, is_quantized, limits
from nnconv.runtime.kernels.registry import weight
from nnconv.runtime.kernels.requantization import (
    FLOAT32,
    Requantizer,
    few_sums_requantizer,
    product_multiplier,
)
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments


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

    def finisher(self) -> Unary:
        """From the sums of one pixel, a vector that may be overwritten, to its result.

        It makes as few calls of numpy as can be, since at this size they are all the cost.
        """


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

    def finisher(self) -> Unary:
        bias, clamp = self._bias, self._clamp
        return clamp if bias is None else lambda sums: clamp(np.add(sums, bias, sums))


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
        self._rescaling = multiplier, out, a.activation, bias, reach
        self._requantizer = Requantizer(*self._rescaling, repeats)
        self.dtype = self._requantizer.dtype
        self.weights = weights.astype(self.dtype, copy=False)

    def sums_for(self, out: Array) -> Array:
        return np.empty(out.shape, self.dtype)

    def finish(self, sums: Array, out: Array) -> None:
        self._requantizer.write(sums, out)

    def finisher(self) -> Unary:
        return few_sums_requantizer(*self._rescaling) or self._requantizer.result_of
