"""Which tensors of an ONNX graph hold quantized codes, and what those stand for."""

from math import prod

from onnx import TensorProto, numpy_helper

from nnconv.frontends.onnx.source import SourceGraph, SourceNode
from nnconv.frontends.onnx.tensors import PLAIN_TYPES
from nnconv.verification.runtimes import Grid

# Where an operator takes the scale of its result. The zero point is the next input.
_SCALE_AT = {"QuantizeLinear": 1, "QLinearConcat": 0, "QLinearWhere": 7, "QGemm": 7}
_SCALE_OF_UNARY, _SCALE_OF_BINARY = 3, 6
_GIVE_NO_CODES = (
    "DequantizeLinear",
    "Cast",
    "Shape",
    "Size",
    "ArgMax",
    "ArgMin",
    "Integer",
    "QGemm",
)


def grids_of(graph: SourceGraph) -> dict[str, Grid | None]:
    """None for codes whose scale is not one constant number, or that numpy has no type for."""
    grids: dict[str, Grid | None] = {}
    for node in graph.nodes:
        if node.op_type == "DynamicQuantizeLinear":
            grids[node.outputs[0]] = None
        elif (place := _scale_place(node)) is not None and place < len(node.inputs):
            grids[node.outputs[0]] = _grid(graph, node, place)
        elif node.inputs and node.inputs[0] in grids and not node.op_type.endswith(_GIVE_NO_CODES):
            grids.update(dict.fromkeys(node.outputs, grids[node.inputs[0]]))
    for node in graph.nodes:
        if node.op_type == "DequantizeLinear" and node.inputs[0] in graph.inputs:
            grids[node.inputs[0]] = _grid(graph, node, 1)
    return grids


def _scale_place(node: SourceNode) -> int | None:
    if node.op_type in _SCALE_AT or not node.op_type.startswith("QLinear"):
        return _SCALE_AT.get(node.op_type)
    return _SCALE_OF_BINARY if len(node.inputs) > _SCALE_OF_BINARY else _SCALE_OF_UNARY


def _grid(graph: SourceGraph, node: SourceNode, place: int) -> Grid | None:
    scale, zero_point = [*node.inputs, ""][place : place + 2]
    if node.attributes.get("output_dtype", 0) not in (0, *PLAIN_TYPES):
        return None
    numbers = []
    for name in filter(None, (scale, zero_point)):
        tensor = graph.initializers.get(name)
        if not isinstance(tensor, TensorProto) or prod(tensor.dims) != 1 or tensor.external_data:
            return None
        if tensor.data_type not in PLAIN_TYPES:
            return None
        numbers.append(numpy_helper.to_array(tensor).item())
    return Grid(float(numbers[0]), int(numbers[1]) if zero_point else 0) if scale else None
