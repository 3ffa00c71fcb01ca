"""And, or and xor of integers. NNAPI has none, so they are exact arithmetic on narrow ones."""

import numpy as np

from nnconv.errors import Refusal
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import BOOL, F32
from nnconv.ir.value import Value

NARROW_OPERANDS = "an operand that is not constant must come from integers of at most 16 bits"


def width(x: Value) -> int:
    """How many bits hold `x` in two's complement, where float32 can compute on them exactly."""
    if x.const is not None:
        bits = max(int(x.const.max(initial=0)), ~int(x.const.min(initial=0))).bit_length() + 1
    else:
        node = x.made_by(ops.cast)
        is_widened = node and np.can_cast(node.inputs[0].dtype, x.dtype)
        dtype = node.inputs[0].dtype if node and is_widened else x.dtype
        bits = 2 if dtype == BOOL else 8 * dtype.itemsize + (dtype.kind == "u")
    if x.is_float or bits > 17:
        raise Refusal(NARROW_OPERANDS, str(x.dtype))
    return bits


def _common_bits(b: Builder, x: Value, y: Value) -> Value:
    """x & y, as floats."""
    weights = 2.0 ** np.arange(max(width(x), width(y)))

    def bits(value: Value) -> Value:
        shifted = b.floor(value.astype(F32)[..., None] * (1 / weights))
        return shifted - b.floor(shifted * 0.5) * 2

    signed = np.append(weights[:-1], -weights[-1])
    return b.sum(bits(x) * bits(y) * signed, -1, keepdims=False)


def combine(b: Builder, x: Value, y: Value, function: np.ufunc) -> Value:
    """`function` is numpy's `bitwise_and`, `bitwise_or` or `bitwise_xor`."""
    if x.const is not None and y.const is not None:
        check_constant_size(np.broadcast_shapes(x.shape, y.shape), x.dtype.itemsize)
        return b.const(function(x.const, y.const))
    result = common = _common_bits(b, x, y)
    if function is not np.bitwise_and:  # a sum counts each common bit twice
        surplus = common if function is np.bitwise_or else common * 2
        result = x.astype(F32) + y.astype(F32) - surplus
    return b.cast(result, x.dtype, fits=True)
