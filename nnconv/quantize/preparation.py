"""Rewrites of a legal graph that change nothing in float, and save noise in 8 bits."""

import numpy as np

from nnconv.ir import ops
from nnconv.ir.builder import NO_PADS
from nnconv.ir.graph import Graph, Node, Terminal
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import F32, Array, Quant
from nnconv.ir.value import Value
from nnconv.lowering import Target
from nnconv.quantize.plan import Plan, needing_float

POINTWISE = {"strides": (1, 1), "pads": NO_PADS, "dilations": (1, 1)}


def prepare(graph: Graph, target: Target) -> Graph:
    graph = _WeightSharer(_ByteLifter(graph).run()).run()
    return _AffineMerger(Plan(graph, target, needing_float(graph, target), {})).run()


class _ByteLifter(Rewriter):
    """An 8-bit input that is only cast to float is on a grid already, whose scale is 1."""

    def enter(self, old: Terminal) -> Terminal:
        x, reader = old.value, self.graph.sole_reader(old.value)
        if x.dtype.char in "bB" and reader and reader.op is ops.cast and reader.output.is_float:
            self.renewed[x] = self.b.input(x.shape, F32, Quant.of(x.dtype, 1))
            return old._replace(value=self.renewed[x])
        return super().enter(old)


class _WeightSharer(Rewriter):
    """Layers with equal weights get one value for them, so that they are rounded alike."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._known: dict[object, Value] = {}

    def rewrite(self, node: Node, *inputs: Value) -> tuple[Value, ...] | None:
        if not node.op.is_layer or (array := inputs[1].const) is None:
            return None
        x, weights, bias = inputs
        key = node.op, array.shape, weights.quant, array[0].tobytes()
        first = self._known.setdefault(key, weights)
        is_same = first is not weights and np.array_equal(first.known(""), array)
        return self.copy(node, x, first, bias) if is_same else None


class _AffineMerger(Rewriter):
    """A factor and an offset for each channel of an image become one depthwise convolution.

    That rounds once in place of twice, and keeps the constants far more exactly.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.graph)
        self._plan = plan

    def rewrite(self, node: Node, *inputs: Value) -> Value | None:
        reader = self.graph.sole_reader(node.outputs[0])
        if self._amounts(node) is None or (reader and self._amounts(reader) is not None):
            return None
        x, steps = node.output, 0
        factors, offsets = np.ones(x.shape[3]), np.zeros(x.shape[3])
        while x.node and (amounts := self._amounts(x.node)) is not None:
            if steps and not self.graph.sole_reader(x):
                break
            if x.node.op is ops.mul:
                factors = factors * amounts
            else:
                offsets = offsets + factors * (amounts if x.node.op is ops.add else -amounts)
            x, steps = x.node.inputs[0], steps + 1
        if steps == 1 and (factors == factors[0]).all():
            return None
        weights, bias = self.b.const(factors.reshape(1, 1, 1, -1)), self.b.const(offsets)
        return self.b.apply(ops.depthwise_conv, self.new(x), weights, bias, **POINTWISE)

    def _amounts(self, node: Node) -> Array | None:
        """The constant of an 8-bit step that treats each channel alike everywhere."""
        if node.op not in (ops.add, ops.sub, ops.mul) or not self._plan.in_8_bits(node):
            return None
        x, y = node.inputs
        if y.const is None or y.quant or x.rank != 4 or x.shape != node.output.shape:
            return None
        return y.const.ravel() if y.size == 1 or y.size == y.shape[-1] else None
