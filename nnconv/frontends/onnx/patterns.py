"""Groups of source nodes that are imported as one.

A match replaces the group's last node, which leaves the others unused.
"""

from collections.abc import Callable, Container, Mapping
from dataclasses import replace

from onnx import TensorProto

from nnconv.frontends.onnx.source import FUSED, SourceGraph, SourceNode

Makers = Mapping[str, SourceNode]


def fuse_patterns(graph: SourceGraph, cuts: Container[str] = ()) -> SourceGraph:
    """No group reaches across `cuts`, the tensors that become inputs."""
    for node in graph.nodes:
        for value in node.attributes.values():
            if isinstance(value, SourceGraph):
                fuse_patterns(value)
    op_types = {node.op_type for node in graph.nodes}
    for telltale, pattern in _PATTERNS.items():
        if telltale in op_types:
            uncut = [node for node in graph.nodes if not any(y in cuts for y in node.outputs)]
            makers = {name: node for node in uncut for name in node.outputs}
            graph.nodes = [pattern(makers, node) or node for node in graph.nodes]
    return graph


def _maker(makers: Makers, name: str, *operators: str) -> SourceNode | None:
    node = makers.get(name)
    return node if node and node.operator in operators and node.inputs else None


def _dynamically_quantized_layer(makers: Makers, last: SourceNode) -> SourceNode | None:
    """How onnxruntime's `quantize_dynamic` writes a layer:

    codes, scale, zero = DynamicQuantizeLinear(x)
    y = Cast(MatMulInteger(codes, weights, zero, weight_zero)) * (scale * weight_scale)
    """
    if last.operator != "Mul" or len(last.inputs) != 2:
        return None
    for sums, factor in (last.inputs, last.inputs[::-1]):
        cast, scales = _maker(makers, sums, "Cast"), _maker(makers, factor, "Mul")
        if not cast or not scales or cast.attributes.get("to") != TensorProto.FLOAT:
            continue
        layer = _maker(makers, cast.inputs[0], "MatMulInteger", "ConvInteger")
        if not layer or not (dynamic := _maker(makers, layer.inputs[0], "DynamicQuantizeLinear")):
            continue
        codes, weights, zero, weight_zero = [*layer.inputs, "", "", ""][:4]
        for scale, weight_scale in (scales.inputs, scales.inputs[::-1]):
            if dynamic.outputs == [codes, scale, zero] and weights not in makers:
                inputs = [dynamic.inputs[0], weights, weight_scale, weight_zero]
                return replace(
                    layer, domain=FUSED, inputs=inputs, reads=inputs, outputs=last.outputs
                )
    return None


def _masked_assignment(makers: Makers, last: SourceNode) -> SourceNode | None:
    """How torch writes `x[mask] = value`, whose result has a static shape though its parts do not:

    y = ScatterND(x, Transpose(NonZero(mask)), Reshape(Expand(value, count)))

    or, with a value for each place, as in `masked_scatter`:

    y = ScatterND(x, Transpose(NonZero(mask)), Slice(Reshape(values), start, count, axis))
    """
    is_plain = last.attributes in ({}, {"reduction": "none"})
    if last.operator != "ScatterND" or len(last.inputs) != 3 or not is_plain:
        return None
    x, indices, updates = last.inputs
    turned = _maker(makers, indices, "Transpose")
    if not turned or turned.attributes not in ({}, {"perm": [1, 0]}):
        return None
    if not (found := _maker(makers, turned.inputs[0], "NonZero")):
        return None
    flattened = _maker(makers, updates, "Reshape")
    if spread := _maker(makers, flattened.inputs[0] if flattened else updates, "Expand"):
        op_type, inputs = "ScatterND", [x, found.inputs[0], spread.inputs[0]]
    elif (cut := _maker(makers, updates, "Slice")) and _takes_one_for_each(makers, cut, indices):
        op_type, inputs = "MaskedScatter", [x, found.inputs[0], *cut.inputs[:2]]
    else:
        return None
    return replace(last, domain=FUSED, op_type=op_type, inputs=inputs, reads=inputs, attributes={})


def _takes_one_for_each(makers: Makers, cut: SourceNode, indices: str) -> bool:
    """Whether the Slice is of a reshaped tensor, and ends at the number of the indices."""
    if len(cut.inputs) not in (3, 4) or not _maker(makers, cut.inputs[0], "Reshape"):
        return False
    end = cut.inputs[2]
    while step := _maker(makers, end, "Unsqueeze", "Gather"):
        end = step.inputs[0]
    measured = _maker(makers, end, "Shape")
    return measured is not None and measured.inputs == [indices]


# Each by an operator without which it cannot occur.
_PATTERNS: dict[str, Callable[[Makers, SourceNode], SourceNode | None]] = {
    "DynamicQuantizeLinear": _dynamically_quantized_layer,
    "NonZero": _masked_assignment,
}
