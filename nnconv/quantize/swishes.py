"""Recognise a swish in a legal graph, and write its gate for channels that have gains."""

from math import isclose
from typing import NamedTuple

import numpy as np

from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Graph, Node
from nnconv.ir.layers import fused_clip
from nnconv.ir.types import F32, U8, Array, Quant
from nnconv.ir.value import Value
from nnconv.lowering import Target
from nnconv.lowering.eight_bit.trials import eight_bit_objection
from nnconv.quantize.preparation import POINTWISE

# An 8-bit sigmoid is 0 below -6.24, and a grid's end may fall short by half a step.
_SIGMOID_CLOSES = 6.5
GATE_STEPS = 255  # a gate's gains are 8-bit constants, and so multiples of 1/255


class Swish(NamedTuple):
    """x * sigmoid(x), or x * relu6(x + 3) / 6 if it is hard. The last of `nodes` is the product."""

    x: Value
    nodes: tuple[Node, ...]
    is_hard: bool

    @property
    def y(self) -> Value:
        return self.nodes[-1].output

    @property
    def is_spelled_out(self) -> bool:
        """Whether it is a hard one in more operations than it has with gains."""
        return self.is_hard and len(self.nodes) > 1

    @property
    def closes_at(self) -> float:
        """Below this, its 8-bit result is zero."""
        return -3 if self.is_hard else -_SIGMOID_CLOSES


def swish_of(graph: Graph, x: Value) -> Swish | None:
    """The swish that alone reads this value."""
    readers = graph.readers(x)
    if x in graph.results or not readers:
        return None
    if len(readers) == 1 and readers[0].op is ops.hard_swish:
        return Swish(x, (readers[0],), is_hard=True)
    if len(readers) != 2 or readers[1].op is not ops.mul:
        return None
    gate = [readers[0]]
    while (node := graph.sole_reader(gate[-1].output)) is not readers[1]:
        if node is None or len(gate) == 3:
            return None
        gate.append(node)
    is_hard = _is_hard_gate(gate)
    is_soft = [node.op for node in gate] == [ops.sigmoid]
    return Swish(x, (*gate, readers[1]), is_hard) if is_hard or is_soft else None


def gate_with_gains(b: Builder, x: Value, gains: Array, is_hard: bool) -> tuple[Value, Value]:
    """The gate of x * gains, before and after its activation. A hard one goes from 0 to 6."""
    grid = Quant.of(U8, (6 if is_hard else 1) / GATE_STEPS)
    factors = b.const(grid.rounded(gains), quant=grid)
    if not is_hard:
        return (restored := x * factors), b.sigmoid(restored)
    operands = x, factors.reshape(1, 1, 1, -1), b.full(gains.shape, 3)
    return (shifted := b.apply(ops.depthwise_conv, *operands, **POINTWISE)), b.clip(shifted, 0, 6)


def takes_gains(swish: Swish, target: Target) -> bool:
    """Whether the target has the operations that a swish with gains needs."""
    x = (b := Builder()).input(swish.x.shape, F32)
    opening, gate = gate_with_gains(b, x, np.full(x.shape[-1:], 0.5, F32), swish.is_hard)
    return not any(y.node and eight_bit_objection(y.node, target) for y in (opening, x * gate))


def is_gate(graph: Graph, layer: Node) -> bool:
    """Whether the layer's result only multiplies its input, as in a hard swish that has gains."""
    reader = graph.sole_reader((fused_clip(graph, layer) or layer).output)
    return bool(reader and reader.op is ops.mul and reader.inputs[0] is layer.inputs[0])


def _is_hard_gate(nodes: list[Node]) -> bool:
    if [node.op for node in nodes] != [ops.add, ops.clip, ops.mul]:
        return False
    shift, clip, scaling = nodes
    found = shift.inputs[1].scalar(), clip.attrs["low"], clip.attrs["high"]
    return found == (3, 0, 6) and isclose(scaling.inputs[1].scalar() or 0, 1 / 6, rel_tol=1e-6)
