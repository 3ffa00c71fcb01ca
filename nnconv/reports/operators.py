"""The operator tables, from what `python -m tests.operator_table` has measured."""

import json
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from importlib.resources import files
from typing import Any

from nnconv.errors import InputError
from nnconv.reports.text import some, table

Tables = dict[str, list[dict[str, Any]]]

_TITLES = {"onnx": "ONNX operator", "tflite": "TFLite operator", "nnapi": "NNAPI operation"}
_SOURCES_SHOWN = 6
_INTRODUCTION = """\
# Operators

`python -m tests.operator_table` writes this page, and `nnconv ops` prints the same tables.

Each API level is measured, by converting ONNX's node tests and the models of our own tests at
every level. It is the lowest level at which some form of the operator converted. A level in
brackets is what its most demanding form needed, such as another type, mode or rank.
`nnconv inspect MODEL` gives the answer for one model. An operator whose inputs are all known at
conversion is folded, at any level. "None" means that no sample converted.
"""


def operator_tables(names: Sequence[str] = (), formats: Sequence[str] = ()) -> Tables:
    """The rows whose names hold one of `names`, whatever their letter case and underscores."""
    stored: Tables = json.loads((files("nnconv.reports") / "operators.json").read_bytes())
    tables = {kind: rows for kind, rows in stored.items() if kind in (formats or _TITLES)}
    known = {_plain(row["name"]): row["name"] for rows in tables.values() for row in rows}
    for name in names:
        if not any(_plain(name) in each for each in known):
            near = [known[each] for each in get_close_matches(_plain(name), known)]
            hint = f"; the nearest names are {', '.join(near)}" if near else ""
            raise InputError(f"no operator named {name!r} is converted{hint}")
    wanted = [_plain(name) for name in names] or [""]
    return {
        kind: [row for row in rows if any(name in _plain(row["name"]) for name in wanted)]
        for kind, rows in tables.items()
    }


def operators_text(tables: Tables) -> str:
    return "\n\n".join(table(_cells(kind, rows)) for kind, rows in tables.items() if rows)


def operators_markdown(tables: Tables) -> str:
    parts = [_INTRODUCTION]
    for kind, rows in tables.items():
        header, *body = _cells(kind, rows)
        lines = [header, ["---"] * len(header), *body]
        cells = [[cell.replace("|", "\\|") for cell in line] for line in lines]
        parts.append(f"## {_TITLES[kind]}s\n\n" + "".join(f"| {' | '.join(c)} |\n" for c in cells))
    return "\n".join(parts)


def _cells(kind: str, rows: Iterable[dict[str, Any]]) -> list[list[str]]:
    if kind == "nnapi":
        header = [_TITLES[kind], "API level", "What lowers to it, or why nothing does"]
        return [header] + [
            [
                row["name"],
                str(row["api_level"]),
                some(row["sources"], _SOURCES_SHOWN) or row["unused"],
            ]
            for row in rows
        ]
    header = [_TITLES[kind], "Opsets" if kind == "onnx" else "Kind", "API level", "Limits"]
    return [header] + [[row["name"], row["versions"], _levels(row), row["limits"]] for row in rows]


def _levels(row: dict[str, Any]) -> str:
    lowest, highest = row["api_level"], row["api_level_of_every_form"]
    if lowest is None:
        return "none"
    return f"{lowest} ({highest})" if highest > lowest else str(lowest)


def _plain(name: str) -> str:
    return name.lower().replace("_", "")
