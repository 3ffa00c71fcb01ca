"""A first look at the outputs of a run."""

from collections.abc import Mapping
from math import isfinite
from typing import Any

import numpy as np

from nnconv.data.labels import FILE, file_of_entry
from nnconv.program.model import Program
from nnconv.spec.graph import Array

_VALUES_SHOWN = 8
_LARGEST_SHOWN = 3


def describe_outputs(program: Program, outputs: Mapping[str, Array]) -> list[dict[str, Any]]:
    """As JSON values: a small output whole, and of any other its range and largest elements."""
    described = []
    for name, array in outputs.items():
        flat = array.reshape(-1)
        entry: dict[str, Any] = {"name": name, "shape": [*array.shape], "dtype": array.dtype.name}
        if flat.size <= _VALUES_SHOWN:
            entry["values"] = [_number(value) for value in flat]
        else:
            entry["min"], entry["max"] = _number(flat.min()), _number(flat.max())
        if flat.size > 1 and flat.size == array.shape[-1] and array.dtype.kind != "b":
            entry["largest"] = _largest(flat, _labels(program, flat.size))
        described.append(entry)
    return described


def outputs_text(described: list[dict[str, Any]]) -> str:
    lines = []
    for entry in described:
        if "values" in entry:
            content = f"= {', '.join(map(_shown, entry['values']))}"
        else:
            content = f"from {_shown(entry['min'])} to {_shown(entry['max'])}"
        lines.append(f"{entry['name']!r}: {entry['dtype']}{entry['shape']} {content}")
        for each in entry.get("largest", ()):
            lines.append(f"  [{each['index']}] {_shown(each['value'])} {each['label']}".rstrip())
    return "\n".join(lines)


def _largest(scores: Array, labels: list[str]) -> list[dict[str, Any]]:
    order = np.argsort(-scores.astype(np.float64), kind="stable")[:_LARGEST_SHOWN].tolist()
    return [{"index": at, "value": _number(scores[at]), "label": labels[at]} for at in order]


def _labels(program: Program, count: int) -> list[str]:
    """The lines of a label file that the program carries, if it has one for each class."""
    for name in (file_of_entry(program.name), FILE, *program.metadata):
        content = program.metadata.get(name, b"")
        lines = content.decode(errors="replace").splitlines() if "label" in name.lower() else []
        if len(lines) == count:
            return lines
    return [""] * count


def _number(value: np.generic) -> Any:
    """JSON has no NaN or infinity, so those become text."""
    number = value.item()
    return number if isfinite(number) else str(number)


def _shown(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)
