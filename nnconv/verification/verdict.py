"""From measured differences to a verdict, and the words that explain it."""

from collections.abc import Iterator, Sequence

from nnconv.program.model import Layer, Program
from nnconv.reports.text import some
from nnconv.verification.difference import decibels
from nnconv.verification.layers import Measured
from nnconv.verification.outputs import Comparison, OutputComparison
from nnconv.verification.report import LayerError, OutputError, Verdict, share_text
from nnconv.verification.tolerances import (
    EXACT,
    Precision,
    layer_agrees,
    output_agrees,
    what_passes,
)

# An output that moves less than this from one input to the next says little of the weights.
_LEAST_VARIATION = 10 * EXACT


def judge_outputs(
    outputs: Sequence[OutputComparison], precision: Precision, tolerance: float | None
) -> tuple[OutputError, ...]:
    return tuple(
        OutputError(
            output.port.name,
            output.error,
            decibels(output.difference.noise_ratio),
            output.is_index,
            output_agrees(output, precision) if tolerance is None else output.error <= tolerance,
        )
        for output in outputs
    )


def outputs_settle_it(compared: Comparison, generated: bool) -> bool:
    """Whether they agree so closely, on inputs that move them, that no layer can be wrong."""
    outputs = compared.outputs
    if compared.moved or compared.marginal or any(each.unpaired for each in outputs):
        return False
    moved = any(each.variation > _LEAST_VARIATION * each.difference.full_scale for each in outputs)
    close = all(each.error <= (0 if each.is_index else EXACT) for each in outputs)
    return close and (moved or not generated)


def judge_layers(
    measured: Sequence[Measured], precision: Precision, of_floats: Precision
) -> tuple[LayerError, ...]:
    """One entry for each source layer, from its noisiest tensor. The noisiest layer is first."""
    layers: dict[Layer, LayerError] = {}
    faulty = {each.layer for each in measured if not layer_agrees(each, precision, of_floats)}
    for each in sorted(measured, key=lambda each: -each.added):
        so_far = decibels(each.accumulated.noise_ratio) if each.accumulated.count else None
        error, ok = each.own.overall.error, each.layer not in faulty
        entry = LayerError(*each.layer, each.tensor, error, decibels(each.added), so_far, ok)
        layers.setdefault(each.layer, entry)
    return tuple(layers.values())


def verdict(
    compared: Comparison,
    outputs: Sequence[OutputError],
    layers: Sequence[LayerError],
    precision: Precision,
    tolerance: float | None,
    generated: bool,
) -> tuple[Verdict, str]:
    """`layers` are those that have a say, which is none if the outputs settle the matter."""
    off = [repr(each.name) for each in outputs if not each.ok]
    faulty = [repr(each.name) for each in layers if not each.ok]
    if tolerance is not None and off:
        return Verdict.FAILED, f"beyond the tolerance of {tolerance:g}: {some(off)}"
    if faulty:
        return Verdict.FAILED, f"more error than rounding explains comes from {some(faulty)}"
    if blank := [repr(each.port.name) for each in compared.outputs if not each.has_numbers]:
        cause = f"the source gives only NaN or nothing in {some(blank)}"
        return Verdict.INCONCLUSIVE, f"{cause}; give inputs that it is made for (--input)"
    if tolerance is not None:
        return Verdict.PASSED, f"within the tolerance of {tolerance:g}"
    if off and precision == Precision.CALIBRATED and not generated:
        return Verdict.FAILED, f"8 bits leave too much noise in {some(off)}"
    if off:
        agreed = f"each of the {len(layers):,} layers compared agrees by itself"
        return Verdict.INCONCLUSIVE, f"{agreed}, but the outputs do not: {some(off)}"
    if precision == Precision.CALIBRATED:
        return Verdict.PASSED, "the noise is that of 8 bits; measure accuracy on labelled data too"
    return Verdict.PASSED, "the outputs agree"


def causes(
    program: Program,
    compared: Comparison,
    outputs: Sequence[OutputError],
    precision: Precision,
    tolerance: float | None,
    generated: bool,
) -> tuple[str, ...]:
    """What the reader should know, if the outputs are not as good as equal."""
    notes = list(_detection_notes(compared))
    worst, agree = max((each.error for each in outputs), default=0), all(e.ok for e in outputs)
    if tolerance is None and precision != Precision.FLOAT32:
        notes.append(f"at this precision, a pass allows {what_passes(precision)}.")
    if worst <= EXACT and agree:
        return tuple(notes)
    if program.hybrid_layers:
        hybrid = [repr(name) for name in program.hybrid_layers if name]
        notes.insert(
            0,
            f"the source has hybrid or dynamically quantized layers ({some(hybrid)}). It rounds "
            "their data to 8 bits on each run, and the program computes them in float, which is "
            f"a cause of the difference of {share_text(worst)}.",
        )
    if not agree:
        notes += [f"{each.text}." for each in program.notices if each.kind == "approximation"]
    if generated and precision == Precision.CALIBRATED:
        notes.append("a quantized model is noisier on generated inputs: give real ones (--input).")
    return tuple(notes)


def _detection_notes(compared: Comparison) -> Iterator[str]:
    counts = {
        "changed places with others of near-equal score": compared.moved,
        "tied for the last place and were not compared": compared.marginal,
        "of the source's were not found": max((e.unpaired for e in compared.outputs), default=0),
    }
    if found := [f"{count:,} {what}" for what, count in counts.items() if count]:
        yield f"detections are compared as sets: {'; '.join(found)}."
