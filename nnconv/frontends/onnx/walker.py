"""Imports a graph's nodes in order, and goes on past those that it must refuse."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import Any, TypeAlias

from onnx import FunctionProto

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.bounded.bounds import Bounds
from nnconv.frontends.bounded.rules import NoRule
from nnconv.frontends.bounded.tensor import Bounded
from nnconv.frontends.custom import apply_formula
from nnconv.frontends.faults import MALFORMED, guessed_sizes, invalid_node
from nnconv.frontends.fixing import with_inputs_to_fix
from nnconv.frontends.onnx.bounded import Handler, with_rule
from nnconv.frontends.onnx.functions import (
    Inlined,
    Opsets,
    defining_schema,
    definition,
    instantiate,
)
from nnconv.frontends.onnx.registry import NodeContext, find_importer
from nnconv.frontends.onnx.remedies import unsupported
from nnconv.frontends.onnx.source import FUSED, SourceGraph, SourceNode
from nnconv.frontends.onnx.tensors import PLAIN_TYPES, FileFault, Stored, Weights
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Origin, Result
from nnconv.ir.types import MAX_ELEMENTS, MAX_NESTING, computed_as
from nnconv.ir.value import Value

MAX_EXPANDED_NODES = 200_000  # imported from functions and unrolled loops, in all


class Unknown:
    """In place of a tensor that comes from a refused node."""


class Blocked(Exception):
    """A subgraph has no results, and a blocker already says why."""


UNKNOWN = Unknown()
# A tensor, a sequence of them, or an input or optional that is absent.
Item: TypeAlias = Value | Bounded | list[Value] | Unknown | None


@dataclass
class Context:
    """What all the graphs of one model share."""

    weights: Weights
    functions: Mapping[tuple[str, str, str], FunctionProto]
    custom_ops: Mapping[str, Callable[..., Any]]
    bounds: Bounds
    inputs: Mapping[Value, str] = field(default_factory=dict)
    expanded_nodes: int = 0
    # The bodies that could not be unrolled. Trying again would double the time with each level.
    undecided_loops: set[int] = field(default_factory=set)
    inlined: dict[SourceNode, Inlined] = field(default_factory=dict)


@dataclass
class Scope:
    """One run through a graph. `graphs` has it first, then those that enclose it.

    Within a subgraph or function, `caller` is the node that it belongs to. Nodes that are `hidden`
    are ONNX's own, and pass for their caller.
    """

    context: Context
    graphs: tuple[SourceGraph, ...]
    opsets: Opsets
    items: dict[str, Item]
    depth: int = 0
    caller: Origin | None = None
    hidden: bool = False

    def find(self, b: Builder, name: str) -> Item:
        if name in self.items:
            return self.items[name]
        if not name:
            return None
        graph = self.graphs[0]
        if name not in graph.constants:
            if name not in graph.initializers:
                raise FileFault(f"nothing defines tensor {name!r}")
            graph.constants[name] = b.const(self.context.weights.read(graph.initializers[name]))
        return graph.constants[name]

    def run(self, b: Builder, outputs: Sequence[str]) -> list[SourceNode]:
        """Import what these outputs need, beyond what `items` has. Gives the refused nodes."""
        nodes, needed = self.graphs[0].plan(outputs, self.items)
        refused, blockers = [], b.diagnostics.blockers
        bounds = self.context.bounds.within(b)
        for node in nodes:
            before = len(blockers)
            results = self._import(b, NodeContext(node, needed, self.graphs, outputs, bounds))
            if not results or len(blockers) > before:
                refused.append(node)
            for position, name in enumerate(node.outputs):
                if name and name not in self.items:
                    item = results[position] if position < len(results) else UNKNOWN
                    self.items[name] = item
                    if not self.depth and isinstance(item, Value):
                        _label(b, item, name)
        return refused

    def _import(self, b: Builder, ctx: NodeContext) -> Sequence[Item]:
        node = ctx.node
        origin = b.origin = self._origin_of(node)
        reads: list[Item] = []
        try:
            reads = [self.find(b, name) for name in node.reads]
            handler = self._handler_for(node)
            if UNKNOWN in reads:
                return ()
            if not self._is_local(node):  # whose own nodes meet the rules, one by one
                handler = with_rule(handler, ctx, reads, self.opsets.get(node.domain, 1))
            inputs, ctx.bounds.results = reads[: len(node.inputs)], node.outputs
            while inputs and inputs[-1] is None:
                inputs.pop()
            result = handler(b, ctx, inputs, self._attributes_of(b, node))
            made = result if isinstance(result, tuple) else (result,)
            results = ctx.bounds.settled(node.outputs, made, reads)
            for position in range(len(results), len(node.outputs)):
                if ctx.wants(position):
                    raise Refusal(
                        "the operator's other outputs are not computed", f"output {position}"
                    )
        except Blocked:
            return ()
        except Refusal as refusal:
            b.origin = origin
            return self._block(b, node, refusal, reads)
        except FileFault:
            raise
        except MALFORMED as error:
            if b.diagnostics.blockers:
                return ()  # the shape of a stand-in may be stale, and so be the cause
            fault = invalid_node(origin, error, reads[: len(node.inputs)], node.attributes)
            raise FileFault(f"{fault}{guessed_sizes(b, self.context.inputs)}") from error
        return results

    def _origin_of(self, node: SourceNode) -> Origin:
        if self.caller is None:
            return Origin(node.name, node.operator, node.module)
        if self.hidden:
            return self.caller
        name = node.name if len(self.graphs) > 1 else f"{self.caller.name}/{node.name}"
        return Origin(name, node.operator, node.module or self.caller.module)

    def _is_local(self, node: SourceNode) -> bool:
        functions = self.context.functions
        return bool(functions) and (node.domain, node.op_type, node.proto.overload) in functions

    def _handler_for(self, node: SourceNode) -> Handler:
        context, opset = self.context, self.opsets.get(node.domain, 1)
        if context.custom_ops and not self.hidden and node.domain != FUSED:
            for name in (node.operator, node.op_type):
                if name in context.custom_ops:
                    return partial(_apply_formula, context.custom_ops[name])
        if self._is_local(node):
            function = context.functions[node.domain, node.op_type, node.proto.overload]
            return partial(self._call_local, function)
        if importer := find_importer(node.domain, node.op_type, opset):
            return importer
        if schema := defining_schema(node.domain, node.op_type, opset):
            return partial(self._call_definition, schema, opset)
        raise unsupported(node)

    def _attributes_of(self, b: Builder, node: SourceNode) -> dict[str, Any]:
        attributes = node.attributes
        for name, value in node.attributes.items():
            if isinstance(value, SourceGraph):
                captured = {key: self.find(b, key) for key in value.captures}
                inner = self._inner(b, (value, *self.graphs))
                attributes = {**attributes, name: Body(inner, captured, node.op_type == "If")}
            elif isinstance(value, Stored):
                attributes = {**attributes, name: self.context.weights.read(value)}
        return attributes

    def _inner(self, b: Builder, graphs: tuple[SourceGraph, ...]) -> "Scope":
        if self.depth >= MAX_NESTING:
            raise ModelError(f"subgraphs and functions are nested more than {MAX_NESTING} deep")
        return replace(self, graphs=graphs, items={}, depth=self.depth + 1, caller=b.origin)

    def _call_local(
        self, function: FunctionProto, b: Builder, ctx: NodeContext, inputs: list[Item], _: object
    ) -> tuple[Item, ...]:
        inlined = self.context.inlined
        if ctx.node not in inlined:
            inlined[ctx.node] = instantiate(function, ctx.node)
        return self._call(b, ctx, inlined[ctx.node], inputs, self.hidden)

    def _call_definition(
        self, schema: Any, opset: int, b: Builder, ctx: NodeContext, inputs: list[Item], _: object
    ) -> tuple[Item, ...]:
        body = definition(schema, ctx.node, inputs, opset)
        return self._call(b, ctx, body, inputs, hidden=True)

    def _call(
        self, b: Builder, ctx: NodeContext, body: Inlined, inputs: list[Item], hidden: bool
    ) -> tuple[Item, ...]:
        inner = self._inner(b, (body.graph,))
        inner.opsets, inner.hidden = {**self.opsets, **body.opsets}, hidden
        omitted = [None] * (len(body.graph.inputs) - len(inputs))
        outputs = [name if ctx.wants(at) else "" for at, name in enumerate(body.graph.outputs)]
        return tuple(
            Body(inner, {}, passes_sizes=True).run(b, [*inputs, *omitted], outputs=outputs)
        )

    def _block(
        self, b: Builder, node: SourceNode, refusal: Refusal, reads: Sequence[Item]
    ) -> Sequence[Item]:
        refusal = with_inputs_to_fix(refusal, self.context.inputs)
        results = [_declared_result(self.graphs[0], name) for name in node.outputs]
        known = [result for result in results if result]
        tensors = [x for item in reads for x in tensors_in(item)]
        return b.block(refusal, tensors, known if len(known) == len(results) else ())


@dataclass(frozen=True)
class Body:
    """A subgraph, with what it takes from the graphs around it.

    Only if it `passes_sizes` may the size of a result depend on the data.
    """

    scope: Scope
    captured: Mapping[str, Item]
    passes_sizes: bool = False

    @property
    def graph(self) -> SourceGraph:
        return self.scope.graphs[0]

    @property
    def outer_values(self) -> list[Value]:
        return [x for item in self.captured.values() for x in tensors_in(item)]

    def within(self, stand_ins: Mapping[Value, Value]) -> "Body":
        """The same subgraph, for a builder that has its own value for each of `outer_values`."""

        def swapped(item: Item) -> Item:
            if isinstance(item, list):
                return [stand_ins[x] for x in item]
            return stand_ins[item] if isinstance(item, Value) else item

        return Body(self.scope, {name: swapped(item) for name, item in self.captured.items()})

    def run(
        self, b: Builder, inputs: Sequence[Item] = (), outputs: Sequence[str] | None = None
    ) -> list[Any]:
        graph, context, origin = self.graph, self.scope.context, b.origin
        context.expanded_nodes += len(graph.nodes) + 1
        if context.expanded_nodes > MAX_EXPANDED_NODES:
            rule = f"loops and functions expand to at most {MAX_EXPANDED_NODES:,} nodes"
            raise Refusal(rule, "more")
        names = [name for name in graph.inputs if name not in graph.initializers]
        if len(inputs) != len(names):
            raise ModelError(f"its body takes {len(names)} inputs, and is given {len(inputs)}")
        scope = replace(
            self.scope, items={**self.captured, **dict(zip(names, inputs, strict=True))}
        )
        outputs = graph.outputs if outputs is None else outputs
        refused = scope.run(b, outputs)
        b.origin = origin
        results = [scope.find(b, name) for name in outputs]
        if refused or UNKNOWN in results:
            raise Blocked
        if not self.passes_sizes and any(isinstance(x, Bounded) for x in results):
            raise NoRule("a result of its body has one")
        return results


def tensors_in(item: Item) -> list[Value]:
    return item if isinstance(item, list) else [item] if isinstance(item, Value) else []


def _label(b: Builder, value: Value, name: str) -> None:
    """A quantized tensor is compared with its source by its real value."""
    node = value.node
    b.name(node.inputs[0] if node and node.op is ops.encode else value, name)


def _apply_formula(
    formula: Callable[..., Any],
    b: Builder,
    _: NodeContext,
    inputs: list[Any],
    attributes: dict[str, Any],
) -> tuple[Value, ...]:
    return apply_formula(formula, b, *inputs, **attributes)


def _declared_result(graph: SourceGraph, name: str) -> Result | None:
    if (info := graph.declared(name)) is None:
        return None
    tensor = info.type.tensor_type
    shape = tuple([size.dim_value for size in tensor.shape.dim])
    is_sized = tensor.HasField("shape") and min(shape, default=1) > 0 and prod(shape) < MAX_ELEMENTS
    if not is_sized or tensor.elem_type not in PLAIN_TYPES:
        return None
    return shape, computed_as(PLAIN_TYPES[tensor.elem_type])
