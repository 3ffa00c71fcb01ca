"""Fit a calibrated graph to 8 bits: its gains, the rounding of its weights, and its biases."""

from collections.abc import Mapping, Sequence

from nnconv.ir.runner import run_pass
from nnconv.lowering import Target
from nnconv.progress import Progress, announce, track
from nnconv.quantize.eight_bits import EightBits, needing_float_on_samples
from nnconv.quantize.equalization import choose_gains, noises
from nnconv.quantize.gains import Calibrated, apply_gains
from nnconv.quantize.running import Sample, Seen, Trial, observe
from nnconv.quantize.sensitivity import sensitivities
from nnconv.quantize.settings import Settings
from nnconv.quantize.ties import Ties

_FEWEST_SAMPLES = 4  # from which to tell how channels differ
_MOST_FOR_DRIFTS = 16


def tune(
    target: Target,
    settings: Settings,
    seen: Seen,
    trial: Trial,
    kept: Mapping[str, str],
    progress: Progress | None,
) -> EightBits:
    graph, samples = trial.graph, trial.samples
    needed = needing_float_on_samples(graph, target, seen, settings.allow_float)
    form = EightBits(target, settings, Calibrated(graph, seen, needed, {}))
    if settings.equalize and len(samples) >= _FEWEST_SAMPLES:
        announce(progress, "Equalizing")
        ties, felt = Ties(form.plan({})), sensitivities(graph, samples)
        found = noises(ties, form.plan(kept), seen, felt)
        if (gains := choose_gains(ties, list(found.values()), seen)) is not None:
            even = run_pass(apply_gains, ties, gains, seen, needed)
            form = EightBits(target, settings, _recounted(even, seen, samples))
    if settings.fit_rounding:
        form.fit_rounding(track(samples, progress, "Rounding weights"))
    if settings.correct_biases and len(samples) >= _FEWEST_SAMPLES:
        form.fit_drifts(samples[:_MOST_FOR_DRIFTS])
    return form


def _recounted(even: Calibrated, before: Seen, samples: Sequence[Sample]) -> Calibrated:
    """Gains keep the extremes of all samples, but a histogram must be taken again."""
    unchanged = set(before.values())
    again = observe(
        even.graph, [x for x, old in even.seen.items() if old not in unchanged], samples
    )
    counted = {x: even.seen[x].with_histogram_of(new) for x, new in again.items()}
    return even._replace(seen={**even.seen, **counted})
