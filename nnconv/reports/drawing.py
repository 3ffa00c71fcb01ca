"""Where each operation of a model goes in a picture that is read from top to bottom."""

from collections import defaultdict
from statistics import median_low
from typing import NamedTuple

from nnconv.spec.graph import Model

# Longer edges, such as those of a mask that every block reads, do not pull on a box.
_NEAR = 2


class Box(NamedTuple):
    """`kind` is "input", "operation" or "output", and `place` its number among those."""

    kind: str
    place: int
    row: int
    column: int


class Edge(NamedTuple):
    start: Box
    end: Box
    operand: int


def lay_out(model: Model) -> tuple[list[Box], list[Edge]]:
    """Each box lies below all that it reads, and as nearly under them as there is room."""
    taken: dict[int, set[int]] = defaultdict(set)
    makers: dict[int, Box] = {}
    boxes: list[Box] = []
    edges: list[Edge] = []
    inputs = {operand: place for place, operand in enumerate(model.inputs)}

    def put(kind: str, place: int, row: int, column: int) -> Box:
        while column in taken[row]:
            column += 1
        taken[row].add(column)
        boxes.append(Box(kind, place, row, column))
        return boxes[-1]

    def add(kind: str, place: int, operands: tuple[int, ...]) -> Box:
        row = max((makers[index].row + 1 for index in operands if index in makers), default=1)
        near = [makers[i].column for i in operands if i in makers and row - makers[i].row <= _NEAR]
        box = put(
            kind, place, row, (min(near) if len(near) <= 2 else median_low(near)) if near else 0
        )
        for index in dict.fromkeys(operands):
            # An input is drawn just above its first reader.
            if index in inputs and index not in makers:
                makers[index] = put("input", inputs[index], row - 1, box.column)
            if index in makers:
                edges.append(Edge(makers[index], box, index))
        return box

    for place, operation in enumerate(model.operations):
        box = add("operation", place, operation.inputs)
        makers.update(dict.fromkeys(operation.outputs, box))
    for place, operand in enumerate(model.outputs):
        add("output", place, (operand,))
    return boxes, edges
