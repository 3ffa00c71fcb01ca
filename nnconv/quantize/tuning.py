"""Fit a calibrated graph to 8 bits: its gains, the rounding of its weights, and its biases."""

from collections.abc import Iterable, Mapping, Sequence

from nnconv.ir.graph import Graph
from nnconv.ir.runner import run_pass
from nnconv.lowering import Target
from nnconv.progress import Progress, announce, track
from nnconv.quantize.calibrated import Calibrated
from nnconv.quantize.drift import measure_drifts
from nnconv.quantize.effects import companions, with_companions
from nnconv.quantize.eight_bits import EightBits, needing_float_on_samples
from nnconv.quantize.equalization import choose_gains, noises
from nnconv.quantize.gains import apply_gains
from nnconv.quantize.hazards import has_weights
from nnconv.quantize.marking import Corrections
from nnconv.quantize.plan import Plan, by_layer
from nnconv.quantize.rounding import Rounding
from nnconv.quantize.running import Sample, Seen, inner_values
from nnconv.quantize.sensitivity import sense
from nnconv.quantize.settings import Settings
from nnconv.quantize.statistics import Statistics
from nnconv.quantize.ties import Ties
from nnconv.quantize.tokens import TokenScales, scale_tokens

_FEWEST_SAMPLES = 4  # from which to tell how channels differ
_MOST_FOR_DRIFTS = 16


def tune(
    target: Target,
    settings: Settings,
    graph: Graph,
    seen: Seen,
    samples: Sequence[Sample],
    kept: Mapping[str, str],
    progress: Progress | None,
) -> EightBits:
    joined = companions(graph)
    kept = with_companions(kept, joined)
    needed = needing_float_on_samples(graph, target, seen, settings.allow_float)
    known, are_enough = Calibrated(graph, seen, needed, {}), len(samples) >= _FEWEST_SAMPLES
    announce(progress, "Equalizing")
    equalizes = settings.equalize and are_enough
    tokens = TokenScales(Plan(graph, target, needed, by_layer(graph, kept)))
    sense(graph, seen, samples, tokens.feel)
    if equalizes and (uneven := tokens.worth_it(known)):
        known = run_pass(scale_tokens, known, tokens, uneven, samples)
    counted = known.seen
    if equalizes:
        known = _equalized(target, known, kept)
    plan = Plan(known.graph, target, known.needed, {})
    layers = [n for n in plan.graph.nodes if n.op.is_layer and has_weights(n) and plan.in_8_bits(n)]
    rounding = Rounding(layers if settings.fit_rounding else ())
    known = _seen_again(known, counted, rounding, track(samples, progress, "Rounding weights"))
    form = EightBits(target, known, joined, settings.range_method)
    form.corrections = Corrections(rounding)
    if settings.correct_biases:
        some = samples[:_MOST_FOR_DRIFTS]
        drifts = measure_drifts(plan, target, form.grids, some) if are_enough else {}
        form.corrections = Corrections(rounding, known.seen, drifts)
    return form


def _equalized(target: Target, known: Calibrated, kept: Mapping[str, str]) -> Calibrated:
    graph, seen, needed, _ = known
    ties = Ties(Plan(graph, target, needed, {}))
    found = noises(ties, Plan(graph, target, needed, by_layer(graph, kept)), seen)
    gains = choose_gains(ties, list(found.values()), seen)
    return known if gains is None else run_pass(apply_gains, known, ties, gains)


def _seen_again(
    known: Calibrated, first: Seen, rounding: Rounding, samples: Iterable[Sample]
) -> Calibrated:
    """Gains keep the extremes of all samples, but the histograms must be taken anew."""
    unchanged = set(first.values())
    again = {x: Statistics(len(s.lows)) for x, s in known.seen.items() if s not in unchanged}
    values = [*again, *rounding.inputs]
    for arrays in inner_values(known.graph, values, samples) if values else ():
        rounding.add(arrays)
        for x, statistics in again.items():
            statistics.count(arrays[x])
    counted = {x: known.seen[x].with_histogram_of(each) for x, each in again.items()}
    return known._replace(seen={**known.seen, **counted})
