"""Give the calls that a rule offers their real operands, and find the first that is taken."""

from collections.abc import Sequence
from typing import NamedTuple

from nnconv.ir.value import Value
from nnconv.lowering.calls import RULES
from nnconv.lowering.calls.context import Argument, Bias, Call, CallContext, Use
from nnconv.lowering.constants import parameter, quantized_bias, quantized_type
from nnconv.lowering.target import HALF, SIGNED, UNSIGNED
from nnconv.spec.checks import Violation, output_quantization
from nnconv.spec.enums import FeatureLevel, Op
from nnconv.spec.graph import Operand, OperandType

_EIGHT_BIT = (UNSIGNED, SIGNED)
# A grid that NNAPI imposes may be this much coarser than the one that the source asks for.
COARSEST_IMPOSED = 2.0


class BoundCall(NamedTuple):
    """`values` has what each input stands for, if it is a tensor of the graph.

    A constant among those is not yet in its operand's type, which only writing it is worth.
    """

    op: Op
    inputs: list[Operand]
    values: list[Value | None]
    outputs: Sequence[Use]
    types: list[OperandType]
    level: FeatureLevel


class NoCall(Violation):
    """The node's rule offers nothing for it."""


def first_taken(ctx: CallContext) -> BoundCall:
    """Raises the objection to the best call, if none is taken."""
    node, objection, with_feeding = ctx.node, None, None
    rule = RULES.get(node.op)
    for call in rule(ctx, *node.inputs, **node.attrs) if rule else ():
        try:
            bound = _bound(ctx, call)
        except Violation as violation:
            objection = objection or violation
            continue
        if not ctx.target.to_feed(bound.op, bound.inputs):
            return bound
        with_feeding = with_feeding or bound
    if with_feeding:
        return with_feeding
    raise objection or NoCall(f"NNAPI has no operation for this {node.op.name}")


def _bound(ctx: CallContext, call: Call) -> BoundCall:
    inputs: list[Operand] = []
    values: list[Value | None] = []
    for argument in call.inputs:
        value, operand = _operand(ctx, argument, inputs)
        values.append(value)
        inputs.append(operand)
    outputs = call.outputs or [Use(y) for y in ctx.node.outputs]
    data = next(o.type for o in inputs if o.type.code is ctx.code)
    types = [_output_type(ctx, call.op, use, data) for use in outputs]
    level = ctx.target.check(call.op, inputs, types)
    return BoundCall(call.op, inputs, values, outputs, types, level)


def _operand(
    ctx: CallContext, argument: Argument, before: list[Operand]
) -> tuple[Value | None, Operand]:
    if isinstance(argument, Value):
        argument = Use(argument)
    elif isinstance(argument, Bias):
        if ctx.code in _EIGHT_BIT:
            return None, quantized_bias(argument.value, before[0].type, before[1].type)
        argument = Use(argument.value)
    elif isinstance(argument, Operand):
        return None, argument
    elif not isinstance(argument, Use):
        return None, parameter(argument, ctx.code is HALF and isinstance(argument, float))
    value, shape, code = argument.value, argument.operand_shape, argument.code or ctx.code
    assert value is not None
    if code not in _EIGHT_BIT:
        type = OperandType(code, shape)
    elif value.const is None and value.quant:
        type = ctx.target.quantized_type(value.quant, shape)
    else:
        type = quantized_type(value, shape, ctx.target)
    return value, Operand(type, value.const)


def _output_type(ctx: CallContext, op: Op, use: Use, data: OperandType) -> OperandType:
    code, shape = use.code or ctx.code, use.operand_shape
    if code not in _EIGHT_BIT:
        return OperandType(code, shape)
    imposed = output_quantization(op, code)
    if imposed == "same" and (use.value is not ctx.node.outputs[0] or ctx.keeps_grid):
        return data._replace(shape=shape)
    if ctx.grid is None:
        raise Violation("its result is not quantized")
    if imposed == "free":
        return ctx.target.quantized_type(ctx.grid, shape)
    scale, zero_point = (data.scale, data.zero_point) if imposed == "same" else imposed
    if scale > COARSEST_IMPOSED * ctx.grid.scale and ctx.target.has(Op.QUANTIZE):
        raise Violation(f"{op.name} imposes a scale that is too coarse for its result")
    return OperandType(code, shape, scale, zero_point)
