"""A model's graph as SVG. All text is escaped here."""

from collections.abc import Container, Mapping
from html import escape

from nnconv.program.layers import layers_of
from nnconv.program.model import Layer, Program
from nnconv.reports.drawing import Box, Edge, lay_out
from nnconv.reports.operands import named_inputs, operand_names, type_text
from nnconv.reports.text import printable
from nnconv.spec.graph import Model, Operand

_WIDTH, _HEIGHT, _ACROSS, _DOWN, _MARGIN = 200, 36, 224, 58, 48
_LETTERS = 28
_VALUES_SHOWN = 8


def graph_svg(
    program: Program, model: Model, rows: Mapping[Layer, int], refused: Container[tuple[Model, int]]
) -> str:
    """Each operation carries its layer's number in `rows`, which ties it to the table."""
    boxes, edges = lay_out(model)
    layers = layers_of(program, model)
    parts = [_edge(edge) for edge in edges]
    for box in boxes:
        if box.kind == "operation":
            layer = layers[box.place]
            parts.append(_operation(model, box, layer, rows[layer], (model, box.place) in refused))
        else:
            parts.append(_terminal(program, model, box))
    width = max(box.column for box in boxes) * _ACROSS + _WIDTH + 2 * _MARGIN if boxes else 0
    height = max(box.row for box in boxes) * _DOWN + _HEIGHT + 2 * _MARGIN if boxes else 0
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    return f"<svg {size}>\n" + "\n".join(parts) + "\n</svg>"


def text(value: object) -> str:
    return escape(printable(str(value)))


def _operation(model: Model, box: Box, layer: Layer, row: int, on_cpu: bool) -> str:
    operation = model.operations[box.place]
    results = [model.operands[index].type for index in operation.outputs]
    details = [f"{operation.code.name}, from {layer.operator} {layer.name}"]
    for name, index in named_inputs(model, operation):
        details.append(f"{name}: {_operand_text(model.operands[index])}")
    details += [f"output: {type_text(result)}" for result in results]
    style = "exact"
    if results and (results[0].scale or results[0].dtype.kind == "f"):
        style = "quantized" if results[0].scale else results[0].dtype.name
    style += " cpu" if on_cpu else ""
    return _box(
        box, f'class="op {style}" data-layer="{row}"', operation.code.name, layer.name, details
    )


def _terminal(program: Program, model: Model, box: Box) -> str:
    is_input = box.kind == "input"
    operand = model.operands[(model.inputs if is_input else model.outputs)[box.place]].type
    names = operand_names(program, is_input)
    name = names[box.place] if model is program.model else f"{box.kind} {box.place}"
    details = [f"{box.kind} {name}", type_text(operand)]
    return _box(box, 'class="port"', name, f"{operand.dtype}{list(operand.shape)}", details)


def _operand_text(operand: Operand) -> str:
    if operand.model is not None:
        return f"a body of {len(operand.model.operations)} operations"
    if operand.value is not None and operand.value.size <= _VALUES_SHOWN:
        return str(operand.value.tolist())
    return type_text(operand.type) + ("" if operand.value is None else ", constant")


def _box(box: Box, attributes: str, heading: str, caption: str, details: list[str]) -> str:
    x, y = _corner(box)
    tooltip = "\n".join(map(text, details))
    return (
        f'<g {attributes} transform="translate({x} {y})"><title>{tooltip}</title>'
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="5"/>'
        f'<text x="8" y="15">{text(_shortened(heading))}</text>'
        f'<text x="8" y="29" class="caption">{text(_shortened(caption))}</text></g>'
    )


def _edge(edge: Edge) -> str:
    (x1, y1), (x2, y2) = _corner(edge.start), _corner(edge.end)
    if edge.end.row - edge.start.row == 1:
        x1, x2, y1 = x1 + _WIDTH // 2, x2 + _WIDTH // 2, y1 + _HEIGHT
        middle = (y1 + y2) // 2
        return f'<path d="M{x1} {y1}C{x1} {middle} {x2} {middle} {x2} {y2}"/>'
    # A longer edge runs down the gap to the left of its start, clear of every box.
    lane, gap = x1 - 6 - edge.operand % 4 * 4, y2 - (_DOWN - _HEIGHT) // 2
    return f'<path d="M{x1} {y1 + _HEIGHT // 2}H{lane}V{gap}H{x2 + _WIDTH // 4}V{y2}"/>'


def _corner(box: Box) -> tuple[int, int]:
    return _MARGIN + box.column * _ACROSS, _MARGIN // 2 + box.row * _DOWN


def _shortened(name: str) -> str:
    """The end of a layer's name tells more than its start."""
    return name if len(name) <= _LETTERS else f"…{name[1 - _LETTERS :]}"
