"""Even out the channels between two layers, by scaling the first's output and the second's input.

This is the cross-layer equalization of Nagel et al., "Data-Free Quantization Through Weight
Equalization and Bias Correction", with the channels' measured ranges beside those of the weights.
"""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

import numpy as np

from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node
from nnconv.ir.layers import filter_axis
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Value
from nnconv.quantize.hazards import has_weights
from nnconv.quantize.plan import Plan
from nnconv.quantize.running import Seen
from nnconv.quantize.weights import by_input_channel, filter_sizes

_BY_CHANNEL = (ops.max_pool, ops.average_pool, ops.resize_linear, ops.resize_nearest)
_ROUNDS = 4
# A channel that was quiet on a few samples may not be on others.
_QUIETEST = 1 / 16
_SMALLEST_WEIGHTS = 1 / 256


class _Link(NamedTuple):
    """Only `readers` see the output of `layer`, through `values`, none of which exceeds `cap`."""

    layer: Node
    values: list[Value]
    readers: list[Node]
    cap: float


class Equalized(NamedTuple):
    """`gains` bring back each source tensor that has changed, channel by channel."""

    graph: Graph
    seen: Seen
    gains: Mapping[str, list[float]]


def equalize(plan: Plan, seen: Seen, per_channel: bool) -> Equalized | None:
    links = [link for node in plan.graph.nodes if (link := _link_from(node, plan))]
    if not links:
        return None
    layers = {node for link in links for node in (link.layer, *link.readers)}
    weights = {node: node.inputs[1].known("") for node in layers}
    gains = {link.layer: np.ones(link.layer.output.shape[-1], F32) for link in links}
    for link in links * _ROUNDS:
        step = _step(link, weights, gains[link.layer], seen, per_channel)
        gains[link.layer] *= step
        weights[link.layer] = weights[link.layer] / _by_filter(link.layer, step)
        for reader in link.readers:
            shape = weights[reader].shape
            weights[reader] = weights[reader] * by_input_channel(reader, step, shape)
    by_value = {value: gains[link.layer] for link in links for value in link.values}
    reweigher = _Reweigher(plan.graph, weights, gains)
    return Equalized(
        reweigher.run(),
        {reweigher.new(x): s.divided(by_value[x]) if x in by_value else s for x, s in seen.items()},
        {x.alias.name: gain.tolist() for x, gain in by_value.items() if x.alias},
    )


def _is_open(node: Node, plan: Plan) -> bool:
    is_layer = node.op.is_layer and has_weights(node) and plan.in_8_bits(node)
    return is_layer and node.inputs[1].quant is None


def _link_from(layer: Node, plan: Plan) -> _Link | None:
    if not _is_open(layer, plan):
        return None
    values, readers, cap = [layer.output], [], inf
    for value in values:  # it grows as we go
        if value in plan.graph.results:
            return None
        for node in plan.graph.readers(value):
            if _is_open(node, plan):
                readers.append(node)
            elif plan.in_8_bits(node) and _commutes_with_gains(node):
                values.append(node.output)
                cap = min(cap, node.attrs.get("high", inf))
            else:
                return None
    return _Link(layer, values, readers, cap) if readers else None


def _commutes_with_gains(node: Node) -> bool:
    """ReLU6 does so only below its cap."""
    x = node.inputs[0]
    if node.op is ops.clip:
        return node.attrs["low"] == 0
    if node.op is ops.prelu:
        return node.inputs[1].const is not None and node.output.shape == x.shape
    if node.op is ops.pad:
        return not node.attrs["fill"] and node.attrs["pads"][-1] == (0, 0)
    if node.op in (ops.reshape, ops.reduce_mean):
        return node.output.shape[-1:] == x.shape[-1:]
    return node.op in _BY_CHANNEL


def _step(
    link: _Link, weights: Mapping[Node, Array], gains: Array, seen: Seen, per_channel: bool
) -> Array:
    """What to divide each channel by next: the mean of what suits each side of the link."""
    observed = next(seen[value] for value in link.values if value in seen)
    peaks = np.maximum(observed.highs, -observed.lows)
    peaks = np.maximum(peaks, peaks.max() * _QUIETEST)
    if not peaks.any():
        return np.ones_like(gains)
    # With a scale for each channel, a depthwise layer absorbs any gain.
    bound = [n for n in link.readers if not (per_channel and n.op is ops.depthwise_conv)]
    if bound:
        made = _shares(peaks / gains)
        if not per_channel:
            made = np.maximum(made, _shares(filter_sizes(link.layer, weights[link.layer])))
        step = np.sqrt(made / np.max([_shares(_input_sizes(n, weights[n])) for n in bound], axis=0))
    else:
        step = np.sqrt(peaks) / gains
    step /= (step * gains).max()
    # A gain below 1 lowers a cap, so each channel keeps room above its peak.
    return np.maximum(step, np.sqrt(np.minimum(peaks / link.cap, 1)) / gains).astype(F32)


def _shares(sizes: Array) -> Array:
    return np.maximum(sizes / (sizes.max() or 1), _SMALLEST_WEIGHTS)


def _input_sizes(node: Node, weights: Array) -> Array:
    """The largest size among the weights that read each input channel."""
    channels, sizes = node.inputs[0].shape[-1], np.abs(weights)
    if node.op is ops.depthwise_conv:
        return sizes.max((0, 1, 2)).reshape(channels, -1).max(axis=1)
    depth = weights.shape[-1]
    return sizes.reshape(channels // depth, -1, depth).max(axis=1).ravel()


def _by_filter(node: Node, amounts: Array) -> Array:
    return amounts.reshape(-1, *[1] * (node.inputs[1].rank - 1 - filter_axis(node)))


class _Reweigher(Rewriter):
    def __init__(
        self, graph: Graph, weights: Mapping[Node, Array], gains: Mapping[Node, Array]
    ) -> None:
        super().__init__(graph)
        self._weights, self._gains = weights, gains

    def rewrite(self, node: Node, *inputs: Value) -> tuple[Value, ...] | None:
        if node not in self._weights:
            return None
        bias = self.b.const(inputs[2].known("") / self._gains.get(node, 1))
        return self.copy(node, inputs[0], self.b.const(self._weights[node]), bias)
