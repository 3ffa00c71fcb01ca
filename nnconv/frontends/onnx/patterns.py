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


# Each by an operator without which it cannot occur.
_PATTERNS: dict[str, Callable[[Makers, SourceNode], SourceNode | None]] = {
    "DynamicQuantizeLinear": _dynamically_quantized_layer,
}
