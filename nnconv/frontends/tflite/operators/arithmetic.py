"""Elementwise arithmetic, comparisons and logic."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from nnconv.frontends.tflite.operands import Complex
from nnconv.frontends.tflite.operators.common import FUSES_A_CLIP, fused
from nnconv.frontends.tflite.registry import Mode, imports, require
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import math
from nnconv.ir.formulas.bits import NARROW_OPERANDS, combine
from nnconv.ir.types import F32, I32
from nnconv.ir.value import Value

Function = Callable[..., Value]
SMALL_POWERS = "an integer's exponent is one known number, at most 64"
KNOWN_SHIFT = "the shift must be known at conversion"

_FUNCTIONS: dict[str, Function] = {
    "ABS": Builder.abs,
    "CEIL": math.ceil,
    "COS": math.cos,
    "EQUAL": Builder.equal,
    "EXP": Builder.exp,
    "FLOOR": Builder.floor,
    "FLOOR_DIV": math.floor_div,
    "FLOOR_MOD": math.floor_mod,
    "GREATER": Builder.greater,
    "GREATER_EQUAL": Builder.greater_equal,
    "LESS": Builder.less,
    "LESS_EQUAL": Builder.less_equal,
    "LOG": Builder.log,
    "LOGICAL_AND": Builder.logical_and,
    "LOGICAL_NOT": Builder.logical_not,
    "LOGICAL_OR": Builder.logical_or,
    "NOT_EQUAL": Builder.not_equal,
    "ROUND": math.round_half_even,
    "RSQRT": Builder.rsqrt,
    "SIGN": math.sign,
    "SIN": Builder.sin,
    "SQRT": Builder.sqrt,
}
for kind, function in _FUNCTIONS.items():
    imports(kind)(function)
imports("ATAN2", limits=[math.ATAN_ERROR])(math.atan2)
imports("NEG", mode=Mode.CODES)(Builder.neg)
imports("MAXIMUM", mode=Mode.COPIES)(Builder.maximum)
imports("MINIMUM", mode=Mode.COPIES)(Builder.minimum)


@imports("ADD", limits=[FUSES_A_CLIP], ignores=["pot_scale_int16"])
def add(b: Builder, x: Value, y: Value, *, fused_activation_function: int = 0) -> Value:
    return fused(b, x + y, fused_activation_function)


@imports("SUB", limits=[FUSES_A_CLIP], ignores=["pot_scale_int16"])
def sub(b: Builder, x: Value, y: Value, *, fused_activation_function: int = 0) -> Value:
    return fused(b, x - y, fused_activation_function)


@imports("MUL", limits=[FUSES_A_CLIP], takes_complex=True)
def mul(b: Builder, x: Any, y: Any, *, fused_activation_function: int = 0) -> Value | Complex:
    if isinstance(x, Complex):
        return Complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)
    return fused(b, x * y, fused_activation_function)


@imports("DIV", limits=[FUSES_A_CLIP])
def div(b: Builder, x: Value, y: Value, *, fused_activation_function: int = 0) -> Value:
    return fused(b, math.divide(b, x, y), fused_activation_function)


@imports("ADD_N")
def add_n(b: Builder, *terms: Value) -> Value:
    return reduce(b.add, terms)


@imports("SQUARE")
def square(b: Builder, x: Value) -> Value:
    return x * x


@imports("SQUARED_DIFFERENCE")
def squared_difference(b: Builder, x: Value, y: Value) -> Value:
    return square(b, x - y)


@imports("POW", limits=[SMALL_POWERS])
def power(b: Builder, x: Value, y: Value) -> Value:
    if x.is_float:
        return x**y
    if x.const is not None and y.const is not None:
        return b.const(x.const**y.const)
    exponent = y.scalar()
    require(exponent in range(65), SMALL_POWERS, "another exponent")
    result = math.integer_power(b, x, int(exponent or 0))
    return result.broadcast_to(np.broadcast_shapes(x.shape, y.shape))


@imports("SELECT", mode=Mode.COPIES)
def select(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    """A condition of rank 1 picks whole rows."""
    if condition.rank == 1 < x.rank:
        condition = condition.reshape(-1, *[1] * (x.rank - 1))
    return b.select(condition, x, y)


imports("SELECT_V2", mode=Mode.COPIES)(Builder.select)


@imports("BUCKETIZE")
def bucketize(b: Builder, x: Value, *, boundaries: tuple[float, ...] = ()) -> Value:
    passed = x.astype(F32)[..., None] >= np.array(boundaries, F32)
    return b.cast(b.sum(passed.astype(F32), -1, keepdims=False), I32, fits=True)


@imports("RIGHT_SHIFT", mode=Mode.CODES, limits=[KNOWN_SHIFT])
def right_shift(b: Builder, x: Value, by: Value) -> Value:
    bits = np.clip(by.known("the shift"), 0, 8 * x.dtype.itemsize - 1)
    # Two steps, since a signed type cannot hold the largest power of two.
    return x // (1 << bits // 2) // (1 << (bits - bits // 2))


@imports("BITWISE_XOR", mode=Mode.CODES, limits=[NARROW_OPERANDS])
def bitwise_xor(b: Builder, x: Value, y: Value) -> Value:
    return combine(b, x, y, np.bitwise_xor)
