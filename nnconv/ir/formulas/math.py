"""Elementwise functions that NNAPI lacks, from those that it has."""

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import product
from math import inf, log, pi
from typing import Any

import numpy as np

from nnconv.ir.builder import Builder
from nnconv.ir.infinities import CLAMPED_INFINITY as CLAMPED_INFINITY
from nnconv.ir.infinities import traced
from nnconv.ir.types import F32, I32
from nnconv.ir.value import Like, Value

Formula = Callable[..., Value]

# A minimax fit, lowest power first: atan(x) = x Q(x²) on [0, 1].
_ATAN = (0.999996111, -0.333173671, 0.198078068, -0.132333077, 0.079623028, -0.033603649, 0.0068116)
ERF_ERROR = "erf is approximated, to within 4e-6"
ATAN_ERROR = "inverse trigonometric functions are approximated, to within 1e-6"
_TINY, _LARGEST = float(np.finfo(F32).tiny), float(np.finfo(F32).max)


def _folds_as(function: Callable[..., Any]) -> Callable[[Formula], Formula]:
    """Constants take numpy's own function, which needs no approximation."""

    def decorate(formula: Formula) -> Formula:
        @wraps(formula)
        def fold_or_build(b: Builder, *operands: Like) -> Value:
            values = b.alike(*operands)
            if any(x.const is None for x in values):
                return formula(b, *values)
            with np.errstate(all="ignore"):
                return b.const(function(*[x.const for x in values]), values[0].dtype)

        return fold_or_build

    return decorate


def _odd_polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    square = x * x
    total = square * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * square + coefficient
    return total * x


@_folds_as(np.cos)
def cos(b: Builder, x: Value) -> Value:
    # Adding pi / 2 instead would round a large angle.
    half = b.sin(x * 0.5)
    return half * half * -2 + 1


@_folds_as(np.tan)
def tan(b: Builder, x: Value) -> Value:
    return b.sin(x) / cos(b, x)


def _first_quadrant_angle(b: Builder, y: Value, x: Like) -> Value:
    b.notice("approximation", ATAN_ERROR)
    ratio = b.minimum(y, x) / b.maximum(b.maximum(x, _TINY), y)
    angle = _odd_polynomial(ratio, _ATAN)
    return b.select(y > x, pi / 2 - angle, angle)


@_folds_as(np.arctan2)
def atan2(b: Builder, y: Value, x: Value) -> Value:
    angle = _first_quadrant_angle(b, abs(y), abs(x))
    angle = b.select(x < 0, pi - angle, angle)
    return b.select(y < 0, -angle, angle)


@_folds_as(np.arctan)
def atan(b: Builder, x: Value) -> Value:
    angle = _first_quadrant_angle(b, abs(x), b.const(1, F32))
    return b.select(x < 0, -angle, angle)


@_folds_as(np.arcsin)
def asin(b: Builder, x: Value) -> Value:
    return atan(b, x / b.sqrt((1 - x) * (1 + x)))


@_folds_as(np.arccos)
def acos(b: Builder, x: Value) -> Value:
    return _first_quadrant_angle(b, b.sqrt(1 - x), b.sqrt(1 + x)) * 2


@_folds_as(np.expm1)
def expm1(b: Builder, x: Value) -> Value:
    return b.tanh(x * 0.5) * (b.exp(x) + 1)


@_folds_as(np.log1p)
def log1p(b: Builder, x: Value) -> Value:
    # The second term gives back what rounding 1 + x has lost.
    rounded = x + 1
    return b.log(rounded) + (x - (rounded - 1)) / b.maximum(rounded, 1)


@_folds_as(np.cosh)
def cosh(b: Builder, x: Value) -> Value:
    return (b.exp(x) + b.exp(-x)) * 0.5


@_folds_as(np.sinh)
def sinh(b: Builder, x: Value) -> Value:
    return b.tanh(x) * cosh(b, x)


@_folds_as(np.arcsinh)
def asinh(b: Builder, x: Value) -> Value:
    # Beyond 1e4 the root equals |x|, and the square could overflow.
    size = abs(x)
    capped = b.minimum(size, 1e4)
    result = log1p(b, size + size * (capped / (1 + b.sqrt(capped * capped + 1))))
    return b.select(x < 0, -result, result)


@_folds_as(np.arccosh)
def acosh(b: Builder, x: Value) -> Value:
    return b.log(b.sqrt(x + 1) + b.sqrt(x - 1)) * 2 - log(2)


@_folds_as(np.arctanh)
def atanh(b: Builder, x: Value) -> Value:
    return (log1p(b, x) - log1p(b, -x)) * 0.5


