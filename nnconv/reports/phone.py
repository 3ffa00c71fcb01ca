"""The text of `nnconv deploy`: how a program fares on each device of a phone."""

from collections.abc import Iterator
from statistics import median
from textwrap import indent
from typing import TYPE_CHECKING

from nnconv.reports.text import counted, table

if TYPE_CHECKING:
    from nnconv.verification.phone import DeviceTrial, Trial

_LAYERS_SHOWN = 12
_ONLY_REFERENCE = (
    "This phone has only nnapi-reference, Android's own CPU code: NNAPI will not accelerate "
    "anything on it.\nThe CPU kernels of LiteRT or onnxruntime are likely to be faster."
)


def trial_text(trial: "Trial") -> str:
    parts = [trial.phone]
    for tried in trial.devices:
        parts.append(_title(tried) + "\n" + indent("\n".join(_findings(trial, tried)), "  "))
    if trial.only_reference:
        parts.append(_ONLY_REFERENCE)
    if not any(each.timing for each in trial.devices):
        parts.append("FAILED: the program did not run")
    elif not trial.ok:
        parts.append("FAILED: a device's results are too far from the bundled executor's")
    return "\n\n".join(parts)


def _title(tried: "DeviceTrial") -> str:
    if device := tried.device:
        return f"{device.name} ({device.type.name.lower()}, feature level {device.feature_level})"
    if tried.among:
        return f"{' and '.join(tried.among)} together"
    return "NNAPI's own choice of devices, with the CPU for what they refuse"


def _findings(trial: "Trial", tried: "DeviceTrial") -> Iterator[str]:
    if tried.refused:
        yield f"refuses {tried.refused.total()} of {counted(trial.operations, 'operation')}:"
        rows = [
            (repr(layer.name), layer.operator, name if count == 1 else f"{count} × {name}")
            for (layer, name), count in tried.refused.items()
        ]
        yield indent(table(rows[:_LAYERS_SHOWN]), "  ")
        if len(rows) > _LAYERS_SHOWN:
            yield f"  and {len(rows) - _LAYERS_SHOWN} more; --json lists all"
    if tried.failure:
        yield f"failed {tried.failure}"
    if timing := tried.timing:
        runs = [seconds * 1e3 for seconds in timing.runs]
        spread = f"{min(runs):.3f} to {max(runs):.3f} over {counted(len(runs), 'run')}"
        lines = [
            ("compile", f"{timing.compile * 1e3:.3f} ms"),
            ("first run", f"{timing.warmup[0] * 1e3:.3f} ms"),
            ("run", f"median {median(runs):.3f} ms, {spread}"),
        ]
        if timing.hardware:
            lines.append(("on hardware", f"median {median(timing.hardware) * 1e3:.3f} ms"))
        for name, error in tried.errors.items():
            measure = "of the indices" if name in tried.indices else "of full scale"
            lines.append(
                ("error", f"{error:.2g} {measure} in {name!r}, against the bundled executor")
            )
        yield table(lines)
        if not trial.is_accurate(tried):
            yield "this error is too large"
