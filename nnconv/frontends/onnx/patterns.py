"""Groups of source nodes that are imported as one.

A match replaces the group's last node, which leaves the others unused.
"""

from collections.abc import Callable, Container, Mapping
from dataclasses import replace

from onnx import TensorProto, numpy_helper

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


def _scanned_distances(makers: Makers, scan: SourceNode) -> SourceNode | None:
    """How skl2onnx measures the way to each of thousands of neighbours, which need not unroll:

    _, y = Scan(x, points) <body = (x, point) => (x, ReduceSumSquare(Sub(x, point), axes))>
    """
    body = scan.attributes.get("body")
    if not isinstance(body, SourceGraph) or scan.attributes != {"body": body, "num_scan_inputs": 1}:
        return None
    if (
        scan.operator != "Scan"
        or not len(scan.inputs) == len(body.inputs) == len(body.outputs) == 2
    ):
        return None

    def before_copies(name: str) -> str:
        while copy := _maker(body.producers, name, "Identity"):
            name = copy.inputs[0]
        return name

    state, result = map(before_copies, body.outputs)
    total = _maker(body.producers, result, "ReduceSumSquare")
    difference = _maker(body.producers, total.inputs[0], "Sub") if total else None
    if not total or not difference or difference.inputs != body.inputs or state != body.inputs[0]:
        return None
    axes = total.attributes.get("axes")
    if isinstance(stored := body.initializers.get(total.inputs[-1]), TensorProto):
        axes = None if stored.external_data else numpy_helper.to_array(stored).tolist()
    if axes != [1] or total.attributes.get("keepdims") != 0:
        return None
    return replace(scan, domain=FUSED, attributes={})


# Each by an operator without which it cannot occur.
_PATTERNS: dict[str, Callable[[Makers, SourceNode], SourceNode | None]] = {
    "DynamicQuantizeLinear": _dynamically_quantized_layer,
    "Scan": _scanned_distances,
}
