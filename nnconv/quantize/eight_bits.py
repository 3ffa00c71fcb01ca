"""Compute a graph in 8 bits: calibrate it once, then write it with any layers kept in float."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from nnconv.errors import UnsupportedError
from nnconv.ir.graph import Graph
from nnconv.lowering import Target, emit
from nnconv.program.model import Program
from nnconv.quantize.floats import explain_floats
from nnconv.quantize.grids import Grids, float_by_data, values_to_observe
from nnconv.quantize.hazards import has_weights
from nnconv.quantize.marking import mark
from nnconv.quantize.plan import AFTER, BESIDE, Plan, by_layer, needing_float, only_moves
from nnconv.quantize.rounding import Rounding
from nnconv.quantize.running import Sample, Seen, observe
from nnconv.quantize.settings import Settings


def calibrate(graph: Graph, target: Target, samples: Iterable[Sample]) -> Seen:
    plan = Plan(graph, target, needing_float(graph, target), {})
    return observe(graph, values_to_observe(plan), samples)


class EightBits:
    """`gains` are those by which equalization has changed the graph's tensors."""

    def __init__(
        self,
        target: Target,
        settings: Settings,
        graph: Graph,
        seen: Seen,
        gains: Mapping[str, list[float]] | None = None,
    ) -> None:
        self.graph, self._target, self._gains = graph, target, gains
        self._needed = needing_float(graph, target)
        for node in graph.nodes:
            if not all(seen[x].is_finite for x in node.inputs + node.outputs if x in seen):
                self._needed.setdefault(node, "on the samples, its values are not all finite")
        if settings.allow_float:
            self._needed |= float_by_data(self.plan({}), target, seen)
        self._grids = Grids(graph, target, seen, settings.range_method)
        self._means = seen if settings.correct_biases else {}
        self._rounding = Rounding(graph, (), ())

    def fit_rounding(self, samples: Iterable[Sample]) -> None:
        """Until this is called, each weight goes to its nearest code."""
        plan = self.plan({})
        layers = [n for n in self.graph.nodes if n.op.is_layer and has_weights(n)]
        self._rounding = Rounding(self.graph, filter(plan.in_8_bits, layers), samples)

    @property
    def layers(self) -> list[str]:
        """The source layers that round their results."""
        plan = self.plan({})
        nodes = [n for n in self.graph.nodes if plan.in_8_bits(n) and not plan.is_activation(n)]
        return list(dict.fromkeys(node.origin.name for node in nodes if not only_moves(node)))

    def plan(self, kept: Mapping[str, str]) -> Plan:
        return Plan(self.graph, self._target, self._needed, by_layer(self.graph, kept))

    def program(self, kept: Mapping[str, str]) -> Program:
        """`kept` gives, by name, the reason for each further layer that stays in float."""
        plan = self.plan(kept)
        marked = mark(plan, self._target, self._grids, self._rounding, self._means)
        try:
            program = emit(marked, self._target, in_float=lambda node: node.origin.name in kept)
        except UnsupportedError as error:
            # With no QUANTIZE, an operation that the lowering leaves in float stops what follows.
            stuck = {blocker.name: AFTER for blocker in error.blockers if blocker.name not in kept}
            if not stuck:
                raise
            return self.program({**kept, **stuck})
        causes = sorted(plan.floats.items(), key=lambda pair: pair[1] not in (BESIDE, AFTER))
        program = explain_floats(program, {n.origin.name: why for n, why in causes}, in_half=False)
        return replace(program, options={"channel_gains": self._gains} if self._gains else {})
