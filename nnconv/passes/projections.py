"""Make one dense layer of those that project one tensor to queries, keys and values."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpy as np

from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Graph, Node
from nnconv.ir.types import Quant
from nnconv.ir.value import Value
from nnconv.passes.matches import Match, replace_matches


class _Projection(NamedTuple):
    """A dense layer, the reshape that splits its result on `axis` into heads, and a transpose."""

    layer: Node
    split: Node
    axis: int
    turn: Node


def merge_projections(graph: Graph) -> Graph:
    """Not for a graph that is going to be quantized: the three results would share one grid."""
    groups: dict[object, list[_Projection]] = defaultdict(list)
    for node in graph.nodes if ops.dense in graph.ops else ():
        if node.op is ops.dense and (found := _projection(graph, node)):
            (x, weights, _), shape = node.inputs, found.split.output.shape
            codes, order = weights.quant and weights.quant.dtype, found.turn.attrs["axes"]
            groups[x, codes, shape[: found.axis], shape[found.axis + 1 :], order].append(found)
    joined = cache(_joined)  # layers that share their weights go on sharing them
    matches: dict[Node, Match] = {}
    for group in [group for group in groups.values() if len(group) > 1]:
        parameters = [joined(*[each.layer.inputs[i] for each in group]) for i in (1, 2)]
        matches.update(_matches(group, parameters))
    return replace_matches(graph, matches)


def _projection(graph: Graph, layer: Node) -> _Projection | None:
    x, weights, bias = layer.inputs
    if x.quant or weights.const is None or bias.const is None:
        return None
    split = graph.sole_reader(layer.output)
    if not split or split.op is not ops.reshape or (weights.quant and weights.quant.axis):
        return None
    shape, turn = split.output.shape, graph.sole_reader(split.output)
    axes = [axis for axis in range(len(shape) - 1) if prod(shape[axis:]) == weights.shape[0]]
    if not axes or not turn or turn.op is not ops.transpose:
        return None
    return _Projection(layer, split, axes[-1], turn)


def _joined(*parts: Value) -> Value:
    """Weights that were stored in 8 bits keep their grids, as one for each filter."""
    grids = [(x.quant, x.shape[0]) for x in parts if x.quant]
    quant = None
    if len(grids) == len(parts):
        scales = np.concatenate([np.broadcast_to(grid.scales, n) for grid, n in grids])
        zeros = np.concatenate([np.broadcast_to(grid.zero_points, n) for grid, n in grids])
        quant = Quant.of(grids[0][0].dtype, scales, zeros)
    return Builder().const(np.concatenate([x.known("") for x in parts]), quant=quant)


def _matches(
    group: Sequence[_Projection], parameters: Sequence[Value]
) -> Iterator[tuple[Node, Match]]:
    first, shape = group[0], group[0].split.output.shape
    axes = first.turn.attrs["axes"]

    def heads(start: int, end: int, b: Builder, x: Value) -> Value:
        """The builder shares all but the last node among the group."""
        own, b.origin = b.origin, first.layer.origin
        y = b.dense(x, *parameters).reshape(*shape[: first.axis], -1, *shape[first.axis + 1 :])
        y, b.origin = y.transpose(*axes), own
        return y.along(axes.index(first.axis), slice(start, end))

    edges = [0, *accumulate(each.split.output.shape[each.axis] for each in group)]
    for each, start, end in zip(group, edges, edges[1:], strict=False):
        yield each.turn, Match(first.layer.inputs[:1], partial(heads, start, end))
