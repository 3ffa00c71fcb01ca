"""Rank a model's layers by the noise that their rounding gives the outputs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from nnconv.ir.graph import Graph, Node
from nnconv.ir.value import Value
from nnconv.quantize.grids import Grids
from nnconv.quantize.hazards import has_weights, reals
from nnconv.quantize.noise import WeightNoise
from nnconv.quantize.plan import Plan, only_moves
from nnconv.quantize.running import Seen
from nnconv.quantize.statistics import channels
from nnconv.quantize.swishes import swish_of
from nnconv.quantize.weights import has_per_channel

# By the name of each of its source nodes, those of a layer and its swish, which count as one.
Companions = Mapping[str, tuple[str, ...]]
_HALF_ROUNDING = 2.0**-22 / 6  # the variance of float16's relative error


class Cause(NamedTuple):
    """A share of the outputs' power, as noise. It goes only if all of `layers` are in float."""

    noise: float
    layers: frozenset[str]


class Effects:
    """`by_layer` has the worst first. A bad tensor counts against both the layers at its ends."""

    def __init__(self, causes: Iterable[Cause]) -> None:
        self._causes, sums = list(causes), defaultdict[str, float](float)
        for cause in self._causes:
            for name in sorted(cause.layers):
                sums[name] += cause.noise
        self.by_layer = dict(sorted(sums.items(), key=lambda pair: -pair[1]))

    def noise_left(self, kept: frozenset[str]) -> float:
        return sum(cause.noise for cause in self._causes if not cause.layers <= kept)


def companions(graph: Graph) -> Companions:
    found = {}
    for node in graph.nodes:
        if node.op.is_layer and (swish := swish_of(graph, node.output)):
            names = tuple(dict.fromkeys(n.origin.name for n in (node, *reversed(swish.nodes))))
            found.update(dict.fromkeys(names, names))
    return found


def with_companions(kept: Mapping[str, str], joined: Companions) -> dict[str, str]:
    return {other: why for name, why in kept.items() for other in joined.get(name, [name])}


def causes_in_8_bits(plan: Plan, grids: Grids, seen: Seen, joined: Companions) -> Iterator[Cause]:
    graph = plan.graph

    def layer_of(node: Node) -> str:
        return joined.get(node.origin.name, [node.origin.name])[0]

    rounding = [n for n in graph.nodes if plan.in_8_bits(n) and not plan.is_activation(n)]
    ends: dict[Value, set[str]] = defaultdict(set)
    rounded_as: dict[Value, Value] = {}  # a move's result has the noise of its input
    for node in rounding:
        given = [rounded_as.get(x, x) for x in reals(node.inputs)]
        if only_moves(node):
            rounded_as.update(zip(node.outputs, given, strict=False))
            continue
        y = plan.result_of(node)
        for value in (*given, y):
            ends[value].add(layer_of(node))
        if node.op.is_layer and has_weights(node) and not node.inputs[1].quant:
            yield Cause(_weight_noise(node, y, plan, seen), frozenset([layer_of(node)]))
    for value, layers in ends.items():
        yield Cause(grids.noise(value, plan) if value in seen else 0, frozenset(layers))


def causes_in_float16(narrow: Iterable[Node], seen: Seen) -> Iterator[Cause]:
    ends: dict[Value, set[str]] = defaultdict(set)
    for node in narrow:
        for value in reals(node.inputs + node.outputs):
            ends[value].add(node.origin.name)
    for value, layers in ends.items():
        felt = seen[value].sensitivities @ np.nan_to_num(seen[value].mean_squares)
        yield Cause(float(felt) * _HALF_ROUNDING, frozenset(layers))


def _weight_noise(layer: Node, y: Value, plan: Plan, seen: Seen) -> float:
    x, per_channel = layer.inputs[0], has_per_channel(layer, plan.target)
    read, made = (np.zeros(channels(value.shape), int) for value in (x, y))
    noise = WeightNoise(layer, (read, made), seen[x], seen[y].sensitivities, per_channel)
    return noise.size(np.ones(1))
