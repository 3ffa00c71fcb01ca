"""Compute a graph in 8 bits: calibrate it once, then write it with any layers kept in float."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from nnconv.ir.graph import Graph
from nnconv.ir.runner import run_pass
from nnconv.lowering import Target, emit
from nnconv.program.gains import gain_options
from nnconv.program.model import Program
from nnconv.quantize.drift import measure_drifts, still_valid
from nnconv.quantize.floats import explain_floats
from nnconv.quantize.gains import Calibrated
from nnconv.quantize.grids import Grids, float_by_data, values_to_observe
from nnconv.quantize.hazards import Reasons, has_weights
from nnconv.quantize.marking import Corrections, mark
from nnconv.quantize.plan import AFTER, BESIDE, Plan, by_layer, needing_float, only_moves
from nnconv.quantize.rounding import Rounding
from nnconv.quantize.running import Sample, Seen, observe
from nnconv.quantize.settings import Settings


def calibrate(graph: Graph, target: Target, samples: Iterable[Sample]) -> Seen:
    plan = Plan(graph, target, needing_float(graph, target), {})
    return observe(graph, values_to_observe(plan), samples)


def needing_float_on_samples(
    graph: Graph, target: Target, seen: Seen, allow_float: bool
) -> Reasons:
    needed = needing_float(graph, target)
    for node in graph.nodes:
        if not all(seen[x].is_finite for x in node.inputs + node.outputs if x in seen):
            needed.setdefault(node, "on the samples, its values are not all finite")
    if allow_float:
        needed |= float_by_data(Plan(graph, target, needed, {}), target, seen)
    return needed


class EightBits:
    def __init__(self, target: Target, settings: Settings, calibrated: Calibrated) -> None:
        self.graph, self.seen, self._needed, self._gains = calibrated
        self._target = target
        self._grids = Grids(self.graph, target, self.seen, settings.range_method)
        self.corrections = Corrections(means=self.seen if settings.correct_biases else {})

    def fit_rounding(self, samples: Iterable[Sample]) -> None:
        """Until this is called, each weight goes to its nearest code."""
        layers = [n for n in self.graph.nodes if n.op.is_layer and has_weights(n)]
        rounding = Rounding(self.graph, filter(self.plan({}).in_8_bits, layers), samples)
        self.corrections = replace(self.corrections, rounding=rounding)

    def fit_drifts(self, samples: Sequence[Sample]) -> None:
        drifts = measure_drifts(self.plan({}), self._target, self._grids, samples)
        self.corrections = replace(self.corrections, drifts=drifts)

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
        drifts = still_valid(self.corrections.drifts, self.graph, by_layer(self.graph, kept))
        corrections = replace(self.corrections, drifts=drifts)
        marked = run_pass(mark, plan, self._target, self._grids, corrections)
        program = run_pass(emit, marked, self._target, in_float=lambda n: n.origin.name in kept)
        causes = sorted(plan.floats.items(), key=lambda pair: pair[1] not in (BESIDE, AFTER))
        program = explain_floats(program, {n.origin.name: why for n, why in causes}, in_half=False)
        return replace(program, options=gain_options(self._gains))
