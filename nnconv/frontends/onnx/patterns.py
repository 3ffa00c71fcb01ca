"""Groups of source nodes that are imported as one."""

from dataclasses import replace

from onnx import TensorProto

from nnconv.frontends.onnx.source import SourceGraph, SourceNode

# The domain of the nodes made here. No operator of a model has it, for it is no domain name.
FUSED = "dynamically quantized"


def fuse_dynamic_quantization(graph: SourceGraph) -> SourceGraph:
    """Recognise how onnxruntime's `quantize_dynamic` writes a layer, to compute it in float:

        codes, scale, zero = DynamicQuantizeLinear(x)
        y = Cast(MatMulInteger(codes, weights, zero, weight_zero)) * (scale * weight_scale)

    The last node is replaced, which leaves the others unused.
    """
    for node in graph.nodes:
        for value in node.attributes.values():
            if isinstance(value, SourceGraph):
                fuse_dynamic_quantization(value)
    if any(node.op_type == "DynamicQuantizeLinear" for node in graph.nodes):
        graph.nodes = [_fused(graph, node) or node for node in graph.nodes]
    return graph


def _fused(graph: SourceGraph, last: SourceNode) -> SourceNode | None:
    def maker(name: str, *op_types: str) -> SourceNode | None:
        node = graph.producers.get(name)
        return node if node and node.operator in op_types and node.inputs else None

    if last.operator != "Mul" or len(last.inputs) != 2:
        return None
    for sums, factor in (last.inputs, last.inputs[::-1]):
        cast, scales = maker(sums, "Cast"), maker(factor, "Mul")
        if not cast or not scales or cast.attributes.get("to") != TensorProto.FLOAT:
            continue
        layer = maker(cast.inputs[0], "MatMulInteger", "ConvInteger")
        if not layer or not (dynamic := maker(layer.inputs[0], "DynamicQuantizeLinear")):
            continue
        codes, weights, zero, weight_zero = [*layer.inputs, "", "", ""][:4]
        for scale, weight_scale in (scales.inputs, scales.inputs[::-1]):
            if dynamic.outputs == [codes, scale, zero] and weights not in graph.producers:
                inputs = [dynamic.inputs[0], weights, weight_scale, weight_zero]
                return replace(
                    layer, domain=FUSED, inputs=inputs, reads=inputs, outputs=last.outputs
                )
    return None
