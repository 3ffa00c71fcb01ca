"""From measured differences to a verdict, and the words that explain it."""

from collections.abc import Sequence

from nnconv.program.model import Layer, Program
from nnconv.reports.text import some
from nnconv.verification.difference import decibels
from nnconv.verification.layers import Measured
from nnconv.verification.outputs import OutputComparison
from nnconv.verification.report import LayerError, OutputError, share_text
from nnconv.verification.tolerances import (
    EXACT,
    LEAST_OUTPUT_DB,
    Precision,
    layer_agrees,
    output_agrees,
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


def outputs_settle_it(outputs: Sequence[OutputComparison], generated: bool) -> bool:
    """Whether they agree so closely, on inputs that move them, that no layer can be wrong."""
    moved = any(each.variation > _LEAST_VARIATION * each.difference.full_scale for each in outputs)
    close = all(each.error <= (0 if each.is_index else EXACT) for each in outputs)
    return close and (moved or not generated)


def judge_layers(measured: Sequence[Measured], precision: Precision) -> tuple[LayerError, ...]:
    """One entry for each source layer, from its noisiest tensor. The noisiest layer is first."""
    layers: dict[Layer, LayerError] = {}
    faulty = {each.layer for each in measured if not layer_agrees(each, precision)}
    for each in sorted(measured, key=lambda each: -each.added):
        so_far = decibels(each.accumulated.noise_ratio) if each.accumulated.count else None
        error, ok = each.own.overall.error, each.layer not in faulty
        entry = LayerError(*each.layer, each.tensor, error, decibels(each.added), so_far, ok)
        layers.setdefault(each.layer, entry)
    return tuple(layers.values())


def verdict(
    outputs: Sequence[OutputError],
    layers: Sequence[LayerError],
    precision: Precision,
    tolerance: float | None,
) -> tuple[bool, str]:
    """`layers` are those that have a say, which is none if the outputs settle the matter."""
    off = [repr(each.name) for each in outputs if not each.ok]
    faulty = [repr(each.name) for each in layers if not each.ok]
    if tolerance is not None:
        limit = f"the tolerance of {tolerance:g}"
        return not off, f"beyond {limit}: {some(off)}" if off else f"within {limit}"
    if faulty:
        return False, f"more error than rounding explains comes from {some(faulty)}"
    if precision == Precision.CALIBRATED:
        if off:
            return False, f"too noisy, at below {LEAST_OUTPUT_DB} dB: {some(off)}"
        return True, "the noise is that of 8 bits; measure accuracy on labelled data too"
    if not off:
        return True, "the outputs agree"
    if not layers:
        return False, f"the outputs differ: {some(off)}"
    return True, f"the outputs differ by rounding alone: all {len(layers):,} layers compared agree"


def causes(
    program: Program,
    outputs: Sequence[OutputError],
    precision: Precision,
    generated: bool,
    by_rounding: bool,
) -> tuple[str, ...]:
    """What the reader should know, if the outputs are not as good as equal."""
    worst = max((each.error for each in outputs), default=0)
    if worst <= EXACT and all(each.ok for each in outputs):
        return ()
    notes = []
    hybrid = [
        repr(name) for each in program.notices if each.kind == "hybrid" for name in each.layers
    ]
    if any(notice.kind == "hybrid" for notice in program.notices):
        notes.append(
            f"the source has hybrid or dynamically quantized layers ({some(hybrid)}). It rounds "
            "their data to 8 bits on each run, and the program computes them in float, which is "
            f"a cause of the difference of {share_text(worst)}."
        )
    if by_rounding:
        notes.append(
            "given the source's own inputs, each layer agrees with it, but the model magnifies "
            "their rounding. To judge the outputs alone, give a tolerance (--tolerance)."
        )
    elif not all(each.ok for each in outputs):
        notes += [f"{each.text}." for each in program.notices if each.kind == "approximation"]
    if generated and precision == Precision.CALIBRATED:
        notes.append("a quantized model is noisier on generated inputs: give real ones (--input).")
    return tuple(notes)
