"""Operators on bits. NNAPI has none, so they are exact arithmetic on narrow integers."""

from typing import Literal

import numpy as np

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.onnx.registry import NodeContext, imports
from nnconv.frontends.onnx.tensors import PLAIN_TYPES, type_name
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.bits import NARROW_OPERANDS, combine, width
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import F32, I32
from nnconv.ir.value import Value


def _imports_bitwise(op_type: str, function: np.ufunc) -> None:
    @imports(op_type, limits=NARROW_OPERANDS)
    def bitwise(b: Builder, x: Value, y: Value) -> Value:
        return combine(b, x, y, function)


_imports_bitwise("BitwiseAnd", np.bitwise_and)
_imports_bitwise("BitwiseOr", np.bitwise_or)
_imports_bitwise("BitwiseXor", np.bitwise_xor)


@imports("BitwiseNot", limits=NARROW_OPERANDS)
def bitwise_not(b: Builder, x: Value) -> Value:
    if x.const is not None:
        return b.const(~x.const)
    if x.dtype.kind == "u" and x.dtype.itemsize > 2:
        raise Refusal(NARROW_OPERANDS, str(x.dtype))
    width(x)  # which refuses a wide operand
    return b.const(~np.zeros((), x.dtype)) - x


@imports("BitShift", limits="a result that is not constant has at most 16 bits")
def bit_shift(b: Builder, x: Value, y: Value, *, direction: Literal["LEFT", "RIGHT"]) -> Value:
    bits = 8 * x.dtype.itemsize
    if x.const is not None and y.const is not None:
        check_constant_size(np.broadcast_shapes(x.shape, y.shape), x.dtype.itemsize)
        return b.const(x.const << y.const if direction == "LEFT" else x.const >> y.const)
    if bits > 16:
        raise Refusal("a result that is not constant has at most 16 bits", str(x.dtype))
    amounts = y.astype(F32)
    amounts = b.cast(b.select(amounts < 0, bits, b.minimum(amounts, bits)), I32, fits=True)
    factors = 2.0 ** (np.arange(bits + 1) * (1 if direction == "LEFT" else -1))
    shifted = b.floor(x.astype(F32) * b.gather(b.const(factors), amounts))
    if direction == "LEFT":
        turns = shifted * 2.0**-bits
        shifted = shifted - b.floor(turns + 0.5 if x.dtype.kind == "i" else turns) * 2.0**bits
    return b.cast(shifted, x.dtype, fits=True)


_BIT_CAST = "a tensor that is not constant is cast only between integers of at most 16 bits"


@imports("BitCast", limits=_BIT_CAST)
def bit_cast(b: Builder, x: Value, *, to: int, ctx: NodeContext) -> Value:
    source = PLAIN_TYPES.get(ctx.input_type(0)) if x.is_float else x.dtype
    target = PLAIN_TYPES.get(to)
    if source is not None and target is not None:
        if source.itemsize != target.itemsize:
            raise ModelError(f"{source} and {target} differ in size")
        if source == target:
            return x
        if x.const is not None and np.can_cast(source, x.dtype):
            return b.const(x.const.astype(source).view(target))
        if source.kind in "iub" and target.kind in "iu" and source.itemsize <= 2:
            return x.astype(target)
    raise Refusal(_BIT_CAST, f"{source} to {type_name(to).lower()}")
