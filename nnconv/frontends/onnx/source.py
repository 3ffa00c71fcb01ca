"""A graph of the source, read out of its protos: who makes and who needs each tensor."""

import re
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnx import AttributeProto, GraphProto, NodeProto, ValueInfoProto, helper

from nnconv.errors import ModelError
from nnconv.frontends.onnx.tensors import Stored
from nnconv.ir.graph import execution_order
from nnconv.ir.types import MAX_NESTING
from nnconv.ir.value import Value

# The domain of a node that stands for a group of them. No model has it, for it is no domain name.
FUSED = "(fused)"
_MODULE_SCOPES = "pkg.torch.onnx.name_scopes"


@dataclass(slots=True, eq=False)
class SourceNode:
    """`reads` has the inputs, and what the node's subgraphs take from around them."""

    name: str
    domain: str
    op_type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    reads: list[str]
    proto: NodeProto

    @property
    def operator(self) -> str:
        return f"{self.domain}.{self.op_type}" if self.domain not in ("", FUSED) else self.op_type

    @property
    def module(self) -> str:
        """The path of the torch module that the node came from, as either exporter records it."""
        for entry in self.proto.metadata_props[:]:
            if entry.key == _MODULE_SCOPES:
                return "".join(re.findall(r"'([^']*)'", entry.value)[-2:-1])
        if not self.name.startswith("/"):
            return ""
        # In "/layer1/layer1.0/conv/Conv", a numbered child repeats its container's name.
        scopes = self.name.split("/")[1:-1]
        children = [*scopes[1:], ""]
        pairs = zip(scopes, children, strict=False)
        return ".".join([scope for scope, child in pairs if not child.startswith(f"{scope}.")])


@dataclass(eq=False)
class SourceGraph:
    """`nodes` are in an order that can run. `constants` keeps each initializer once it is read."""

    inputs: list[str]
    outputs: list[str]
    nodes: list[SourceNode]
    initializers: dict[str, Stored]
    annotations: Sequence[Iterable[ValueInfoProto]] = ()
    constants: dict[str, Value] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.producers: dict[str, SourceNode] = {}
        self.types: dict[str, int] = {}  # as far as `element_type` has traced them
        given = {"", *self.inputs, *self.initializers}
        early: dict[str, None] = {}
        for node in self.nodes:
            for name in node.reads:
                if name not in self.producers and name not in given:
                    early[name] = None
            for name in filter(None, node.outputs):
                if name in self.producers or name in given:
                    raise ModelError(f"tensor {name!r} is defined twice")
                self.producers[name] = node
        if not self.producers.keys().isdisjoint(early):
            needs = {
                node: [self.producers[name] for name in node.reads if name in self.producers]
                for node in self.nodes
            }
            self.nodes = list(execution_order(needs, lambda node: repr(node.name)))
        self.captures = [
            name
            for name in dict.fromkeys([*early, *self.outputs])
            if name not in self.producers and name not in given
        ]
        self._declared: dict[str, ValueInfoProto] | None = None

    def plan(
        self, outputs: Iterable[str], given: Container[str] = ()
    ) -> tuple[list[SourceNode], set[str]]:
        """The nodes to run for these outputs, and the tensors that they need."""
        needed, nodes = set(outputs), []
        for node in reversed(self.nodes):
            for name in node.outputs:
                if name and name in needed and name not in given:
                    nodes.append(node)
                    needed.update(node.reads)
                    break
        return nodes[::-1], needed

    def declared(self, name: str) -> ValueInfoProto | None:
        """What the file says of a tensor. Its sizes may be stale."""
        if self._declared is None:
            self._declared = {info.name: info for infos in self.annotations for info in infos}
        return self._declared.get(name)

    def tensor_names(self) -> Collection[str]:
        return dict.fromkeys([*self.inputs, *self.initializers, *self.producers])


def read_graph(proto: GraphProto, depth: int = 0) -> SourceGraph:
    """The proto's nodes and names. Weights are left in it, unread."""
    initializers: dict[str, Stored] = {tensor.name: tensor for tensor in proto.initializer}
    initializers.update({tensor.values.name: tensor for tensor in proto.sparse_initializer})
    inputs, outputs = ([info.name for info in infos] for infos in (proto.input, proto.output))
    nodes = read_nodes(proto.node, initializers, depth)
    annotations = (proto.value_info, proto.output, proto.input)
    return SourceGraph(inputs, outputs, nodes, initializers, annotations)


def read_nodes(
    protos: Iterable[NodeProto], initializers: dict[str, Stored], depth: int = 0
) -> list[SourceNode]:
    """A Constant that holds a tensor joins `initializers` instead."""
    if depth > MAX_NESTING:
        raise ModelError(f"subgraphs are nested more than {MAX_NESTING} deep")
    nodes = []
    for proto in protos:
        op_type, inputs, outputs = proto.op_type, proto.input[:], proto.output[:]
        domain, reads, attributes = plain_domain(proto.domain), inputs, {}
        for attribute in proto.attribute[:]:
            if attribute.type == AttributeProto.GRAPH:
                graph = attributes[attribute.name] = read_graph(attribute.g, depth + 1)
                reads = reads + graph.captures
            else:
                attributes[attribute.name] = _attribute_value(attribute)
        if op_type == "Constant" and not domain and len(attributes) == len(outputs) == 1:
            (value,) = attributes.values()
            if isinstance(value, Stored):
                initializers[outputs[0]] = value
                continue
        name = proto.name or next(filter(None, outputs), "")
        nodes.append(SourceNode(name, domain, op_type, inputs, outputs, attributes, reads, proto))
    return nodes


def plain_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def _attribute_value(attribute: AttributeProto) -> Any:
    match attribute.type:
        case AttributeProto.INT:
            return attribute.i
        case AttributeProto.INTS:
            return attribute.ints[:]
        case AttributeProto.STRING:
            return attribute.s.decode(errors="replace")
        case AttributeProto.STRINGS:
            return [text.decode(errors="replace") for text in attribute.strings]
    return helper.get_attribute_value(attribute)
