"""Move reshapes past the nodes that do not mind them, so that they meet and cancel."""

from collections.abc import Sequence
from math import prod

from nnconv.ir import ops
from nnconv.ir.axes import carried_shape
from nnconv.ir.graph import Node
from nnconv.ir.value import Value
from nnconv.passes.context import RuleContext


def operands_before_reshape(node: Node, inputs: Sequence[Value]) -> list[Value] | None:
    """An elementwise node's operands in the shape that they had before, if all have one."""
    shape = node.output.shape
    leader = next((x for x in inputs if x.shape == shape and x.made_by(ops.reshape)), None)
    if leader is None or (node.op is ops.fake_quantize and node.attrs["quant"].axis is not None):
        return None
    source = leader.unreshaped()
    if source.node is None or source.rank > 4:  # an input is reshaped for free
        return None
    operands = []
    for x in inputs:
        wanted = carried_shape(x.shape, shape, source.shape)
        is_free = x.const is not None or (x.made_by(ops.reshape) and x.unreshaped().shape == wanted)
        if wanted is None or not is_free:
            return None
        operands.append(x.reshape(*wanted))
    return operands


def concat_before_reshape(ctx: RuleContext, *parts: Value) -> Value | None:
    """Join parts that were all reshaped, as by a stack, and reshape once."""
    if not all(part.made_by(ops.reshape) for part in parts):
        return None
    sources = [part.unreshaped() for part in parts]
    shape, first = ctx.node.output.shape, sources[0].shape
    outer = prod(shape[: ctx.node.attrs["axis"]])
    for axis in range(len(first) if len(first) <= 4 else 0):
        others = {(x.rank, x.shape[:axis], x.shape[axis + 1 :]) for x in sources}
        if prod(first[:axis]) == outer and len(others) == 1:
            return ctx.b.concat(sources, axis).reshape(*shape)
    return None


def flatten_concat(ctx: RuleContext, *parts: Value) -> Value | None:
    axis = ctx.node.attrs["axis"]
    flat: list[Value] = []
    for position, part in enumerate(parts):
        inner = part.made_by(ops.concat)
        is_nested = inner and inner.attrs["axis"] == axis and ctx.owns(position)
        flat += inner.inputs if inner and is_nested and len(inner.inputs) < 256 else [part]
    return ctx.b.concat(flat, axis) if len(flat) > len(parts) else None
