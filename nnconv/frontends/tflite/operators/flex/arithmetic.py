"""Elementwise functions, products and scans that TFLite has no builtin for."""

from collections.abc import Callable

from nnconv.frontends.tflite.operators.common import integer, must_be_known
from nnconv.frontends.tflite.operators.flex.registry import flex
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import math, scans
from nnconv.ir.formulas.einsum import einsum
from nnconv.ir.value import Value

_AXIS = "the axis"
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805

_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "Acosh": math.acosh,
    "Asinh": math.asinh,
    "Atanh": math.atanh,
    "ClipByValue": lambda b, x, low, high: b.maximum(b.minimum(x, high), low),
    "Cosh": math.cosh,
    "DivNoNan": lambda b, x, y: b.select(y == 0, 0, x / y),
    "Expm1": math.expm1,
    "FloorDiv": lambda b, x, y: x // y,
    "IsNan": lambda b, x: b.not_equal(x, x),
    "Log1p": math.log1p,
    "Mod": math.truncated_mod,
    "MulNoNan": lambda b, x, y: b.select(y == 0, 0, x * y),
    "Reciprocal": lambda b, x: 1 / x,
    "Selu": lambda b, x: b.elu(x, _SELU_ALPHA) * _SELU_SCALE,
    "Sinh": math.sinh,
    "Softmax": lambda b, x: b.softmax(x),
    "Softplus": math.softplus,
    "Softsign": lambda b, x: x / (abs(x) + 1),
    "Tan": math.tan,
    "Xdivy": lambda b, x, y: b.select(x == 0, 0, x / y),
    "Xlog1py": lambda b, x, y: b.select(x == 0, 0, x * math.log1p(b, y)),
    "Xlogy": lambda b, x, y: b.select(x == 0, 0, x * b.log(y)),
}
for name, function in _FUNCTIONS.items():
    flex(name)(function)
for name, function in {"Acos": math.acos, "Asin": math.asin, "Atan": math.atan}.items():
    flex(name, limits=[math.ATAN_ERROR])(function)
flex("Erf", limits=[math.ERF_ERROR])(Builder.erf)
flex("Erfc", limits=[math.ERF_ERROR])(lambda b, x: 1 - b.erf(x))
flex("IsInf", limits=[math.CLAMPED_INFINITY])(lambda b, x: math.is_infinite(b, x, abs(x)))
flex("IsFinite", limits=[math.CLAMPED_INFINITY])(
    lambda b, x: ~math.is_infinite(b, x, abs(x)) & b.equal(x, x)
)
flex("Einsum", ignores=["N"])(einsum)


@flex("LeakyRelu")
def leaky_relu(b: Builder, x: Value, *, alpha: float = 0.2) -> Value:
    return b.prelu(x, alpha)


@flex("MatMul")
def matmul(
    b: Builder, x: Value, y: Value, *, transpose_a: bool = False, transpose_b: bool = False
) -> Value:
    return b.matmul(x.mT if transpose_a else x, y.mT if transpose_b else y)


@flex("Cumprod", limits=[must_be_known(_AXIS)])
def cumprod(
    b: Builder, x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False
) -> Value:
    return scans.scan(b, x, integer(axis, _AXIS), b.mul, 1, exclusive, reverse)
