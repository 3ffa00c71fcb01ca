"""Shape a quantized graph so that each op finds its operands and its result on 8-bit grids."""

from collections.abc import Sequence
from dataclasses import replace
from math import isqrt, prod

import numpy as np

from nnconv.errors import Refusal
from nnconv.ir import ops
from nnconv.ir.builder import NO_PADS, Builder
from nnconv.ir.graph import Graph, Node, Terminal
from nnconv.ir.layers import filter_axis, finest_weight_scales
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import F32, U8, ImagePads, Pair, Quant, Shape
from nnconv.ir.value import Value
from nnconv.lowering.constants import grid_for
from nnconv.lowering.eight_bit.multipliers import finest_scale_of_weights, without_dead_operands
from nnconv.lowering.expansions.legalizer import Expander
from nnconv.lowering.expansions.reductions import as_windows
from nnconv.lowering.precision import NodeTest, never
from nnconv.lowering.target import Target

_MOST_FILTER_BYTES = 2**14
_JUST_ABOVE = 1 + 2**-20
_MOST_TERMS = 2**23
_WIDEST_RESCALE = 2**16


def prepare_eight_bit(graph: Graph, target: Target, in_float: NodeTest) -> Graph:
    is_quantized = ops.fake_quantize in graph.ops or target.quantizing
    return Preparer(graph, target, in_float).run() if is_quantized else graph


