"""Rewrite a float graph so that its channels are stored divided by their gains."""

import numpy as np

from nnconv.ir import ops
from nnconv.ir.graph import Node
from nnconv.ir.layers import filter_axis
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Value
from nnconv.quantize.calibrated import Calibrated, CalibratedRewriter
from nnconv.quantize.statistics import Statistics
from nnconv.quantize.swishes import Swish, gate_with_gains
from nnconv.quantize.ties import Ties
from nnconv.quantize.weights import by_input_channel


def apply_gains(known: Calibrated, ties: Ties, gains: Array) -> Calibrated:
    rescaler = _Rescaler(known, ties, gains.astype(F32))
    graph = rescaler.run()
    named = {x.alias.name: each for x, each in rescaler.gains.items() if x.alias}
    return Calibrated(graph, rescaler.seen, rescaler.needed, named)


class _Rescaler(CalibratedRewriter):
    def __init__(self, known: Calibrated, ties: Ties, gains: Array) -> None:
        super().__init__(known)
        self._ties = ties
        self.gains, self._entering = (
            {x: gains[each] for x, each in numbers.items() if (gains[each] != 1).any()}
            for numbers in (ties.made, ties.entering)
        )
        swishes = [s for s in ties.swishes if s.x in self.gains or s.is_spelled_out]
        self._swishes = {node: swish for swish in swishes for node in swish.nodes}
        self._cut = {s.x: s.closes_at for s in swishes if known.seen[s.x].bounds[0] < s.closes_at}
        self.gains |= {s.x: 6 * gains[ties.of(s.x)] for s in swishes if s.is_hard}

    def statistics_of(self, old: Value) -> Statistics:
        seen = self.old.seen[old].above(self._cut[old]) if old in self._cut else self.old.seen[old]
        return seen.divided(self.gains[old]) if old in self.gains else seen

    def visit(self, node: Node) -> None:
        if node not in self._swishes:
            super().visit(node)
        elif node.output is self._swishes[node].y:
            self.replace(node, self._swish(self._swishes[node]))

    def rewrite(self, node: Node, *inputs: Value) -> tuple[Value, ...] | None:
        if node in self._ties.layers:
            return self._layer(node, *inputs)
        if node in self._ties.plan.floats:
            return self.copy(node, *map(self._restored, node.inputs))
        return None

    def _layer(self, node: Node, x: Value, weights: Value, bias: Value) -> tuple[Value, ...]:
        old = node.inputs[0]
        if old in self._entering:
            with self.as_part_of(old.node):
                x = self._scaled(old, 1 / self._entering[old], self._is_only_for_layers(old))
            self.seen[x] = self.old.seen[old].divided(self._entering[old])
        if (read := self.gains.get(old, self._entering.get(old))) is not None:
            weights = self.b.const(weights.known("") * by_input_channel(node, read, weights.shape))
        if (made := self.gains.get(node.output)) is not None:
            by_filter = made.reshape(-1, *[1] * (weights.rank - 1 - filter_axis(node)))
            weights = self.b.const(weights.known("") / by_filter)
            bias = self.b.const(bias.known("") / made)
        return self.copy(node, x, weights, bias)

    def _is_only_for_layers(self, old: Value) -> bool:
        readers = self.graph.readers(old)
        return old not in self.graph.results and all(n in self._ties.layers for n in readers)

    def _scaled(self, old: Value, factors: Array, may_fold: bool) -> Value:
        """The factor and the offset of a normalization take these for nothing."""
        shift = old.made_by(ops.add) if may_fold else None
        inner = shift.inputs[0] if shift and shift.inputs[1].const is not None else old
        scaling = inner.made_by(ops.mul) if may_fold else None
        is_private = inner is old or self.graph.sole_reader(inner)
        if not (scaling and scaling.inputs[1].const is not None and is_private):
            return self.in_float(self.new(old) * factors)
        y = self.in_float(self._restored(scaling.inputs[0]) * (scaling.inputs[1] * factors))
        return self.in_float(y + shift.inputs[1] * factors) if shift else y

    def _restored(self, old: Value) -> Value:
        x = self.new(old)
        return self.in_float(x * self.gains[old]) if old in self.gains else x

    def _swish(self, swish: Swish) -> Value:
        x, true = self.new(swish.x), self.old.seen[swish.x]
        opening, gate = gate_with_gains(self.b, x, self.gains[swish.x], swish.is_hard)
        if swish.x in self._cut:
            x.alias = None  # its grid will leave out values of the source's tensor
        if swish.is_hard:
            self.seen[gate] = Statistics.spanning(*np.clip([true.lows + 3, true.highs + 3], 0, 6))
        else:
            self.seen[opening], self.seen[gate] = (
                true.unfelt(),
                self.old.seen[swish.nodes[0].output],
            )
        return x * gate
