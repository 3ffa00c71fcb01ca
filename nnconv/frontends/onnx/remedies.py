"""Remedies that name the operator to write, or the very tensors to cut at."""

from collections.abc import Collection, Mapping, Sequence

from nnconv.errors import Refusal
from nnconv.frontends.bounded.tensor import Bounded
from nnconv.frontends.onnx.source import SourceGraph, SourceNode
from nnconv.ir.value import Value
from nnconv.remedies import cut_before


def unsupported(node: SourceNode) -> Refusal:
    if node.domain == "com.microsoft.nchwc":
        remedy = "convert the original model, or optimize it with ORT_ENABLE_EXTENDED at most"
        return Refusal("onnxruntime has laid the model out for one kind of CPU", remedy=remedy)
    remedy = f"give its formula with custom_ops={{{node.operator!r}: ...}}"
    return Refusal("the operator is not supported", remedy=remedy)


def cutting(
    graph: SourceGraph,
    nodes: Sequence[SourceNode],
    refused: Collection[SourceNode],
    outputs: Sequence[str],
    items: Mapping[str, object],
) -> str:
    """The outputs that keep all that lies before the refused nodes, and nothing behind any.

    None is an input of the model, which would only be handed back.
    """
    lost: set[str] = set()
    edge = list(outputs)
    for node in nodes:
        if node in refused or not lost.isdisjoint(node.reads):
            lost.update(filter(None, node.outputs))
            edge += node.reads
    names: dict[str, None] = {}
    for name in edge:
        item = None if name in lost else items.get(name)
        if isinstance(item, list):  # a sequence cannot be an output, but what it is made of can
            lost.add(name)
            edge += graph.producers[name].reads
        elif isinstance(item, Bounded) or (isinstance(item, Value) and item.node is not None):
            names[name] = None
    return cut_before(list(names)) if names else ""
