"""The graph that holds nodes. No other module touches networkx."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import networkx as nx

from nnconv.errors import Blocker, ModelError
from nnconv.ir.diagnostics import LayerNotice
from nnconv.ir.types import Array, DType, Quant, Shape
from nnconv.ir.value import Node, OpDef, Origin, Result, Value

__all__ = [
    "Graph",
    "Move",
    "Node",
    "OpDef",
    "Origin",
    "Result",
    "StateVariable",
    "Terminal",
    "execution_order",
]

Key = TypeVar("Key", bound=Hashable)


class Move(NamedTuple):
    """A reshape or transpose that is done outside the graph, with its result's shape."""

    before: Shape
    after: Shape
    axes: Shape | None


class Terminal(NamedTuple):
    """An input or output. `dtype` and `quant` are what the source model declares for it.

    Once the boundary is peeled off, `moves` lead from an input's array to `value`, or from `value`
    to an output's array, and a float `value` may stand for the codes of `quant`. `normalization`
    is the mean and the standard deviation by which the source says that pixels become this input.

    An input may be `noise`, and an output a count with a `bound` that a run must not exceed. The
    caller sees neither. `trims` has an axis and the number of a count for each axis of an output
    whose size depends on the data.
    """

    name: str
    value: Value
    dtype: DType
    quant: Quant | None = None
    moves: tuple[Move, ...] = ()
    normalization: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    noise: Literal["normal", "uniform"] | None = None
    bound: int | None = None
    trims: tuple[tuple[int, int], ...] = ()

    @property
    def is_hidden(self) -> bool:
        return self.noise is not None or self.bound is not None


class StateVariable(NamedTuple):
    """`current` is an input that takes the value that `updated` had on the run before.

    `dtype` and `quant` are the source's where they differ from those of `current`, and `moves` lead
    from the source's layout to that of all three values.
    """

    name: str
    current: Value
    updated: Value
    initial: Array
    dtype: DType | None = None
    quant: Quant | None = None
    moves: tuple[Move, ...] = ()
    is_shared: bool = False  # with other entries, which must store it alike

    @property
    def terminal(self) -> Terminal:
        """The state as an input."""
        dtype = self.current.dtype if self.dtype is None else self.dtype
        return Terminal(self.name, self.current, dtype, self.quant, self.moves)


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """`nodes` are all needed, and in an order in which they can run.

    `blockers` and `notices` are those of all passes so far, for its bodies too. `absorbed` gives,
    for each source node that became part of a composite op, the origin of that op.
    """

    inputs: tuple[Terminal, ...]
    outputs: tuple[Terminal, ...]
    states: tuple[StateVariable, ...]
    nodes: tuple[Node, ...]
    blockers: tuple[Blocker, ...] = ()
    notices: tuple[LayerNotice, ...] = ()
    metadata: Mapping[str, bytes] = field(default_factory=dict)
    absorbed: Mapping[Origin, Origin] = field(default_factory=dict)
    weight_bits: int = 32  # of the source's narrowest weights

    @cached_property
    def digraph(self) -> "nx.DiGraph[Any]":
        """An edge leads from each value that is not constant to each node that reads it."""
        digraph: nx.DiGraph[Any] = nx.DiGraph()
        digraph.add_edges_from(
            (value, node) for node in self.nodes for value in node.inputs if value.const is None
        )
        return digraph

    @cached_property
    def weight_uses(self) -> Counter[Value]:
        """How many layers read each value as their weights."""
        return Counter(node.inputs[1] for node in self.nodes if node.op.is_layer)

    @cached_property
    def results(self) -> frozenset[Value]:
        return frozenset([t.value for t in self.outputs] + [s.updated for s in self.states])

    @cached_property
    def ops(self) -> frozenset[OpDef]:
        return frozenset(node.op for node in self.nodes)

    def readers(self, value: Value) -> list[Node]:
        return list(self.digraph.successors(value)) if value in self.digraph else []

    def is_used(self, value: Value) -> bool:
        return value in self.results or value in self.digraph

    def sole_reader(self, value: Value) -> Node | None:
        """The one node that needs this value, if nothing else does."""
        readers = self.digraph.successors(value) if value in self.digraph else iter(())
        first = next(readers, None)
        return first if next(readers, None) is None and value not in self.results else None

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.nodes))


def execution_order(
    needs: Mapping[Key, Iterable[Key]], describe: Callable[[Key], str] = str
) -> Sequence[Key]:
    """Sort a source's nodes so that each follows those it needs, moving as few as possible."""
    position = {key: index for index, key in enumerate(needs)}
    edges = [(first, key) for key, firsts in needs.items() for first in firsts]
    if all(position[first] < position[key] for first, key in edges):
        return list(needs)
    digraph: nx.DiGraph[Key] = nx.DiGraph(edges)
    digraph.add_nodes_from(needs)
    try:
        return list(nx.lexicographical_topological_sort(digraph, key=position.__getitem__))
    except nx.NetworkXUnfeasible:
        names = [describe(edge[0]) for edge in nx.find_cycle(digraph)]
        raise ModelError(f"the graph has a cycle through {', '.join(names[:8])}") from None
