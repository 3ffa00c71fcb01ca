"""Tell the user what quantization has cost, and what to try if that is much."""

from collections.abc import Sequence
from math import log10

from nnconv.program.model import Notice
from nnconv.quantize.holding import FEWEST_TO_KEEP_APART
from nnconv.quantize.settings import Settings

_FAR = 0.1
_MOST_BLAMED = 5
_FEW_SAMPLES = 16


def error_notice(error: float, samples: int, settings: Settings, worst: Sequence[str]) -> Notice:
    """`worst` are the quantized layers, the most harmful first."""
    text = f"on {samples} of the calibration samples, the RMS error is {error:.2%}"
    if error <= _FAR or settings.error_budget is not None:
        return Notice("quantization", text)
    remedies = [
        *["leave out equalize=False (--no-equalize)"] * (not settings.equalize),
        *["give more samples"] * (samples < _FEW_SAMPLES),
        "set error_budget= (--error-budget)",
        *["name the most harmful layers in keep_float= (--keep-float)"] * bool(worst),
    ]
    text += f" ({-20 * log10(error):.0f} dB), which is far from float; {', or '.join(remedies)}"
    return Notice("quantization", text, tuple(worst[:_MOST_BLAMED]))


def budget_notice(error: float, apart: int, settings: Settings) -> Notice:
    found = f"the metric is {error:.3g}" if settings.metric else f"the RMS error is {error:.2%}"
    if apart:
        return Notice("quantization", f"on {apart} samples kept apart from calibration, {found}")
    doubt = f"give {FEWEST_TO_KEEP_APART} or more, so that some can be kept apart to judge it"
    return Notice(
        "quantization", f"the budget is met on the calibration samples, where {found}; {doubt}"
    )
