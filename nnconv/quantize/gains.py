"""Rewrite a float graph so that its channels are stored divided by their gains."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nnconv.ir.graph import Graph, Node
from nnconv.ir.layers import filter_axis
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Value
from nnconv.quantize.hazards import Reasons
from nnconv.quantize.plan import BESIDE
from nnconv.quantize.running import Seen
from nnconv.quantize.statistics import Statistics
from nnconv.quantize.swishes import Swish, gate_with_gains
from nnconv.quantize.ties import Ties
from nnconv.quantize.weights import by_input_channel


class Calibrated(NamedTuple):
    """A graph with what is known of it. `gains` are those of the source's tensors, by name."""

    graph: Graph
    seen: Seen
    needed: Reasons
    gains: Mapping[str, Array]


def apply_gains(ties: Ties, gains: Array, seen: Seen, needed: Reasons) -> Calibrated:
    rescaler = _Rescaler(ties, gains.astype(F32), seen, needed)
    graph = rescaler.run()
    named = {x.alias.name: each for x, each in rescaler.gains.items() if x.alias}
    return Calibrated(graph, rescaler.seen, rescaler.needed, named)


class _Rescaler(Rewriter):
    def __init__(self, ties: Ties, gains: Array, seen: Seen, needed: Reasons) -> None:
        super().__init__(ties.plan.graph)
        self._ties, self._old_seen, self._old_needed = ties, seen, needed
        self.seen: dict[Value, Statistics] = {}
        self.needed: Reasons = {}
        self.gains, self._entering = (
            {x: gains[each] for x, each in numbers.items() if (gains[each] != 1).any()}
            for numbers in (ties.made, ties.entering)
        )
        swishes = [s for s in ties.swishes if s.x in self.gains or len(s.nodes) > 2]
        self._swishes = {node: swish for swish in swishes for node in swish.nodes}
        self._closing = {swish.x: swish.closes_at for swish in swishes}
        self.gains |= {s.x: 6 * gains[ties.of(s.x)] for s in swishes if s.is_hard}

    def enter_as_it_is(self, old: Value) -> Value:
        return self._note(old, super().enter_as_it_is(old))

    def visit(self, node: Node) -> None:
        if node not in self._swishes:
            super().visit(node)
        elif node.output is self._swishes[node].y:
            self.replace(node, self._swish(self._swishes[node]))
        else:
            return
        for old in node.outputs:
            new = self._note(old, self.new(old))
            if node in self._old_needed and new.node:
                self.needed[new.node] = self._old_needed[node]

    def rewrite(self, node: Node, *inputs: Value) -> tuple[Value, ...] | None:
        if node in self._ties.layers:
            return self._layer(node, *inputs)
        if node in self._ties.plan.floats:
            return self.copy(node, *map(self._restored, node.inputs))
        return None

    def _note(self, old: Value, new: Value) -> Value:
        if seen := self._old_seen.get(old):
            if old in self._closing and seen.bounds[0] < self._closing[old]:
                seen, new.alias = seen.above(self._closing[old]), None
            self.seen[new] = seen.divided(self.gains[old]) if old in self.gains else seen
        return new

    def _layer(self, node: Node, x: Value, weights: Value, bias: Value) -> tuple[Value, ...]:
        old = node.inputs[0]
        if old in self._entering:
            x = self._in_float(x * (1 / self._entering[old]))
            self.seen[x] = self._old_seen[old].divided(self._entering[old])
        if (read := self.gains.get(old, self._entering.get(old))) is not None:
            weights = self.b.const(weights.known("") * by_input_channel(node, read, weights.shape))
        if (made := self.gains.get(node.output)) is not None:
            by_filter = made.reshape(-1, *[1] * (weights.rank - 1 - filter_axis(node)))
            weights = self.b.const(weights.known("") / by_filter)
            bias = self.b.const(bias.known("") / made)
        return self.copy(node, x, weights, bias)

    def _restored(self, old: Value) -> Value:
        x = self.new(old)
        return self._in_float(x * self.gains[old]) if old in self.gains else x

    def _in_float(self, value: Value) -> Value:
        if value.node:
            self.needed[value.node] = BESIDE
        return value

    def _swish(self, swish: Swish) -> Value:
        x, true = self.new(swish.x), self._old_seen[swish.x]
        opening, gate = gate_with_gains(self.b, x, self.gains[swish.x], swish.is_hard)
        if swish.is_hard:
            self.seen[gate] = Statistics.spanning(*np.clip([true.lows + 3, true.highs + 3], 0, 6))
        else:
            self.seen[opening], self.seen[gate] = true, self._old_seen[swish.nodes[0].output]
        return x * gate
