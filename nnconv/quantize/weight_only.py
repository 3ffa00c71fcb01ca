"""`quantize="int8-weights"`: round the weights to 8 bits, and compute in float as before."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import Array
from nnconv.ir.value import Value
from nnconv.program.narrowing import on_grids
from nnconv.quantize.patterns import matching_layers

_LEAST_WEIGHTS = 1024
# A scale for fewer would take much of the room that was saved.
_LEAST_PER_CHANNEL = 16
# A language model's few large weights spoil a whole channel's grid, but only one block's.
_BLOCK = 32
_STEPS = 127
_CHUNK = 1 << 18


def round_weights(graph: Graph, keep_float: Iterable[str]) -> Graph:
    """Each channel of a layer or row of an embedding gets a grid, or else each block of it."""
    rounded = _Rounding(graph, matching_layers(graph, keep_float), {}).run()
    return replace(rounded, weight_bits=8)


class _Rounding(Rewriter):
    def __init__(self, graph: Graph, kept: Collection[str], made: dict[object, Value]) -> None:
        super().__init__(graph)
        self._kept, self._made = kept, made

    def rewrite_body(self, body: Graph) -> Graph:
        return _Rounding(body, self._kept, self._made).run()

    def rewrite(self, node: Node, *inputs: Value) -> Sequence[Value] | None:
        axis = _channel_axis(node)
        if axis is None or node.origin.name in self._kept:
            return None
        weights = inputs[:1] if node.op is ops.gather else inputs[1:]
        return self.copy(
            node, *[self._rounded(x, axis) if _among(x, weights) else x for x in inputs]
        )

    def _rounded(self, x: Value, axis: int) -> Value:
        if x.const is None or not x.is_float or x.quant or x.rank < 2 or x.size < _LEAST_WEIGHTS:
            return x
        key = id(x), axis % x.rank
        if key not in self._made:
            is_narrow = self.graph.weight_bits <= 8 and on_grids(x.const) is not None
            is_thin = x.size < _LEAST_PER_CHANNEL * x.shape[axis]
            self._made[key] = x if is_narrow or is_thin else self.b.const(_on_grid(x.const, axis))
        return self._made[key]


def _among(x: Value, values: Sequence[Value]) -> bool:
    return any(x is each for each in values)


def _channel_axis(node: Node) -> int | None:
    if node.op is ops.gather:
        return 0 if node.attrs["axis"] == 0 and node.inputs[0].rank == 2 else None
    if node.op is ops.matmul:
        return -1
    if node.op.sums_products and node.op is not ops.attention:
        return node.op.filter_axis or 0
    return None


def _on_grid(weights: Array, axis: int) -> Array:
    """Whole numbers are left alone: they are counts or indices, and must stay exact."""
    channels = np.moveaxis(weights, axis, 0)
    run = weights.size // len(channels) if axis == 0 else weights.shape[-2]
    rows = channels.reshape((-1, _BLOCK) if run % _BLOCK == 0 else (len(channels), -1))
    result, is_whole = np.empty(rows.shape, np.float32), True
    step = max(_CHUNK // rows.shape[1], 1)
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        peaks = np.abs(part).max(1, keepdims=True)
        if not np.isfinite(peaks).all():
            return weights
        is_whole = is_whole and np.array_equal(np.rint(part), part)
        scales = _in_bfloat16(np.maximum(peaks / _STEPS, np.finfo(np.float32).tiny))
        # Adding zero takes the sign off a zero, which no code has.
        result[start : start + step] = np.rint(part / scales) * scales + 0
    return weights if is_whole else np.moveaxis(result.reshape(channels.shape), 0, axis)


def _in_bfloat16(scales: Array) -> Array:
    """The nearest, with which the largest weight still has the highest code."""
    return ((scales.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)
