"""Find groups of nodes first, and then replace them all in one sweep."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from nnconv.ir.graph import Graph, Node
from nnconv.ir.rewrite import Rewriter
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


def replace_matches(graph: Graph, found: Mapping[Node, Match]) -> Graph:
    """`found` has each match by its last node."""
    return _Replacer(graph, found).run() if found else graph


class _Replacer(Rewriter):
    def __init__(self, graph: Graph, found: Mapping[Node, Match]) -> None:
        super().__init__(graph)
        self.found = found

    def rewrite(self, node: Node, *inputs: Value) -> Value | None:
        if (match := self.found.get(node)) is None:
            return None
        return match.build(self.b, *map(self.new, match.inputs)).broadcast_to(node.output.shape)
