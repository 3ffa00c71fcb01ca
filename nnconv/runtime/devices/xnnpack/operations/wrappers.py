"""What translators have in common: layouts, activations, and the way round through floats."""

from collections.abc import Callable
from typing import Any

from nnconv.runtime.devices.xnnpack.graph import FLOAT, Graph, Tensor
from nnconv.spec.enums import FuseCode
from nnconv.spec.rows import Arguments
from nnconv.spec.windows import as_nhwc

Result = Tensor | list[Tensor]
Translator = Callable[..., Any]
"""Called with the graph, the arguments, a fresh tensor of the first output's type, and the data
inputs, None if omitted. Returns the tensor that holds the result, or a list of several."""

ACTIVATIONS: dict[int, str] = {
    FuseCode.RELU: "RELU",
    FuseCode.RELU1: "RELU_N1_TO_1",
    FuseCode.RELU6: "RELU6",
}


def direct(code: str) -> Translator:
    """An operator that takes the data inputs as they are."""
    return lambda g, a, y, *xs: g.emit(code, y, *xs)


def in_float(translator: Translator, unless: Callable[..., bool] | None = None) -> Translator:
    """Compute quantized operands on their real values, `unless(y, *xs)` they need no such help."""

    def translate(g: Graph, a: Arguments, y: Tensor, *xs: Tensor) -> Tensor:
        if not any(x.scales for x in xs) or (unless and unless(y, *xs)):
            return translator(g, a, y, *xs)
        real = Tensor(FLOAT, y.shape) if y.is_8_bit else y
        return g.quantize(translator(g, a, real, *map(g.dequantize, xs)), like=y)

    return translate


def one_encoding(y: Tensor, *xs: Tensor) -> bool:
    return all(x.encodes_like(y) for x in xs if x.scales)


def channels_last(translator: Translator) -> Translator:
    """TFLite has no NCHW, so transpose the first input and the output."""

    def translate(g: Graph, a: Arguments, y: Tensor, x: Tensor, *rest: Tensor) -> Tensor:
        if not a.nchw:
            return translator(g, a, y, x, *rest)
        result = translator(
            g, a, y.like(as_nhwc(y.shape, True)), g.transpose(x, (0, 2, 3, 1)), *rest
        )
        return g.transpose(result, (0, 3, 1, 2))

    return translate


def along_last_axis(translator: Translator) -> Translator:
    """For an operator that keeps the shape and works on the last axis only."""

    def translate(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
        order = list(range(x.rank))
        if order[a.axis] == order[-1]:
            return translator(g, a, y, x)
        order[a.axis], order[-1] = order[-1], order[a.axis]
        swapped = g.transpose(x, tuple(order))
        return g.transpose(translator(g, a, y.like(swapped.shape), swapped), tuple(order))

    return translate


def fused(g: Graph, a: Arguments, code: str, y: Tensor, *xs: Tensor, **options: Any) -> Tensor:
    """An operator with the operation's activation, whose codes TFLite shares."""
    if a.activation in (FuseCode.RELU, FuseCode.RELU6):
        g.rectified.add(y)
    return g.emit(code, y, *xs, fusedActivationFunction=a.activation, **options)


def activated(g: Graph, a: Arguments, x: Tensor) -> Tensor:
    """The operation's activation as an operator of its own."""
    return g.emit(ACTIVATIONS[a.activation], x.like(), x) if a.activation else x
