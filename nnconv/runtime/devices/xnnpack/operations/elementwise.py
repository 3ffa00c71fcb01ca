"""Arithmetic, activations, comparisons and conversions."""

import numpy as np

from nnconv.runtime.devices.xnnpack.graph import BOOL, FLOAT, INT, Graph, Tensor, Unsupported
from nnconv.runtime.devices.xnnpack.operations.wrappers import (
    Translator,
    direct,
    fused,
    in_float,
    one_encoding,
)
from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.rows import Arguments


def _arithmetic(g: Graph, a: Arguments, y: Tensor, first: Tensor, second: Tensor) -> Tensor:
    if a.op == Op.DIV and y.dtype == INT:
        if second.value is None or not second.value.all():
            raise Unsupported("LiteRT fails on an integer division by 0, where NNAPI gives 0")
        return g.emit("FLOOR_DIV", y, first, second)
    return fused(g, a, a.op.name, y, first, second)


# These are the ratios of scales that XNNPACK's 8-bit kernels take.
def _summable(y: Tensor, *xs: Tensor) -> bool:
    return all(2**-10 <= x.scale / y.scale < 2**8 for x in xs)


def _multipliable(y: Tensor, first: Tensor, second: Tensor) -> bool:
    return first.scale * second.scale / y.scale >= 2**-16


def _comparison(g: Graph, a: Arguments, y: Tensor, *xs: Tensor) -> Tensor:
    numbers = [g.emit("CAST", Tensor(INT, x.shape), x) if x.dtype == BOOL else x for x in xs]
    return g.emit(a.op.name, y, *numbers)


def _rectifier(code: str) -> Translator:
    def translate(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
        g.rectified.add(y)
        return g.emit(code, y, x)

    return translate


def _elu(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    if a.alpha == 1:
        return g.emit("ELU", y, x)
    negative = g.elementwise("ELU", g.elementwise("MINIMUM", x, 0))
    return g.emit("ADD", y, g.elementwise("RELU", x), g.elementwise("MUL", negative, a.alpha))


def _prelu(g: Graph, a: Arguments, y: Tensor, x: Tensor, alpha: Tensor) -> Tensor:
    if x.shape == y.shape and alpha.rank <= x.rank <= 4:
        return g.emit("PRELU", y, x, alpha)
    negative = g.elementwise("MUL", g.elementwise("MINIMUM", x, 0), alpha)
    return g.emit("ADD", y, g.elementwise("RELU", x), negative)


def _cast(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    if x.is_8_bit or y.is_8_bit:
        raise Unsupported("LiteRT does not saturate a cast")
    if a.output.code == OperandCode.TENSOR_FLOAT16:
        # Though float16 is held as float32, a cast to it has to round.
        x = g.emit("CAST", Tensor(np.dtype(np.float16), x.shape), _as_float(g, x))
    return g.emit("CAST", y, x)


def _as_float(g: Graph, x: Tensor) -> Tensor:
    return x if x.dtype == FLOAT else g.emit("CAST", Tensor(FLOAT, x.shape), x)


_COMPARISONS = (Op.EQUAL, Op.NOT_EQUAL, Op.LESS, Op.LESS_EQUAL, Op.GREATER, Op.GREATER_EQUAL)
_NAMESAKES = (
    *(Op.ABS, Op.NEG, Op.FLOOR, Op.EXP, Op.LOG, Op.SIN, Op.SQRT, Op.POW),
    *(Op.LOGICAL_AND, Op.LOGICAL_OR, Op.LOGICAL_NOT, Op.LOGISTIC, Op.TANH),
)

TRANSLATORS: dict[Op, Translator] = {
    **{op: direct(op.name) for op in _NAMESAKES},
    **dict.fromkeys(_COMPARISONS, in_float(_comparison)),
    Op.ADD: in_float(_arithmetic, unless=_summable),
    Op.SUB: in_float(_arithmetic, unless=_summable),
    Op.MUL: in_float(_arithmetic, unless=_multipliable),
    Op.DIV: _arithmetic,
    Op.MAXIMUM: in_float(direct("MAXIMUM"), unless=one_encoding),
    Op.MINIMUM: in_float(direct("MINIMUM"), unless=one_encoding),
    Op.SELECT: in_float(direct("SELECT"), unless=one_encoding),
    Op.RSQRT: in_float(direct("RSQRT")),
    Op.HARD_SWISH: in_float(direct("HARD_SWISH")),
    Op.RELU: _rectifier("RELU"),
    Op.RELU6: _rectifier("RELU6"),
    Op.RELU1: direct("RELU_N1_TO_1"),
    Op.ELU: _elu,
    Op.PRELU: in_float(_prelu),
    Op.QUANTIZE: lambda g, a, y, x: g.quantize(x, like=y),
    Op.DEQUANTIZE: lambda g, a, y, x: g.dequantize(x),
    Op.CAST: _cast,
}
