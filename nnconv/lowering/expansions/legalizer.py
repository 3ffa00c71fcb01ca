"""A builder that expands each node as it is made, and so the nodes of each expansion too."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from nnconv.ir.builder import Builder
from nnconv.ir.graph import Graph, Node, OpDef, Result
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import Quant
from nnconv.ir.value import Value
from nnconv.lowering.rounding import downstream_grids
from nnconv.lowering.target import FLOAT, Target
from nnconv.registry import Registry
from nnconv.spec.enums import Op

HIGHEST_RANK = 4
Expansion = Callable[..., Value | Sequence[Value] | None]
Function = TypeVar("Function", bound=Expansion)

_EXPANSIONS: dict[OpDef, list[tuple[Expansion, Op | None]]] = defaultdict(list)
_RANK_REDUCTIONS: Registry[OpDef, Expansion] = Registry()


def expands(op: OpDef, unless: Op | None = None) -> Callable[[Function], Function]:
    """The function takes the node's inputs and attributes, and may decline by giving None."""

    def register(function: Function) -> Function:
        _EXPANSIONS[op].append((function, unless))
        return function

    return register


def reduces_rank(*ops: OpDef) -> Callable[[Function], Function]:
    """The function takes the op too, and is tried first on nodes with a rank above 4."""

    def register(function: Function) -> Function:
        _RANK_REDUCTIONS.add(ops, function)
        return function

    return register


class Legalizer(Builder):
    """`node` is the one of the old `graph` that is being rebuilt."""

    node: Node

    def __init__(self, graph: Graph, target: Target) -> None:
        super().__init__(graph)
        self.graph, self.target = graph, target
        self._grids = downstream_grids(graph)

    @property
    def rounded_to(self) -> Quant | None:
        """The 8-bit grid that awaits the result of the source's node."""
        return self._grids.get(self.node.output) if self.node.outputs else None

    def in_8_bits(self, x: Value) -> bool:
        return x.is_float and (self.target.quantizing or bool(x.quant and x.quant.is_plain))

    def has(self, op: Op, x: Value, operand: str | None = None) -> bool:
        """Whether the target has the operation for the real numbers that `x` will hold."""
        return self.target.has(op, self.target.eight_bit if self.in_8_bits(x) else FLOAT, operand)

    def record(
        self,
        op: OpDef,
        inputs: tuple[Value, ...],
        attrs: Mapping[str, Any],
        results: Sequence[Result] | None = None,
    ) -> tuple[Value, ...]:
        made = None
        if results and op in _RANK_REDUCTIONS:
            rank = max([len(results[0][0])] + [len(x.shape) for x in inputs])
            if rank > HIGHEST_RANK:
                made = _RANK_REDUCTIONS[op](self, op, *inputs, **attrs)
        for expansion, native in _EXPANSIONS.get(op, ()):
            if made is None and not (native is not None and self.target.has(native)):
                made = expansion(self, *inputs, **attrs)
        if made is None or results is None:
            return super().record(op, inputs, attrs, results)
        values = [made] if isinstance(made, Value) else made
        return tuple([y.reshape(*shape) for y, (shape, _) in zip(values, results, strict=True)])


def expand_all(graph: Graph, target: Target) -> Graph:
    return _Expander(graph, Legalizer(graph, target)).run()


class _Expander(Rewriter):
    b: Legalizer

    def rewrite_body(self, body: Graph) -> Graph:
        return expand_all(body, self.b.target)

    def rewrite(self, node: Node, *inputs: Value) -> None:
        self.b.node = node
