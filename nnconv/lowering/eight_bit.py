"""Shape a quantized graph so that each op finds its operands and its result on 8-bit grids."""

from math import prod

import numpy as np

from nnconv.ir import ops
from nnconv.ir.builder import NO_PADS
from nnconv.ir.graph import Graph, Node, Terminal
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import F32, U8, Pair, Quant
from nnconv.ir.value import Value
from nnconv.lowering.expansions.reductions import as_windows
from nnconv.lowering.rounding import coming_grids
from nnconv.lowering.target import Target

TAKES_ACTIVATION = frozenset(
    {ops.add, ops.sub, ops.mul, ops.div, ops.dense, ops.conv, ops.depthwise_conv}
    | {ops.conv_transpose, ops.max_pool, ops.average_pool, ops.l2_pool}
)
_MOST_FILTER_BYTES = 2**14


def prepare_eight_bit(graph: Graph, target: Target) -> Graph:
    return _Preparer(graph, target).run() if ops.snap in graph.ops else graph


class _Preparer(Rewriter):
    def __init__(self, graph: Graph, target: Target) -> None:
        super().__init__(graph)
        self.target, self.grids = target, coming_grids(graph)

    def enter(self, old: Terminal) -> Terminal:
        """A float input that is quantized at once is quantized at the boundary."""
        quant = self.grids.get(old.value)
        if not old.name or old.value.quant or not quant:
            return super().enter(old)
        self.renewed[old.value] = self.b.input(old.value.shape, F32, quant)
        return old._replace(value=self.renewed[old.value])

    def rewrite(self, node: Node, *inputs: Value) -> Value | None:
        quant = self.grids.get(node.output) if len(node.outputs) == 1 else None
        if quant is None:
            return None
        y = self._in_8_bits(node, inputs, quant)
        reader = self.graph.sole_reader(node.output)
        is_fused = reader and reader.op is ops.clip and y.made_by(*TAKES_ACTIVATION)
        return y if y.quant or is_fused else self.b.snap(y, quant)

    def _in_8_bits(self, node: Node, inputs: tuple[Value, ...], quant: Quant) -> Value:
        x, y = inputs[0], None
        if node.op is ops.concat and len({part.quant for part in inputs}) > 1:
            rescales = self.target.concat_rescales
            parts = [p if p.quant and rescales else self.b.snap(p, quant) for p in inputs]
            y = self.b.concat(parts, node.attrs["axis"])
        elif x.quant is None:
            pass
        elif node.op is ops.average_pool:
            y = self._pool(x, quant, **node.attrs)
        elif node.op in (ops.reduce_mean, ops.reduce_sum):
            # MEAN cannot rescale, and truncates where a pool or a convolution rounds.
            if windows := as_windows(x, node.attrs["axes"]):
                image, window = windows
                if node.op is ops.reduce_sum:
                    y = self._weighted_sum(image, quant, window, (1, 1), 1)
                else:
                    y = self._pool(image, quant, window, (1, 1), NO_PADS)
        return self.copy(node, *inputs)[0] if y is None else y.reshape(*node.output.shape)

    def _pool(
        self, x: Value, quant: Quant, window: Pair, strides: Pair, pads: tuple[Pair, Pair]
    ) -> Value:
        b, fits = self.b, self.target.pools_in_8_bits(window)
        if pads == NO_PADS and not (fits and x.quant == quant):
            return self._weighted_sum(x, quant, window, strides, 1 / prod(window))
        if not fits and x.quant:
            rows = b.average_pool(x, (window[0], 1), (strides[0], 1), (pads[0], (0, 0)))
            x, window, strides = b.snap(rows, x.quant), (1, window[1]), (1, strides[1])
            pads = ((0, 0), pads[1])
        return b.snap(b.average_pool(x, window, strides, pads), quant)

    def _weighted_sum(
        self, x: Value, quant: Quant, window: Pair, strides: Pair, weight: float
    ) -> Value:
        """A convolution sums in 32 bits and rescales freely, which no 8-bit pool does."""
        b, (batch, rows, columns, channels) = self.b, x.shape
        shape = (1, *window, channels)
        is_slim = window == (rows, columns) and prod(shape) > _MOST_FILTER_BYTES
        if is_slim:  # one column of weights serves every channel
            x, shape = x.reshape(batch, -1, channels, 1), (1, rows * columns, 1, 1)
        grid = Quant.of(U8, weight)
        weights = b.const(np.full(shape, grid.scale, F32), quant=grid)
        attrs = {"strides": (1, 1) if is_slim else strides, "pads": NO_PADS, "dilations": (1, 1)}
        op = ops.conv if is_slim else ops.depthwise_conv
        y = b.snap(b.apply(op, x, weights, b.full(shape[3:], 0), **attrs), quant)
        return y.reshape(batch, 1, 1, channels) if is_slim else y
