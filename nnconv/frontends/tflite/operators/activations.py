"""Activations and normalizations."""

from collections.abc import Callable

from nnconv.frontends.tflite.operators.common import fused
from nnconv.frontends.tflite.registry import imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import math
from nnconv.ir.formulas.recurrent import Clip
from nnconv.ir.value import Value

_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "ELU": Builder.elu,
    "HARD_SWISH": Builder.hard_swish,
    "LOGISTIC": Builder.sigmoid,
    "LOG_SOFTMAX": Builder.log_softmax,
    "PRELU": Builder.prelu,
    "RELU": Clip(0),
    "RELU6": Clip(0, 6),
    "RELU_0_TO_1": Clip(0, 1),
    "RELU_N1_TO_1": Clip(-1, 1),
    "TANH": Builder.tanh,
}
for kind, function in _FUNCTIONS.items():
    imports(kind)(function)


@imports("LEAKY_RELU")
def leaky_relu(b: Builder, x: Value, *, alpha: float = 0.0) -> Value:
    return b.prelu(x, alpha)


@imports("GELU", limits=[math.ERF_ERROR])
def gelu(b: Builder, x: Value, *, approximate: bool = False) -> Value:
    return b.gelu(x, approximate)


@imports("SOFTMAX")
def softmax(b: Builder, x: Value, *, beta: float = 0.0) -> Value:
    return b.softmax(x * beta)


@imports("L2_NORMALIZATION")
def l2_normalization(b: Builder, x: Value, *, fused_activation_function: int = 0) -> Value:
    return fused(b, b.l2_normalize(x), fused_activation_function)


@imports("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(
    b: Builder, x: Value, *, radius: int, bias: float, alpha: float, beta: float
) -> Value:
    return b.local_response_norm(x, radius, bias, alpha, beta)
