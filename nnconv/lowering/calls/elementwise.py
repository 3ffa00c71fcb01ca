"""Elementwise operations."""

from collections.abc import Iterator
from math import prod
from typing import Any

from nnconv.ir import ops
from nnconv.ir.layers import ACTIVATIONS
from nnconv.ir.types import with_rank
from nnconv.ir.value import Value
from nnconv.lowering.calls.context import Argument, Call, CallContext, Use, calls
from nnconv.lowering.target import BOOL, INT
from nnconv.spec.enums import Op

_PLAIN = {
    ops.abs_: Op.ABS,
    ops.neg: Op.NEG,
    ops.exp: Op.EXP,
    ops.log: Op.LOG,
    ops.sqrt: Op.SQRT,
    ops.rsqrt: Op.RSQRT,
    ops.sin: Op.SIN,
    ops.floor: Op.FLOOR,
    ops.tanh: Op.TANH,
    ops.sigmoid: Op.LOGISTIC,
    ops.hard_swish: Op.HARD_SWISH,
    ops.elu: Op.ELU,
    ops.pow_: Op.POW,
    ops.maximum: Op.MAXIMUM,
    ops.minimum: Op.MINIMUM,
    ops.logical_and: Op.LOGICAL_AND,
    ops.logical_or: Op.LOGICAL_OR,
    ops.logical_not: Op.LOGICAL_NOT,
}
_ARITHMETIC = {
    ops.add: Op.ADD,
    ops.sub: Op.SUB,
    ops.mul: Op.MUL,
    ops.div: Op.DIV,
    ops.floor_div: Op.DIV,
}
COMPARISONS = {
    ops.equal: Op.EQUAL,
    ops.not_equal: Op.NOT_EQUAL,
    ops.less: Op.LESS,
    ops.less_equal: Op.LESS_EQUAL,
    ops.greater: Op.GREATER,
    ops.greater_equal: Op.GREATER_EQUAL,
}


def in_rows(ctx: CallContext, *values: Value) -> list[Use]:
    """The inputs and then the result, as matrices if the data comes so, as from a dense layer.

    Only their last axes may differ, or be broadcast.
    """
    rank = max([x.rank for x in values])
    data = [x for x in values[:-1] if x.const is None and x.rank == rank > 2]
    # Once a sequence has joined the rows of a layer, its later layers need no RESHAPE.
    leaders = data if rank == 3 and ctx.node.op is ops.add else data[:1]
    leader = next((x for x in leaders if not ctx.is_held_as(x, x.shape)), None)
    if leader is not None:
        outer, rows = leader.shape[:-1], prod(leader.shape[:-1])
        shapes = [with_rank(x.shape, rank) for x in values]
        fits = all(shape[:-1] == outer or prod(shape[:-1]) == 1 for shape in shapes)
        is_normalized = leader.unreshaped().made_by(ops.instance_norm) and rank == 3
        if fits and (is_normalized or ctx.is_held_as(leader, (rows, leader.shape[-1]))):
            return [Use(x, (prod(s[:-1]), s[-1])) for x, s in zip(values, shapes, strict=True)]
    return [Use(x) for x in values]


def _call(ctx: CallContext, op: Op, inputs: tuple[Value, ...], *parameters: Argument) -> Call:
    *uses, result = in_rows(ctx, *inputs, ctx.node.output)
    if ctx.node.op in COMPARISONS:
        result = result._replace(code=BOOL)
    return Call(op, [*uses, *parameters], [result])


@calls(*_PLAIN, *COMPARISONS)
def plain(ctx: CallContext, *inputs: Value, **attrs: Any) -> Iterator[Call]:
    op = ctx.node.op
    yield _call(ctx, _PLAIN[op] if op in _PLAIN else COMPARISONS[op], inputs, *attrs.values())


@calls(ops.prelu)
def prelu(ctx: CallContext, x: Value, slope: Value) -> Iterator[Call]:
    data, factor, result = in_rows(ctx, x, slope, ctx.node.output)
    if slope.const is not None and slope.rank <= x.rank and prod(slope.shape[:-1]) == 1:
        factor = Use(slope, (slope.size,))  # the one rank that all drivers take
    yield Call(Op.PRELU, [data, factor], [result])


@calls(*_ARITHMETIC)
def arithmetic(ctx: CallContext, x: Value, y: Value) -> Iterator[Call]:
    if ctx.node.op is not ops.floor_div or ctx.code is INT:
        yield _call(ctx, _ARITHMETIC[ctx.node.op], (x, y), ctx.activation)


@calls(ops.clip)
def clip(ctx: CallContext, x: Value, *, low: float, high: float) -> Iterator[Call]:
    if (low, high) in ACTIVATIONS:
        yield _call(ctx, Op[ACTIVATIONS[low, high]], (x,))


@calls(ops.select)
def select(ctx: CallContext, condition: Value, x: Value, y: Value) -> Iterator[Call]:
    yield Call(Op.SELECT, [Use(condition, code=BOOL), x, y])
