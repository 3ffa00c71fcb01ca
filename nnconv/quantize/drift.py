"""Measure how far rounding moves the mean of each channel that a layer reads.

A channel that is nearly constant is rounded the same way everywhere, and no sum averages that out.
Each layer's result is given from the float graph, so that only what happens between layers is run,
and no error is counted twice.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from nnconv.ir.graph import Graph, Node, Terminal
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Value
from nnconv.lowering import Target, emit
from nnconv.quantize.grids import Grids
from nnconv.quantize.hazards import has_weights
from nnconv.quantize.marking import Corrections, Marker
from nnconv.quantize.plan import Plan
from nnconv.quantize.running import Sample, inner_values, outputs_of
from nnconv.quantize.statistics import channel_means
from nnconv.quantize.swishes import is_gate
from nnconv.quantize.weights import layers_with_own_weights

Drifts = Mapping[Value, Array]


def measure_drifts(plan: Plan, target: Target, grids: Grids, samples: Sequence[Sample]) -> Drifts:
    """As far as the samples agree on them."""
    graph = plan.graph
    layers = filter(plan.in_8_bits, layers_with_own_weights(graph))
    read = [node.inputs[0] for node in layers if _is_cut(graph, node)]
    read = [x for x in dict.fromkeys(read) if x.node and plan.in_8_bits(x.node)]
    if not read:
        return {}
    cutter, exact = _Cutter(plan, target, grids), []
    between = cutter.leading_to(read)
    given = {
        t.name: y for t, y in zip(between.inputs[len(graph.inputs) :], cutter.given, strict=True)
    }

    def feeds() -> Iterator[Sample]:
        computed = inner_values(graph, [*given.values(), *read], samples)
        for sample, arrays in zip(samples, computed, strict=True):
            exact.append([channel_means(arrays[x]) for x in read])
            yield {**sample, **{name: arrays[y] for name, y in given.items()}}

    found = [
        list(map(channel_means, got.values())) for got in outputs_of(emit(between, target), feeds())
    ]
    return {
        x: _believed(np.array([got[n] - want[n] for got, want in zip(found, exact, strict=True)]))
        for n, x in enumerate(read)
    }


def still_valid(drifts: Drifts, graph: Graph, changed: Collection[Node]) -> Drifts:
    """Without those that came through nodes which are now computed in another way."""
    touched = set[Value]()
    for node in graph.nodes:
        if node in changed or (not _is_cut(graph, node) and not touched.isdisjoint(node.inputs)):
            touched.update(node.outputs)
    return {x: drift for x, drift in drifts.items() if x not in touched}


def _believed(shifts: Array) -> Array:
    """The mean over the samples, shrunk by its own uncertainty."""
    mean, doubt = shifts.mean(axis=0), shifts.var(axis=0, ddof=1) / len(shifts)
    return np.nan_to_num(mean * np.maximum(1 - doubt / (mean**2 + 1e-60), 0))


def _is_cut(graph: Graph, node: Node) -> bool:
    return node.op.is_layer and has_weights(node) and not is_gate(graph, node)


def _terminals(values: Iterable[Value]) -> tuple[Terminal, ...]:
    return tuple([Terminal(f"layer:{id(x)}", x, F32) for x in values])


class _Cutter(Marker):
    """Each layer's result becomes an input."""

    def __init__(self, plan: Plan, target: Target, grids: Grids) -> None:
        super().__init__(plan, target, grids, Corrections())
        self.given: dict[Value, Value] = {}

    def write_in_8_bits(self, node: Node) -> None:
        super().write_in_8_bits(node)
        if _is_cut(self.graph, node):
            y = self.plan.result_of(node)
            self.given[y] = self.renewed[y] = self.b.input(y.shape, F32, self.renewed[y].quant)

    def leading_to(self, values: Iterable[Value]) -> Graph:
        graph, b = self.graph, self.b
        inputs, states = (
            list(map(self.enter, graph.inputs)),
            list(map(self.enter_state, graph.states)),
        )
        for node in graph.nodes:
            b.origin = node.origin
            self.visit(node)
        inputs += _terminals(self.given.values())
        return b.finish(
            inputs, _terminals(map(self.on_grid, values)), map(self.leave_state, states)
        )
