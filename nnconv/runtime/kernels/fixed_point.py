"""The fixed-point arithmetic of gemmlowp, on which Android's quantized kernels are built.

Raw values are held in int64 arrays. `bits` is the width being imitated, 16 or 32, and
`integer_bits` says where the point is.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nnconv.spec.graph import Array

Raw = Array | int

# exp(-2**power), with 31 fractional bits.
_EXP_OF_MINUS_POWER = {
    -2: 1672461947,
    -1: 1302514674,
    0: 790015084,
    1: 290630308,
    2: 39332535,
    3: 720401,
    4: 242,
}


class Multiplier(NamedTuple):
    """The real number `mantissa * 2**(exponent - 31)`, or one for each channel."""

    mantissa: Array
    exponent: Array

    @classmethod
    def of(cls, real: ArrayLike) -> "Multiplier":
        fraction, exponent = np.frexp(np.asarray(real, np.float64))
        mantissa = np.floor(fraction * 2**31 + 0.5).astype(np.int64)
        carry = mantissa >> 31
        exponent = exponent + carry
        representable = exponent >= -31
        return cls((mantissa >> carry) * representable, exponent * representable)

    def times(self, x: Array) -> Array:
        """Rounds twice, as Android does: halves up in the product, away from zero in the shift."""
        shifted = (x << np.maximum(self.exponent, 0)).astype(np.int32).astype(np.int64)
        return shift_right(product(shifted, self.mantissa), np.maximum(-self.exponent, 0))


def saturate(x: Raw, bits: int) -> Array:
    return np.minimum(np.maximum(x, -(1 << bits - 1)), (1 << bits - 1) - 1)


def product(x: Raw, y: Raw, bits: int = 32) -> Array:
    """The high half of twice the product, rounded. Integer bits add up."""
    rounded: Raw = x * y + (1 << bits - 2)
    return np.minimum(np.right_shift(rounded, bits - 1), (1 << bits - 1) - 1)


def shift_right(x: Array, shift: Raw) -> Array:
    """Divide by a power of two, rounding halves away from zero."""
    return np.sign(x) * ((np.abs(x) + ((1 << shift) >> 1)) >> shift)


def shift_left(x: Array, shift: int, bits: int = 32) -> Array:
    return saturate(x << shift, bits)


def divide_toward_zero(x: Array, divisor: Raw) -> Array:
    return np.sign(x) * (np.abs(x) // divisor)


def bit_length(x: Array) -> Array:
    return np.frexp(x)[1].astype(np.int64)


def _constant(raw32: int, bits: int) -> Array:
    return shift_right(np.asarray(raw32, np.int64), 32 - bits)


def _exp_near_zero(x: Array, bits: int) -> Array:
    """exp on [-1/4, 0), by a Taylor series about -1/8."""
    at_centre, third = _constant(1895147668, bits), _constant(715827883, bits)
    x = x + (1 << bits - 4)
    square = product(x, x, bits)
    cube, fourth = product(square, x, bits), product(square, square, bits)
    tail = shift_right(product(shift_right(fourth, 2) + cube, third, bits) + square, 1)
    return saturate(at_centre + product(at_centre, x + tail, bits), bits)


def exp_of_negative(x: Array, integer_bits: int, bits: int = 32) -> Array:
    """exp of values at most 0, with no integer bits."""
    fraction_bits = bits - 1 - integer_bits
    quarter = 1 << fraction_bits - 2
    near_zero = (x & quarter - 1) - quarter
    result = _exp_near_zero(shift_left(near_zero, integer_bits, bits), bits)
    quarters = near_zero - x
    for power, factor in _EXP_OF_MINUS_POWER.items():
        if power < integer_bits:
            scaled = product(result, _constant(factor, bits), bits)
            result = np.where(quarters & 1 << fraction_bits + power, scaled, result)
    result = np.where(x < -32 << fraction_bits, 0, result)
    return np.where(x == 0, (1 << bits - 1) - 1, result)


def _two_over_one_plus(x: Array, bits: int) -> Array:
    """For x in [0, 1), by Newton's method; the result has two integer bits."""
    half_sum = (x + (1 << bits - 1)) >> 1
    estimate = _constant(1515870810, bits) + product(half_sum, _constant(-1010580540, bits), bits)
    for _ in range(3):
        error = (1 << bits - 3) - product(half_sum, estimate, bits)
        estimate = estimate + shift_left(product(estimate, error, bits), 2, bits)
    return estimate


def one_over_one_plus(x: Array, bits: int = 32) -> Array:
    return shift_left(_two_over_one_plus(x, bits), 1, bits)


def logistic(x: Array, integer_bits: int, bits: int = 32) -> Array:
    upper = one_over_one_plus(exp_of_negative(-np.abs(x), integer_bits, bits), bits)
    return np.select([x > 0, x < 0], [upper, (1 << bits - 1) - 1 - upper], 1 << bits - 2)


def tanh(x: Array, integer_bits: int, bits: int = 32) -> Array:
    decay = exp_of_negative(-np.abs(x), integer_bits + 1, bits)
    return np.sign(x) * shift_left(_two_over_one_plus(decay, bits) - (1 << bits - 3), 2, bits)


def inverse_sqrt(n: Array) -> Multiplier:
    """1 / sqrt(n) for whole numbers, by Newton's method. Zero counts as one."""
    # Scale by a power of four into [2**27, 2**29).
    pairs = (29 - bit_length(np.maximum(n, 2))) >> 1
    scaled = (n << 2 * np.maximum(pairs, 0)) >> 2 * np.maximum(-pairs, 0)
    half = shift_right(scaled >> 1, 1)
    root = np.full_like(n, 1 << 28)
    for _ in range(5):
        cube = shift_left(product(product(root, root), root), 6)
        root = shift_left(product(3 << 27, root) - product(half, cube), 3)
    mantissa = product(root, 1518500250) << np.maximum(pairs - 11, 0)
    exponent = np.minimum(pairs - 11, 0)
    return Multiplier(np.where(n <= 1, 2**31 - 1, mantissa), np.where(n <= 1, 0, exponent))
