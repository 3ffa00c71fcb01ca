"""How a pass walks a graph: it builds a new one, node by node."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nnconv.errors import Refusal
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Graph, Node, StateVariable, Terminal
from nnconv.ir.value import Value


class Rewriter:
    """Copies a graph through the builder. A pass overrides the hooks that it needs."""

    def __init__(self, graph: Graph, builder: Builder | None = None) -> None:
        self.graph = graph
        self.b = builder or Builder(graph)
        self.renewed: dict[Value, Value] = {}

    def enter(self, old: Terminal) -> Terminal:
        """Make the new input, and record in `renewed` what stands for the old one."""
        return old._replace(value=self.enter_as_it_is(old.value))

    def enter_state(self, old: StateVariable) -> StateVariable:
        return old._replace(current=self.enter_as_it_is(old.current))

    def rewrite(self, node: Node, *inputs: Value) -> Value | Sequence[Value] | None:
        """The values that replace the old node's outputs, given its new inputs; None to copy it."""
        return None

    def rewrite_body(self, body: Graph) -> Graph:
        return body

    def leave(self, old: Terminal) -> Terminal:
        return old._replace(value=self.new(old.value))

    def leave_state(self, entered: StateVariable) -> StateVariable:
        return entered._replace(updated=self.new(entered.updated))

    def enter_as_it_is(self, old: Value) -> Value:
        self.renewed[old] = self.b.input(old.shape, old.dtype, old.quant)
        return self.renewed[old]

    def new(self, old: Value) -> Value:
        return old if old.const is not None else self.renewed[old]

    def copy(self, node: Node, *inputs: Value, **changes: Any) -> tuple[Value, ...]:
        attrs: Mapping[str, Any] = {**node.attrs, **changes} if changes else node.attrs
        if node.op is ops.opaque:
            return self.b.record(node.op, inputs, attrs)
        if node.op is ops.if_ or node.op is ops.while_:
            attrs = {name: self._new_body(body) for name, body in attrs.items()}
        is_alike = not changes and [x.shape for x in inputs] == [x.shape for x in node.inputs]
        results = [(y.shape, y.dtype) for y in node.outputs] if is_alike else None
        return self.b.apply_all(node.op, inputs, attrs, results)

    def _new_body(self, old: Graph) -> Graph:
        body = self.rewrite_body(old)
        self.b.diagnostics.add(body.blockers, body.notices)
        return replace(body, blockers=(), notices=())

    def visit(self, node: Node) -> None:
        renewed = self.renewed
        inputs = [x if x.const is not None else renewed[x] for x in node.inputs]
        made = self.rewrite(node, *inputs)
        self.replace(node, self.copy(node, *inputs) if made is None else made)

    def replace(self, node: Node, made: Value | Sequence[Value]) -> None:
        values = (made,) if isinstance(made, Value) else made
        for old, new in zip(node.outputs, values, strict=True):
            self.renewed[old] = new
            if new.alias is None and new.node is not None and new.shape == old.shape:
                new.alias = old.alias

    def visit_all(self) -> None:
        b = self.b
        for node in self.graph.nodes:
            b.origin, b.part_of = node.origin, node.part_of
            try:
                self.visit(node)
            except Refusal as refusal:
                results = [(y.shape, y.dtype) for y in node.outputs]
                self.replace(node, b.block(refusal, map(self.new, node.inputs), results))

    def run(self) -> Graph:
        graph, b = self.graph, self.b
        inputs = [self.enter(terminal) for terminal in graph.inputs]
        states = [self.enter_state(state) for state in graph.states]
        self.visit_all()
        outputs = [self.leave(terminal) for terminal in graph.outputs]
        return b.finish(inputs, outputs, [self.leave_state(state) for state in states])
