"""One HTML file, which needs no other, with a program's graph and its layers."""

from collections.abc import Iterable
from importlib.resources import files
from math import isfinite
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from nnconv.files import replacing
from nnconv.program.model import Layer, Program
from nnconv.program.placement import refused_operations
from nnconv.reports.layers import LayerCost, layer_costs
from nnconv.reports.overview import overview
from nnconv.reports.partitions import Placement, partitions_text
from nnconv.reports.svg import graph_svg, text
from nnconv.reports.text import amount, decibel_text

if TYPE_CHECKING:
    from nnconv.verification import LayerError, Report

_CLEAN_DB = 60
_COST_COLUMNS = ("#", "Layer", "Became", "Precision", "Multiply-adds", "Weights", "Moved")
_ERROR_COLUMNS = ("Own SNR", "SNR so far")


def write_page(path: Path, program: Program, title: str, report: "Report | None" = None) -> None:
    """With the report of `verify`, the page shows the error by layer too."""
    costs = layer_costs(program)
    rows = {Layer(each.name, each.operator, each.module): row for row, each in enumerate(costs)}
    errors = (
        {Layer(e.name, e.operator, e.module): e for e in report.layers}
        if report is not None
        else None
    )
    summary = program.summary()
    facts = overview(program, summary)
    objections = _objections_by_layer(summary["drivers"])
    refused = refused_operations(program)
    graphs = [graph_svg(program, model, rows, refused) for model in reversed(program.models)]
    columns = _COST_COLUMNS + (_ERROR_COLUMNS if errors is not None else ())
    most = max((cost.multiply_adds for cost in costs), default=0)
    page = Template(_resource("page.html")).substitute(
        title=text(title),
        style=_resource("page.css"),
        script=_resource("page.js"),
        facts="\n".join(f"<dt>{text(label)}</dt><dd>{text(fact)}</dd>" for label, fact in facts),
        partitions=_partitions(summary["drivers"]),
        cpu_key='<span class="key cpu">on the CPU</span>' if refused else "",
        verdict=_verdict(report),
        graphs="\n<h2>Body of an IF or WHILE</h2>\n".join(graphs),
        columns="".join(f"<th><button>{name}</button></th>" for name in columns),
        rows="\n".join(
            _row(row, costs[row], most, objections.get(layer, ()))
            + ("" if errors is None else _error_cells(errors.get(layer)))
            + "</tr>"
            for layer, row in rows.items()
        ),
    )
    with replacing(path) as file:
        file.write(page.encode())


def _resource(name: str) -> str:
    return (files("nnconv.reports") / name).read_text(encoding="utf-8")


def _verdict(report: "Report | None") -> str:
    if report is None:
        return '<p class="hint">For the error by layer, use <code>nnconv verify --html</code>.</p>'
    lines = _lines(report.text(layers=0))
    return f'<pre class="{"passed" if report.ok else "failed"}">{lines}</pre>'


def _objections_by_layer(placements: list[Placement]) -> dict[Layer, dict[str, None]]:
    rules: dict[Layer, dict[str, None]] = {}
    for x in (refusal for placement in placements for refusal in placement["refused"]):
        rules.setdefault(Layer(x["layer"], x["operator"], x["module"]), {})[x["rule"]] = None
    return rules


def _partitions(placements: list[Placement]) -> str:
    if not (described := partitions_text(placements)):
        return ""
    return f"<details><summary>Partitions</summary><pre>{_lines(described)}</pre></details>"


def _lines(content: str) -> str:
    return "\n".join(map(text, content.split("\n")))


def _row(row: int, cost: LayerCost, most: int, objections: Iterable[str]) -> str:
    about = " in ".join(filter(None, (cost.operator, cost.module)))
    work = amount(cost.multiply_adds) if cost.multiply_adds else ""
    refusals = "".join(f'<small class="refused">CPU: {text(rule)}</small>' for rule in objections)
    cells = [
        _number(row + 1, -row),
        f'<td class="name"><div>{text(cost.name)}</div><small>{text(about)}</small></td>',
        f'<td class="became">{cost.became}{refusals}</td><td>{" ".join(cost.precision)}</td>',
        _number(work, cost.multiply_adds, cost.multiply_adds / (most or 1)),
        _number(amount(cost.weight_bytes, "B") if cost.weight_bytes else "", cost.weight_bytes),
        _number(amount(cost.bytes_moved, "B"), cost.bytes_moved),
    ]
    return f'<tr data-layer="{row}">{"".join(cells)}'


def _error_cells(error: "LayerError | None") -> str:
    cells = []
    for snr in (error.snr_db, error.accumulated_snr_db) if error else (None, None):
        # Sorted from the top, the noisiest comes first.
        noise = -999.0 if snr is None else -snr if isfinite(snr) else -998.0 if snr > 0 else 999.0
        cells.append(_number(decibel_text(snr), noise, 1 + noise / _CLEAN_DB, "noise"))
    return "".join(cells)


def _number(shown: object, order: float, bar: float = 0, kind: str = "cost") -> str:
    style = f' style="--bar:{min(bar, 1):.0%}"' if bar > 0 else ""
    return f'<td class="{kind}" data-order="{order:g}"{style}>{shown}</td>'
