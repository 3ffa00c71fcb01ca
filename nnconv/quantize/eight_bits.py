"""Compute a graph in 8 bits: calibrate it once, then write it with any layers kept in float."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from nnconv.ir.graph import Graph
from nnconv.ir.runner import run_pass
from nnconv.lowering import Target, emit
from nnconv.program.model import Program
from nnconv.program.tuning import effect_options, gain_options
from nnconv.quantize.calibrated import Calibrated
from nnconv.quantize.drift import still_valid
from nnconv.quantize.effects import Companions, Effects, causes_in_8_bits, with_companions
from nnconv.quantize.floats import explain_floats
from nnconv.quantize.grids import Grids, float_by_data, values_to_observe
from nnconv.quantize.hazards import Reasons
from nnconv.quantize.marking import Corrections, mark
from nnconv.quantize.plan import AFTER, BESIDE, Plan, by_layer, needing_float
from nnconv.quantize.running import Sample, Seen, observe
from nnconv.quantize.sensitivity import float_results


def calibrate(graph: Graph, target: Target, samples: Iterable[Sample]) -> Seen:
    plan = Plan(graph, target, needing_float(graph, target), {})
    return observe(graph, values_to_observe(plan) + float_results(graph), samples)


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
    """`corrections` are fitted by `tune`."""

    def __init__(
        self, target: Target, calibrated: Calibrated, joined: Companions, range_method: str
    ) -> None:
        self.graph, self._seen, self._needed, self._gains = calibrated
        self._target, self._joined = target, joined
        self.grids = Grids(self.graph, target, self._seen, range_method)
        self.corrections = Corrections()

    @cached_property
    def effects(self) -> Effects:
        return Effects(causes_in_8_bits(self._plan({}), self.grids, self._seen, self._joined))

    def _plan(self, kept: Mapping[str, str]) -> Plan:
        return Plan(self.graph, self._target, self._needed, by_layer(self.graph, kept))

    def program(self, kept: Mapping[str, str]) -> Program:
        """`kept` gives, by name, the reason for each further layer that stays in float."""
        kept = with_companions(kept, self._joined)
        plan = self._plan(kept)
        drifts = still_valid(self.corrections.drifts, self.graph, by_layer(self.graph, kept))
        corrections = replace(self.corrections, drifts=drifts)
        marked = run_pass(mark, plan, self._target, self.grids, corrections)
        program = run_pass(emit, marked, self._target, in_float=lambda n: n.origin.name in kept)
        causes = sorted(plan.floats.items(), key=lambda pair: pair[1] not in (BESIDE, AFTER))
        program = explain_floats(program, {n.origin.name: why for n, why in causes}, in_half=False)
        effects = self.effects.by_layer.items()
        blamed = {self._joined.get(name, (name,)): x for name, x in effects if name not in kept}
        return replace(program, options=gain_options(self._gains) | effect_options(blamed))
