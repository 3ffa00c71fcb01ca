"""Operators on bits. NNAPI has none, so they are exact arithmetic on narrow integers."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.onnx.registry import Site, imports
from nnconv.frontends.onnx.tensors import PLAIN_TYPES, type_name
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import BOOL, F32, I32
from nnconv.ir.value import Value

_NARROW = "an operand that is not constant must come from integers of at most 16 bits"


def _width(x: Value) -> int:
    """How many bits hold `x` in two's complement, where float32 can compute on them exactly."""
    if x.const is not None:
        bits = max(int(x.const.max(initial=0)), ~int(x.const.min(initial=0))).bit_length() + 1
    else:
        node = x.made_by(ops.cast)
        is_widened = node and np.can_cast(node.inputs[0].dtype, x.dtype)
        dtype = node.inputs[0].dtype if node and is_widened else x.dtype
        bits = 2 if dtype == BOOL else 8 * dtype.itemsize + (dtype.kind == "u")
    if x.is_float or bits > 17:
        raise Refusal(_NARROW, str(x.dtype))
    return bits


def _common_bits(b: Builder, x: Value, y: Value) -> Value:
    """x & y, as floats."""
    weights = 2.0 ** np.arange(max(_width(x), _width(y)))

    def bits(value: Value) -> Value:
        shifted = b.floor(value.astype(F32)[..., None] * (1 / weights))
        return shifted - b.floor(shifted * 0.5) * 2

    signed = np.append(weights[:-1], -weights[-1])
    return b.sum(bits(x) * bits(y) * signed, -1, keepdims=False)


def _imports_bitwise(op_type: str, fold: Callable[..., Any], singly: int, doubly: int) -> None:
    """A bit counts `singly` times where one operand has it, and `doubly` where both do."""

    @imports(op_type, limits=_NARROW)
    def bitwise(b: Builder, x: Value, y: Value) -> Value:
        if x.const is not None and y.const is not None:
            check_constant_size(np.broadcast_shapes(x.shape, y.shape), x.dtype.itemsize)
            return b.const(fold(x.const, y.const))
        result = _common_bits(b, x, y) * (doubly - 2 * singly)
        if singly:
            result = result + x.astype(F32) + y.astype(F32)
        return b.cast(result, x.dtype, fits=True)


_imports_bitwise("BitwiseAnd", np.bitwise_and, singly=0, doubly=1)
_imports_bitwise("BitwiseOr", np.bitwise_or, singly=1, doubly=1)
_imports_bitwise("BitwiseXor", np.bitwise_xor, singly=1, doubly=0)


@imports("BitwiseNot", limits=_NARROW)
def bitwise_not(b: Builder, x: Value) -> Value:
    if x.const is not None:
        return b.const(~x.const)
    if x.dtype.kind == "u" and x.dtype.itemsize > 2:
        raise Refusal(_NARROW, str(x.dtype))
    _width(x)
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
def bit_cast(b: Builder, x: Value, *, to: int, site: Site) -> Value:
    source = PLAIN_TYPES.get(site.input_type(0)) if x.is_float else x.dtype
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
