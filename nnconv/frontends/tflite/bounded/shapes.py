"""Operators that work cell by cell, and those that ask for, make or change a shape."""

from typing import Any

from nnconv.frontends.bounded import reshaping, slicing
from nnconv.frontends.bounded.broadcasting import cell_by_cell, common_sizes, elementwise, expand
from nnconv.frontends.bounded.rules import EVERY, Call, handed_over
from nnconv.frontends.bounded.tensor import Bounded
from nnconv.frontends.tflite.bounded.registry import rule
from nnconv.frontends.tflite.operators.common import fused, integer, integers
from nnconv.ir.formulas.boxes import known_offsets
from nnconv.ir.value import Value

_UNARY = """
    ABS BUCKETIZE CAST CEIL COS DEQUANTIZE ELU EXP FAKE_QUANT FLOOR GELU HARD_SWISH LEAKY_RELU LOG
    LOGICAL_NOT LOGISTIC NEG QUANTIZE RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT
    SQUARE TANH ZEROS_LIKE
"""
_BROADCASTING = """
    ADD ADD_N ATAN2 BITWISE_XOR DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL
    LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL POW PRELU RIGHT_SHIFT SELECT_V2
    SQUARED_DIFFERENCE SUB
"""
rule(*_UNARY.split())(cell_by_cell)
rule(*_BROADCASTING.split(), padded=EVERY)(elementwise)
rule("WHERE", "UNIQUE")(handed_over)


@rule("SELECT", padded=EVERY)
def select(call: Call, condition: Bounded, x: Bounded, y: Bounded) -> Bounded:
    """A vector of conditions picks whole rows."""
    if condition.rank == 1:
        condition = reshaping.unsqueeze(condition, range(1, x.rank))
    return elementwise(call, condition, x, y)


@rule("SHAPE")
def shape_of(call: Call, x: Bounded) -> Value:
    return call.bounds.shape_of(x.sizes)


@rule("RANK")
def rank_of(call: Call, x: Bounded) -> Any:
    return call.plain(x.data)


@rule("BROADCAST_ARGS", padded=(), sized_by=[0, 1])
def broadcast_args(call: Call, *shapes: Value) -> Value:
    bounds = call.bounds
    return bounds.shape_of(common_sizes(bounds, [bounds.sizes_in(shape) for shape in shapes]))


@rule("RESHAPE", sized_by=[1])
def reshape(
    call: Call, x: Bounded, shape: Value | None = None, *, new_shape: tuple[int, ...] = ()
) -> Bounded:
    if shape is not None and shape.rank == 1:
        return reshaping.reshape(call.bounds, x, call.bounds.sizes_in(shape))
    return reshaping.reshape(call.bounds, x, () if new_shape == (0,) else new_shape)


@rule("SQUEEZE")
def squeeze(call: Call, x: Bounded, *, squeeze_dims: tuple[int, ...] = ()) -> Bounded:
    return reshaping.squeeze(call.bounds, x, squeeze_dims)


@rule("EXPAND_DIMS")
def expand_dims(call: Call, x: Bounded, axis: Value) -> Bounded:
    return reshaping.unsqueeze(x, [integer(axis, "the axes")])


@rule("TRANSPOSE")
def transpose(call: Call, x: Bounded, axes: Value) -> Bounded:
    return reshaping.transpose(x, integers(axes, "the axes"))


@rule("BROADCAST_TO", sized_by=[1])
def broadcast_to(call: Call, x: Bounded, shape: Value) -> Bounded:
    return expand(call.bounds, x, call.bounds.sizes_in(shape))


@rule("FILL", padded=(), sized_by=[0])
def fill(call: Call, shape: Value, value: Value) -> Bounded:
    return broadcast_to(call, Bounded(value.reshape(), ()), shape)


@rule("TILE", sized_by=[1])
def tile(call: Call, x: Bounded, repeats: Value) -> Bounded:
    return reshaping.tile(call.bounds, x, call.bounds.sizes_in(repeats))


@rule("RANGE", padded=(), sized_by=[0, 1, 2])
def range_of(call: Call, start: Value, limit: Value, delta: Value) -> Any:
    if delta.const is not None and known_offsets(start, limit, delta.const.item()) is not None:
        return call.plain()
    return slicing.arange(call.bounds, start, limit, delta)


@rule("CONCATENATION", padded=EVERY)
def concatenation(
    call: Call, *parts: Bounded, axis: int = 0, fused_activation_function: int = 0
) -> Bounded:
    y = slicing.concat(call.bounds, parts, axis)
    return Bounded(fused(call.b, y.data, fused_activation_function), y.sizes)


@rule("PACK", padded=EVERY)
def pack(call: Call, *parts: Bounded, axis: int = 0) -> Bounded:
    return slicing.concat(call.bounds, [reshaping.unsqueeze(x, [axis]) for x in parts], axis)
