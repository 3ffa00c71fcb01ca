"""What the patterns of composite ops share."""

from collections.abc import Callable
from typing import NamedTuple

from nnconv.ir.graph import Graph, Node
from nnconv.ir.value import Value


class Match(NamedTuple):
    """`build` takes a builder and the new `inputs`, and gives the result of the last node."""

    inputs: tuple[Value, ...]
    build: Callable[..., Value]


def inner_nodes(graph: Graph, last: Node, match: Match) -> set[Node] | None:
    """The nodes from the match's inputs to `last`, unless their values are needed elsewhere too."""
    inputs, inner, pending = set(match.inputs), {last}, [last]
    while pending:
        for x in pending.pop().inputs:
            if x not in inputs and x.node is not None and x.node not in inner:
                inner.add(x.node)
                pending.append(x.node)
    values = [node.output for node in inner if node is not last]
    escapes = any(y in graph.results or not inner.issuperset(graph.readers(y)) for y in values)
    return None if escapes else inner
