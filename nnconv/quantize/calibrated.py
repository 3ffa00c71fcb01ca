"""A graph with what the samples showed of it, and how that survives a rewrite."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from nnconv.ir.graph import Graph, Node
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import Array
from nnconv.ir.value import Value
from nnconv.quantize.hazards import Reasons
from nnconv.quantize.plan import BESIDE
from nnconv.quantize.running import Seen
from nnconv.quantize.statistics import Statistics


class Calibrated(NamedTuple):
    """`needed` are the nodes that need float, and `gains` those of the source's tensors."""

    graph: Graph
    seen: Seen
    needed: Reasons
    gains: Mapping[str, Array]


class CalibratedRewriter(Rewriter):
    def __init__(self, old: Calibrated) -> None:
        super().__init__(old.graph)
        self.old = old
        self.seen: dict[Value, Statistics] = {}
        self.needed: Reasons = {}

    def statistics_of(self, old: Value) -> Statistics:
        """Those of the value that takes this one's place."""
        return self.old.seen[old]

    def enter_as_it_is(self, old: Value) -> Value:
        new = super().enter_as_it_is(old)
        self.seen |= {new: self.statistics_of(old)} if old in self.old.seen else {}
        return new

    def replace(self, node: Node, made: Value | Sequence[Value]) -> None:
        super().replace(node, made)
        for old in node.outputs:
            if old in self.old.seen:
                self.seen[self.new(old)] = self.statistics_of(old)
            if node in self.old.needed and (new := self.new(old).node):
                self.needed[new] = self.old.needed[node]

    @contextmanager
    def as_part_of(self, neighbour: Node | None) -> Iterator[None]:
        """Float operations that serve an 8-bit layer go by the name of a float neighbour."""
        own, self.b.origin = self.b.origin, neighbour.origin if neighbour else self.b.origin
        yield
        self.b.origin = own

    def in_float(self, value: Value) -> Value:
        if value.node:
            self.needed.setdefault(value.node, BESIDE)
        return value
