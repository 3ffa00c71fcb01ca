"""Elementwise arithmetic, comparisons and logic."""

from collections.abc import Callable
from functools import reduce
from math import inf

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.onnx.operators.codes import on_codes
from nnconv.frontends.onnx.registry import Flag, NodeContext, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import math
from nnconv.ir.types import F32
from nnconv.ir.value import Value

Unary = Callable[[Builder, Value], Value]
Binary = Callable[[Builder, Value, Value], Value]


def imports_unary(op_type: str, formula: Unary, limits: str = "") -> None:
    @imports(op_type, limits=limits)
    def unary(b: Builder, x: Value) -> Value:
        return formula(b, x)


def _aligned(x: Value, y: Value, axis: int | None) -> Value:
    """Before opset 7, `y` is aligned with `x` from `axis` onward."""
    trailing = 0 if axis is None else x.rank - x.axis(axis) - y.rank
    return y.reshape(*y.shape, *[1] * trailing)


def _imports_binary(op_type: str, formula: Binary) -> None:
    @imports(op_type, since=1)
    def aligned(
        b: Builder, x: Value, y: Value, *, broadcast: Flag = 0, axis: int | None = None
    ) -> Value:
        return formula(b, x, _aligned(x, y, axis))

    @imports(op_type, since=7)
    def binary(b: Builder, x: Value, y: Value) -> Value:
        return formula(b, x, y)


@imports("Pow", since=1)
def power_aligned(
    b: Builder, x: Value, y: Value, *, broadcast: Flag = 0, axis: int | None = None
) -> Value:
    return x ** _aligned(x, y, axis)


@imports("Pow", since=7, limits="integers with a computed exponent give at most 2^24")
def power(b: Builder, x: Value, y: Value, *, ctx: NodeContext) -> Value:
    if x.is_float:
        return x ** y.astype(F32)
    exponent = y.scalar()
    if exponent is not None and exponent in range(64):
        shape = np.broadcast_shapes(x.shape, y.shape)
        return math.integer_power(b, x, int(exponent)).broadcast_to(shape)
    if x.const is not None and y.const is not None:
        with np.errstate(all="ignore"):
            return b.const(np.float_power(x.const, y.const).astype(x.dtype))
    # A power that should be whole may come out a little below it.
    reals, exponents = b.cast(x, F32, fits=True) ** y.astype(F32), y.astype(F32)
    ctx.bounds.require_exact(reals)
    is_whole = b.equal(b.floor(exponents), exponents)
    return b.select(is_whole, math.round_half_even(b, reals), reals).astype(x.dtype)


_UNARY: dict[str, Unary] = {
    "Abs": Builder.abs,
    "Acosh": math.acosh,
    "Asinh": math.asinh,
    "Atanh": math.atanh,
    "Ceil": math.ceil,
    "Cos": math.cos,
    "Cosh": math.cosh,
    "Exp": Builder.exp,
    "Expm1": math.expm1,
    "Floor": lambda b, x: b.floor(x) if x.is_float else x,
    "IsNaN": lambda b, x: b.not_equal(x, x),
    "Log": Builder.log,
    "Log1p": math.log1p,
    "Neg": Builder.neg,
    "Not": Builder.logical_not,
    "Reciprocal": lambda b, x: 1 / x,
    "Round": math.round_half_even,
    "Sign": math.sign,
    "Sin": Builder.sin,
    "Sinh": math.sinh,
    "Sqrt": Builder.sqrt,
    "Tan": math.tan,
}
_BINARY: dict[str, Binary] = {
    "Add": Builder.add,
    "And": Builder.logical_and,
    "Div": math.divide,
    "Equal": Builder.equal,
    "Greater": Builder.greater,
    "GreaterOrEqual": Builder.greater_equal,
    "Less": Builder.less,
    "LessOrEqual": Builder.less_equal,
    "Mul": Builder.mul,
    "Or": Builder.logical_or,
    "Sub": Builder.sub,
    "Xor": Builder.not_equal,
}
for _op_type, _unary in _UNARY.items():
    imports_unary(_op_type, _unary)
for _op_type, _binary in _BINARY.items():
    _imports_binary(_op_type, _binary)
imports_unary("Acos", math.acos, math.ATAN_ERROR)
imports_unary("Asin", math.asin, math.ATAN_ERROR)
imports_unary("Atan", math.atan, math.ATAN_ERROR)
imports_unary("Erf", Builder.erf, math.ERF_ERROR)


@imports("Mod", limits="the quotient of floats is below 2^46")
def mod(b: Builder, x: Value, y: Value, *, fmod: Flag = 0) -> Value:
    return math.truncated_mod(b, x, y) if fmod else math.floor_mod(b, x, y)


@imports("Sum")
def sum_(b: Builder, *terms: Value) -> Value:
    return reduce(b.add, terms)


@imports("Mean")
def mean(b: Builder, *terms: Value) -> Value:
    return reduce(b.add, terms) * (1 / len(terms))


@imports("Max")
def max_(b: Builder, *items: Value) -> Value:
    return reduce(b.maximum, items)


@imports("Min")
def min_(b: Builder, *items: Value) -> Value:
    return reduce(b.minimum, items)


@imports("Where")
def where(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    return b.select(condition, x, y)


@imports("Clip", since=1)
def clip_by_attributes(b: Builder, x: Value, *, min: float = -inf, max: float = inf) -> Value:
    return b.clip(x, min, max)


@imports("Clip", since=11)
def clip(b: Builder, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    if any(bound is not None and bound.size != 1 for bound in (low, high)):
        raise ModelError("each bound must be one number")
    bottom = -inf if low is None else low.scalar()
    top = inf if high is None else high.scalar()
    if bottom is not None and top is not None:
        return clip_between(b, x, bottom, top)
    x = x if low is None else b.maximum(x, low.reshape())
    return x if high is None else b.minimum(x, high.reshape())


def clip_between(b: Builder, x: Value, low: float, high: float) -> Value:
    if (found := on_codes(x)) is None:
        return b.clip(x, low, high)
    reals, quant = found
    bounds = [(bound - quant.zero_point) * quant.scale for bound in (low, high)]
    return b.quantize(b.clip(reals, *bounds), quant)


@imports("IsInf", limits=math.CLAMPED_INFINITY)
def is_inf(b: Builder, x: Value, *, detect_negative: Flag = 1, detect_positive: Flag = 1) -> Value:
    if not detect_negative and not detect_positive:
        return b.full(x.shape, False, bool)
    size = abs(x) if detect_negative and detect_positive else -x if detect_negative else x
    return math.is_infinite(b, x, size)
