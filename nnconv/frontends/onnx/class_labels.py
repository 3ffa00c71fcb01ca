"""A classifier's string labels become their numbers, and its ZipMap a plain array."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from onnx import TensorProto, numpy_helper

from nnconv.frontends.onnx.registry import MACHINE_LEARNING
from nnconv.frontends.onnx.source import SourceGraph, SourceNode

_ZIP_MAP = f"{MACHINE_LEARNING}.ZipMap"
# For each operator that makes strings: the attribute that lists them, and its twin for integers.
_MAKERS = {
    f"{MACHINE_LEARNING}.{op_type}": names
    for op_type, names in {
        "LinearClassifier": ("classlabels_strings", "classlabels_ints"),
        "SVMClassifier": ("classlabels_strings", "classlabels_ints"),
        "TreeEnsembleClassifier": ("classlabels_strings", "classlabels_int64s"),
        "LabelEncoder": ("values_strings", "values_int64s"),
    }.items()
}
_MOVERS = frozenset(
    [
        f"{MACHINE_LEARNING}.ArrayFeatureExtractor",
        *["Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze"],
        *["Transpose", "Unsqueeze", "Where"],
    ]
)


def class_names(graph: SourceGraph, nodes: Sequence[SourceNode]) -> list[str]:
    """The labels, in the order of the scores' columns. A string's number is its place here."""
    columns = [
        node.attributes.get(name, ())
        for node in sorted(nodes, key=lambda node: node.operator != _ZIP_MAP)
        if node.domain == MACHINE_LEARNING
        for name in ("classlabels_strings", "classlabels_int64s", "classlabels_ints")
    ]
    strings = [text for node in nodes for text in _strings_made(graph, node)]
    first = next(filter(None, columns), ())
    # An inner classifier may count classes that the model then names.
    is_superseded = strings and first and not isinstance(first[0], str)
    return list(dict.fromkeys([*map(str, () if is_superseded else first), *strings]))


def number_labels(
    graph: SourceGraph, nodes: Sequence[SourceNode], names: Sequence[str]
) -> set[str]:
    """Rewrite `nodes` within the graph, and give the tensors that now hold labels' numbers.

    Strings stay, to be refused, if anything is done with them but to move them.
    """
    numbers = {name: place for place, name in enumerate(names)}
    renewed = {node: _as_array(node) for node in nodes if node.operator == _ZIP_MAP}
    numbered = _string_tensors(graph, nodes)
    for name in numbered & graph.initializers.keys():
        strings = _strings_in(graph.initializers[name])
        codes = np.array([numbers[text] for text in strings], np.int64)
        graph.initializers[name] = numpy_helper.from_array(
            codes.reshape(graph.initializers[name].dims)
        )
    for node in nodes:
        if not numbered.isdisjoint(node.outputs):
            renewed[node] = _on_numbers(node, numbers)
    graph.nodes = [renewed.get(node, node) for node in graph.nodes]
    graph.producers.update({name: new for new in renewed.values() for name in new.outputs})
    return numbered


def _strings_in(stored: object) -> list[str]:
    texts = stored.string_data if isinstance(stored, TensorProto) else ()
    return [text.decode(errors="replace") for text in texts]


def _strings_made(graph: SourceGraph, node: SourceNode) -> list[str]:
    if node.operator in _MOVERS:
        return [text for name in node.inputs for text in _strings_in(graph.initializers.get(name))]
    return node.attributes.get(_MAKERS[node.operator][0], []) if node.operator in _MAKERS else []


def _string_tensors(graph: SourceGraph, nodes: Sequence[SourceNode]) -> set[str]:
    found = {
        name for node in nodes for name in node.reads if _strings_in(graph.initializers.get(name))
    }
    for node in nodes:
        if not found.isdisjoint(node.reads):
            keeps_strings = (
                node.operator == "Cast" and node.attributes.get("to") == TensorProto.STRING
            )
            if node.operator not in _MOVERS and not keeps_strings:
                return set()
            found.update(node.outputs[:1])
        elif _strings_made(graph, node):
            found.update(node.outputs[:1])
    return found


def _as_array(zip_map: SourceNode) -> SourceNode:
    return replace(zip_map, domain="", op_type="Cast", attributes={"to": TensorProto.FLOAT})


def _on_numbers(node: SourceNode, numbers: dict[str, int]) -> SourceNode:
    if node.operator == "Cast":
        return replace(node, attributes={"to": TensorProto.INT64})
    if node.operator not in _MAKERS:
        return node
    strings, integers = _MAKERS[node.operator]
    attributes = dict(node.attributes)
    attributes[integers] = [numbers[text] for text in attributes.pop(strings)]
    if node.op_type == "LabelEncoder":  # a default that is no label has no number
        attributes["default_int64"] = numbers.get(attributes.pop("default_string", "_Unused"), -1)
    return replace(node, attributes=attributes)
