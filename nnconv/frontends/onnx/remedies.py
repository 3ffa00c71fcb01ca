"""Remedies that name the very tensors to fix, or to cut at."""

from collections.abc import Collection, Mapping, Sequence

from nnconv.errors import Refusal
from nnconv.frontends.bounded.tensor import Bounded
from nnconv.frontends.onnx.source import SourceGraph, SourceNode
from nnconv.ir.types import Array
from nnconv.ir.value import Value


class NotKnown(Refusal):
    """A value that must be constant is not."""

    def __init__(self, role: str, value: Value) -> None:
        super().__init__(f"{role} must be known at conversion", "it depends on the model's inputs")
        self.value = value


def known(x: Value, role: str) -> Array:
    if x.const is None:
        raise NotKnown(role, x)
    return x.const


def unsupported(node: SourceNode) -> Refusal:
    if node.domain == "com.microsoft.nchwc":
        remedy = "convert the original model, or optimize it with ORT_ENABLE_EXTENDED at most"
        return Refusal("onnxruntime has laid the model out for one kind of CPU", remedy=remedy)
    remedy = f"give its formula with custom_ops={{{node.operator!r}: ...}}"
    return Refusal("the operator is not supported", remedy=remedy)


def fixing(value: Value, inputs: Mapping[Value, str]) -> str:
    """How to make the value constant, if it comes from these inputs alone."""
    seen, pending, names = {value}, [value], []
    while pending:
        x = pending.pop()
        if x.node is not None:
            fresh = set(x.node.inputs) - seen
            seen |= fresh
            pending += fresh
        elif x.const is None:
            if x not in inputs:
                return ""
            names.append(inputs[x])
    flags = " ".join(f"--constant {name}=VALUE" for name in sorted(names))
    return f"fix {sorted(names)} with constants= ({flags})" if names else ""


def feeding(names: Sequence[str]) -> str:
    flags = " ".join(f"--input {name}" for name in names)
    return f"feed its result from outside with inputs={list(names)} ({flags})"


def cutting(
    graph: SourceGraph,
    nodes: Sequence[SourceNode],
    refused: Collection[SourceNode],
    outputs: Sequence[str],
    items: Mapping[str, object],
) -> str:
    """The outputs that keep all that lies before the refused nodes, and nothing behind any."""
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
        elif isinstance(item, Bounded) or (isinstance(item, Value) and item.const is None):
            names[name] = None
    flags = " ".join(f"--output {name}" for name in names)
    return f"to cut before it, use outputs={list(names)} ({flags})" if names else ""