class Preparer(Expander):
    """Now that the grids are known, each node is judged again with them."""

    def __init__(self, graph: Graph, target: Target, in_float: NodeTest = never) -> None:
        super().__init__(graph, replace(target, quantizing=False), in_float)
        self.grids = self.b.grids

    def rewrite_body(self, body: Graph) -> Graph:
        return body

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
        is_kept = self.b.in_float(node)
        y = self.copy(node, *inputs)[0] if is_kept else self._in_8_bits(node, inputs, quant)
        reader = self.graph.sole_reader(node.output)
        is_fused = reader and reader.op is ops.clip and y.node and y.node.op.takes_activation
        keeps_its_grid = y.quant and node.op.moves
        return y if is_fused or keeps_its_grid else self.b.fake_quantize(y, quant)

    def _in_8_bits(self, node: Node, inputs: tuple[Value, ...], quant: Quant) -> Value:
        x, op, y = inputs[0], node.op, None
        if op in (ops.add, ops.sub, ops.mul) and not self.b.takes(op, *inputs, result=quant):
            shape = node.output.shape
            if (y := without_dead_operands(self.b, op, x, inputs[1], shape, quant)) is not None:
                return y
        if op is ops.concat and len({part.quant for part in inputs}) > 1:
            parts = [p if p.quant else self.b.fake_quantize(p, quant) for p in inputs]
            if not self.b.takes(op, *parts, result=quant, **node.attrs):
                parts = [self.b.fake_quantize(p, quant) for p in inputs]
            y = self.b.concat(parts, node.attrs["axis"])
        elif op is ops.mul:
            y = self._no_finer_than_product(self.copy(node, *inputs)[0], inputs, quant)
        elif op is ops.softmax and (scaling := x.unreshaped().made_by(ops.mul)):
            data, factor = scaling.inputs[0], scaling.inputs[1].scalar()
            if data.quant and data.size == x.size and factor and factor > 0:
                y = self.copy(node, data.reshape(*x.shape), factor=factor)[0]
        elif x.quant is None:
            pass
        elif op is ops.clip and x.quant != quant:
            # Only an operation that the clip is fused into can rescale.
            y = self.copy(node, self.b.plus_zero(x))[0]
        elif op.is_layer:
            inputs = (x, _coarse_enough(self.b, node, quant, *inputs), inputs[2])
            y = self.copy(node, *inputs)[0]
            if not self.b.takes(op, *inputs, result=quant, **node.attrs):
                y = self._no_finer_than_product(y, inputs[:2], quant)
        elif op is ops.average_pool:
            y = self._pool(x, quant, **node.attrs)
        elif op in (ops.reduce_mean, ops.reduce_sum):
            y = self._reduction(x, node.attrs["axes"], quant, is_mean=op is ops.reduce_mean)
        return self.copy(node, *inputs)[0] if y is None else y.reshape(*node.output.shape)

    def _reduction(self, x: Value, axes: Shape, quant: Quant, is_mean: bool) -> Value:
        """MEAN cannot rescale, and truncates where a pool or a convolution rounds."""
        windows = as_windows(x, axes)
        if windows is None:
            kept = [axis for axis in range(x.rank) if axis not in axes]
            last = tuple(range(len(kept), x.rank))
            return self._reduction(x.transpose(*kept, *axes), last, quant, is_mean)
        image, window = windows
        if is_mean:
            return self._pool(image, quant, window, (1, 1), NO_PADS)
        return self._weighted_sum(image, quant, window, (1, 1), 1)

    def _no_finer_than_product(self, y: Value, factors: Sequence[Value], quant: Quant) -> Value:
        """NNAPI wants a scale above that of the product, on whose grid the exact result lies."""
        grids = [grid_for(factor) for factor in factors]
        product = prod([grid.scale if grid and grid.is_plain else 0 for grid in grids])
        if not quant.scale <= product * _JUST_ABOVE < quant.scale * _WIDEST_RESCALE:
            return y
        return self.b.fake_quantize(
            y, Quant.of(quant.dtype, product * _JUST_ABOVE, quant.zero_point)
        )

    def _pool(self, x: Value, quant: Quant, window: Pair, strides: Pair, pads: ImagePads) -> Value:
        b = self.b
        fits = b.takes(
            ops.average_pool, x, result=x.quant, window=window, strides=strides, pads=pads
        )
        if pads == NO_PADS and not (fits and x.quant == quant):
            return self._weighted_sum(x, quant, window, strides, 1 / prod(window))
        if not fits and x.quant:
            rows = b.average_pool(x, (window[0], 1), (strides[0], 1), (pads[0], (0, 0)))
            x, window, strides = b.fake_quantize(rows, x.quant), (1, window[1]), (1, strides[1])
            pads = ((0, 0), pads[1])
        return b.fake_quantize(b.average_pool(x, window, strides, pads), quant)

    def _weighted_sum(
        self,
        x: Value,
        quant: Quant,
        window: Pair,
        strides: Pair,
        weight: float,
        may_split: bool = True,
    ) -> Value:
        """A convolution sums in 32 bits and rescales freely, which no 8-bit pool does."""
        b, (batch, rows, columns, channels) = self.b, x.shape
        if prod(window) > _MOST_TERMS:
            rule = f"an 8-bit sum has at most {_MOST_TERMS:,} terms, or it could pass 32 bits"
            raise Refusal(rule, f"it has {prod(window):,}")
        shape, op, image = (1, *window, channels), ops.depthwise_conv, x
        attrs = {"strides": strides, "pads": NO_PADS, "dilations": (1, 1)}
        is_slim = window == (rows, columns) and prod(shape) > _MOST_FILTER_BYTES
        if is_slim:  # one column of weights serves every channel
            image, shape = x.reshape(batch, -1, channels, 1), (1, rows * columns, 1, 1)
            op, attrs["strides"] = ops.conv, (1, 1)
        check_constant_size(shape)
        grid = Quant.of(U8, weight)
        weights = b.const(np.full(shape, grid.scale, F32), quant=grid)
        inputs = image, weights, b.full(shape[3:], 0)
        if may_split and not b.takes(op, *inputs, result=quant, **attrs):
            if window == (rows, columns):
                cells = rows * columns
                width = next(n for n in range(isqrt(cells), 0, -1) if cells % n == 0)
                x, window = x.reshape(batch, -1, width, channels), (cells // width, width)
            if x.quant and 1 not in window:  # a mean of each row, and then their sum
                (down, across), (height, width) = strides, window
                means = self._weighted_sum(x, x.quant, (1, width), (1, across), 1 / width, False)
                return self._weighted_sum(
                    means, quant, (height, 1), (down, 1), weight * width, False
                )
        y = b.fake_quantize(b.apply(op, *inputs, **attrs), quant)
        return y.reshape(batch, 1, 1, channels) if is_slim else y


def _coarse_enough(
    b: Builder, node: Node, result: Quant, x: Value, weights: Value, bias: Value
) -> Value:
    """Coarsen the weights of channels, all but dead, whose bias or multiplier would not fit."""
    grid = weights.quant
    if not grid or not x.quant or weights.const is None or bias.const is None:
        return weights
    least, axis = finest_weight_scales(bias.const, x.quant.scale), filter_axis(node)
    least = np.maximum(least, finest_scale_of_weights(x.quant, result))
    if grid.axis not in (None, axis) or not (least > np.array(grid.scales, F32)).any():
        return weights
    scales = np.maximum(grid.scales, least.max() if grid.axis is None else least)
    return b.fake_quantize(weights, Quant.of(grid.dtype, scales, grid.zero_points, axis))
