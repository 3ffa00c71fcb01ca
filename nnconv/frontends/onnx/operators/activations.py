"""Activation functions, softmax among them."""

from collections.abc import Callable
from math import inf, prod
from typing import Any, Literal

from nnconv.frontends.onnx.operators.arithmetic import clip_between, imports_unary
from nnconv.frontends.onnx.registry import Floats, imports, unknown_value
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import indexing, math
from nnconv.ir.types import F32
from nnconv.ir.value import Value

AlongAxis = Callable[[Builder, Value, int], Value]

imports_unary("HardSwish", Builder.hard_swish)
imports_unary("Mish", math.mish)
imports_unary("Sigmoid", Builder.sigmoid)
imports_unary("Softplus", math.softplus)
imports_unary("Tanh", Builder.tanh)


@imports("Relu")
def relu(b: Builder, x: Value) -> Value:
    return clip_between(b, x, 0, inf)


@imports("LeakyRelu")
def leaky_relu(b: Builder, x: Value, *, alpha: float = 0.01) -> Value:
    return b.prelu(x, alpha)


@imports("PRelu", since=1)
def prelu_by_channel(b: Builder, x: Value, slope: Value) -> Value:
    """Before opset 7, a vector of slopes lies along the channels."""
    return prelu(b, x, slope.reshape(-1, *[1] * (x.rank - 2)) if slope.rank == 1 else slope)


@imports("PRelu", since=7)
def prelu(b: Builder, x: Value, slope: Value) -> Value:
    return b.prelu(x, slope) if x.is_float else b.select(x < 0, x * slope, x)


@imports("Elu")
def elu(b: Builder, x: Value, *, alpha: float = 1.0) -> Value:
    return b.elu(x, alpha)


@imports("Selu")
def selu(b: Builder, x: Value, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Value:
    return b.elu(x, alpha) * gamma


@imports("Celu")
def celu(b: Builder, x: Value, *, alpha: float = 1.0) -> Value:
    if alpha < 0:
        return b.relu(x) + b.minimum(math.expm1(b, x / alpha) * alpha, 0)
    return b.elu(x / alpha) * alpha


@imports("HardSigmoid")
def hard_sigmoid(b: Builder, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return b.clip(x * alpha + beta, 0, 1)


@imports("Softsign")
def softsign(b: Builder, x: Value) -> Value:
    return x / (abs(x) + 1)


@imports("ThresholdedRelu")
def thresholded_relu(b: Builder, x: Value, *, alpha: float = 1.0) -> Value:
    return b.select(x > alpha, x, 0)


@imports("Shrink")
def shrink(b: Builder, x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    reals = x.astype(F32)
    above = b.select(reals > lambd, reals - bias, 0)
    return b.select(reals < -lambd, reals + bias, above).astype(x.dtype)


@imports("Swish")
def swish(b: Builder, x: Value, *, alpha: float = 1.0) -> Value:
    return x * b.sigmoid(x * alpha)


@imports("Gelu", limits=math.ERF_ERROR)
def gelu(b: Builder, x: Value, *, approximate: Literal["none", "tanh"] = "none") -> Value:
    return b.gelu(x, approximate == "tanh")


def affine(b: Builder, x: Value, *, alpha: float = 1.0, beta: float = 0.0) -> Value:
    return x * alpha + beta


def scaled_tanh(b: Builder, x: Value, *, alpha: float = 1.0, beta: float = 1.0) -> Value:
    return b.tanh(x * beta) * alpha


def _clip(b: Builder, x: Value, *, low: float = -inf, high: float = inf) -> Value:
    return b.clip(x, low, high)


# What recurrent and fused operators can name, with the parameters that each takes.
_NAMED: dict[str, tuple[Callable[..., Value], tuple[str, ...]]] = {
    "affine": (affine, ("alpha", "beta")),
    "clip": (_clip, ("low", "high")),
    "elu": (elu, ("alpha",)),
    "hardsigmoid": (hard_sigmoid, ("alpha", "beta")),
    "hardswish": (Builder.hard_swish, ()),
    "leakyrelu": (leaky_relu, ("alpha",)),
    "relu": (relu, ()),
    "scaledtanh": (scaled_tanh, ("alpha", "beta")),
    "selu": (selu, ("alpha", "gamma")),
    "sigmoid": (Builder.sigmoid, ()),
    "softplus": (math.softplus, ()),
    "softsign": (softsign, ()),
    "tanh": (Builder.tanh, ()),
    "thresholdedrelu": (thresholded_relu, ("alpha",)),
}


def named_activation(name: str) -> tuple[Callable[..., Value], tuple[str, ...]]:
    if name.lower() not in _NAMED:
        raise unknown_value("the activation", name, list(_NAMED))
    return _NAMED[name.lower()]


def activate(b: Builder, x: Value, name: str, values: Floats = (), **given: Any) -> Value:
    """Apply the activation of this name, if any. Its parameters come in order, or by name."""
    if not name:
        return x
    function, parameters = named_activation(name)
    by_name = {key: given[key] for key in parameters if given.get(key) is not None}
    return function(b, x, **dict(zip(parameters, values, strict=False)), **by_name)


def flattened(b: Builder, function: AlongAxis, x: Value, axis: int) -> Value:
    """Before opset 13, all dimensions from `axis` onward are normalized together."""
    if x.axis(axis) == x.rank - 1:
        return function(b, x, axis)
    rows = x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))
    return function(b, rows, 1).reshape(*x.shape)


def _imports_along_axis(op_type: str, function: AlongAxis) -> None:
    @imports(op_type, since=1)
    def from_axis_onward(b: Builder, x: Value, *, axis: int = 1) -> Value:
        return flattened(b, function, x, axis)

    @imports(op_type, since=13)
    def along_axis(b: Builder, x: Value, *, axis: int = -1) -> Value:
        return function(b, x, axis)


def _hardmax(b: Builder, x: Value, axis: int) -> Value:
    first = b.argmax(x, axis).along(axis, 0)
    return indexing.one_hot(b, first, x.shape[axis], axis).astype(F32)


_imports_along_axis("Softmax", Builder.softmax)
_imports_along_axis("LogSoftmax", Builder.log_softmax)
_imports_along_axis("Hardmax", _hardmax)
