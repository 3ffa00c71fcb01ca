"""How a program fares on drivers, in words. Each `placement` is one of a summary's "drivers"."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import floor
from textwrap import indent
from typing import Any

from nnconv.reports.text import amount, counted, some, table

Placement = dict[str, Any]

_PARTITIONS_IN_A_LINE = 5
_ROWS_SHOWN = 12
_DEVICES = {"driver": "driver", "cpu": "CPU", "interpreter": "IF or WHILE"}


def placement_lines(placements: Sequence[Placement]) -> Iterator[tuple[str, str]]:
    """A label and a fact for each line of an overview."""
    for placement in placements:
        title, parts = _title(placement, placements), placement["partitions"]
        if placement["whole"]:
            yield "driver", f"{title}: whole, by its profile"
            continue
        # Rounded down, so that 100% means all.
        share = floor(placement["multiply_add_share"] * 1000) / 10
        facts = [counted(len(parts), "partition")]
        if any(part["multiply_adds"] for part in parts):
            facts.append(f"{share:g}% of the multiply-adds on the driver")
        facts.append(f"{amount(placement['crossing_bytes'], 'B')} cross")
        yield "driver", f"{title}: {', '.join(facts)}"
        sizes = [f"{_DEVICES[part['device']]} {part['operations']:,}" for part in parts]
        yield "partitions", f"operations in turn: {some(sizes, _PARTITIONS_IN_A_LINE)}"
        yield "on the CPU", some([*dict.fromkeys(x["operation"] for x in placement["refused"])])
        if not placement["compiles"]:
            yield "driver risk", "Android cannot compile a partition with no input or no output"


def partitions_text(placements: Sequence[Placement]) -> str:
    """Each driver's partitions and objections; empty if every driver takes the whole program."""
    sections = []
    for placement in placements:
        if not placement["whole"]:
            body = [_partition_table(placement["partitions"]), *_objections(placement["refused"])]
            sections.append(f"{_title(placement, placements)}\n" + indent("\n".join(body), "  "))
    return "\n\n".join(sections)


def _title(placement: Placement, placements: Sequence[Placement]) -> str:
    has_entries = any(other["entry"] != placement["entry"] for other in placements)
    return placement["driver"] + (f", entry {placement['entry']!r}" if has_entries else "")


def _partition_table(parts: Sequence[dict[str, Any]]) -> str:
    header = ("runs on", "operations", "mult-adds", "layers")
    rows = [
        (
            _DEVICES[part["device"]] + (", in a body" if part["in_body"] else ""),
            f"{part['operations']:,}",
            amount(part["multiply_adds"]) if part["multiply_adds"] else "",
            " to ".join(map(repr, dict.fromkeys((part["first_layer"], part["last_layer"])))),
        )
        for part in parts
    ]
    return table([header, *rows[:_ROWS_SHOWN]], right={1, 2}) + _rest(len(rows))


def _objections(refused: Sequence[dict[str, Any]]) -> Iterator[str]:
    by_rule: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    for refusal in refused:
        layer = refusal["operator"], repr(refusal["layer"])
        by_rule[refusal["rule"]].setdefault(layer, refusal["found"])
    for rule, layers in by_rule.items():
        rows = [(*layer, found) for layer, found in layers.items()]
        yield rule
        yield indent(table(rows[:_ROWS_SHOWN]) + _rest(len(rows)), "  ")


def _rest(count: int) -> str:
    return f"\nand {count - _ROWS_SHOWN:,} more; --json lists all" if count > _ROWS_SHOWN else ""