def softplus(b: Builder, x: Value) -> Value:
    return b.relu(x) + log1p(b, b.exp(-abs(x)))


def mish(b: Builder, x: Value) -> Value:
    # tanh(softplus(x)) is (1 - s²) / (1 + s²) with s = 1 - sigmoid(x).
    gate = b.sigmoid(x)
    top = gate * (2 - gate)
    return x * (top / (2 - top))


def is_infinite(b: Builder, x: Value, size: Value) -> Value:
    """`size` is `x`, `-x` or `abs(x)`, by which infinities count."""
    if x.node is None:
        return size > _LARGEST
    b.notice("approximation", CLAMPED_INFINITY)
    overflows = size >= _LARGEST
    return traced(b, size, inf, _never) | overflows


def _never(x: Value, endless: float) -> Value:
    return x.builder.const(False)


def ceil(b: Builder, x: Value) -> Value:
    return -b.floor(-x) if x.is_float else x


@_folds_as(np.sign)
def sign(b: Builder, x: Value) -> Value:
    if not x.is_float:
        return b.clip(x, -1, 1)
    return (x > 0).astype(F32) - (x < 0).astype(F32)


@_folds_as(np.rint)
def round_half_even(b: Builder, x: Value) -> Value:
    even = b.floor(x * 0.5) * 2
    return even + ((x > even + 0.5).astype(F32) + (x >= even + 1.5).astype(F32))


def divide(b: Builder, x: Value, y: Like) -> Value:
    """As in C: a quotient of integers is rounded toward zero."""
    x, y = b.alike(x, y)
    if x.is_float:
        return x / y
    quotient = x // y
    if x.dtype.kind == "u":
        return quotient
    rounded_down = (quotient < 0) & b.not_equal(quotient * y, x)
    return quotient + rounded_down.astype(x.dtype)


def mean(b: Builder, x: Value, axes: Sequence[int], keepdims: bool = True) -> Value:
    """A mean of integers is rounded toward zero."""
    if x.is_float:
        return b.mean(x, axes, keepdims)
    total = b.sum(x if x.dtype.itemsize >= 4 else x.astype(I32), axes, keepdims)
    return divide(b, total, x.size // total.size).astype(x.dtype)


@_folds_as(np.fmod)
def truncated_mod(b: Builder, x: Value, y: Value) -> Value:
    """C's remainder, which has the sign of `x`."""
    if not x.is_float:
        return x - divide(b, x, y) * y
    rest, period = abs(x), b.minimum(abs(y), 1e34)
    # A second round takes out the rounding of the first quotient, which serves up to 2^46.
    for _ in range(2):
        rest = minus_product(rest, b.floor(rest / period), period)
    rest = b.select(rest < 0, rest + period, rest)
    return b.select(x < 0, -rest, rest)


def minus_product(x: Value, first: Value, second: Value) -> Value:
    """`x - first * second` without rounding the product: halves of 12 bits multiply exactly."""
    for one, other in product(_halves(first), _halves(second)):
        x = x - one * other
    return x


def _halves(x: Value) -> tuple[Value, Value]:
    """Veltkamp's split of a float into its upper and lower bits."""
    scaled = x * 4097
    high = scaled - (scaled - x)
    return high, x - high


@_folds_as(np.floor_divide)
def floor_div(b: Builder, x: Value, y: Value) -> Value:
    """Python's quotient, by which 1 // 0.1 is 9, though 1 / 0.1 rounds up to 10."""
    quotient = x // y
    if not x.is_float or (y.const is not None and (y.const == np.floor(y.const)).all()):
        return quotient
    return quotient - (minus_product(x, quotient, y) * sign(b, y) < 0).astype(F32)


@_folds_as(np.mod)
def floor_mod(b: Builder, x: Value, y: Value) -> Value:
    """Python's remainder, which has the sign of `y`."""
    if not x.is_float:
        return x - x // y * y
    rest = truncated_mod(b, x, y)
    return b.select(rest * sign(b, y) < 0, rest + y, rest)


def integer_power(b: Builder, x: Value, exponent: int) -> Value:
    """By squaring, which is exact on integers. `exponent` is not negative."""
    if exponent < 2:
        return x if exponent else b.full(x.shape, 1, x.dtype)
    root = integer_power(b, x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def log_sum_exp(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    """The axes are kept, with size 1."""
    largest = b.max(x, axes)
    # An infinite shift would cancel into NaN.
    shift = b.maximum(b.minimum(largest, 1e38), -1e38)
    return b.maximum(b.log(b.sum(b.exp(b.minimum(x - shift, 0)), axes)) + shift, largest)
