"""One HTML file, which needs no other, with a program's graph and its layers."""

from importlib.resources import files
from math import isfinite
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from nnconv.files import replacing
from nnconv.program.model import Layer, Program
from nnconv.reports.layers import LayerCost, layer_costs
from nnconv.reports.overview import overview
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
    facts = overview(program, program.summary())
    graphs = [graph_svg(program, model, rows) for model in reversed(program.models)]
    columns = _COST_COLUMNS + (_ERROR_COLUMNS if errors is not None else ())
    most = max((cost.multiply_adds for cost in costs), default=0)
    page = Template(_resource("page.html")).substitute(
        title=text(title),
        style=_resource("page.css"),
        script=_resource("page.js"),
        facts="\n".join(f"<dt>{text(label)}</dt><dd>{text(fact)}</dd>" for label, fact in facts),
        verdict=_verdict(report),
        graphs="\n<h2>Body of an IF or WHILE</h2>\n".join(graphs),
        columns="".join(f"<th><button>{name}</button></th>" for name in columns),
        rows="\n".join(
            _row(row, costs[row], most, None if errors is None else _error_cells(errors.get(layer)))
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
    lines = "\n".join(map(text, report.text(layers=0).split("\n")))
    return f'<pre class="{"passed" if report.ok else "failed"}">{lines}</pre>'


def _row(row: int, cost: LayerCost, most: int, error_cells: str | None) -> str:
    about = " in ".join(filter(None, (cost.operator, cost.module)))
    work = amount(cost.multiply_adds) if cost.multiply_adds else ""
    cells = [
        _number(row + 1, -row),
        f'<td class="name"><div>{text(cost.name)}</div><small>{text(about)}</small></td>',
        f"<td>{cost.became}</td><td>{' '.join(cost.precision)}</td>",
        _number(work, cost.multiply_adds, cost.multiply_adds / (most or 1)),
        _number(amount(cost.weight_bytes, "B") if cost.weight_bytes else "", cost.weight_bytes),
        _number(amount(cost.bytes_moved, "B"), cost.bytes_moved),
    ]
    return f'<tr data-layer="{row}">{"".join(cells)}{error_cells or ""}</tr>'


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
