"""The ONNX type of a tensor, which the IR does not keep."""

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import TensorProto

from nnconv.frontends.onnx.source import SourceGraph

# The input whose element type the outputs have, where it is not the first.
_TYPED_LIKE = {"CastLike": 1, "DequantizeLinear": 1, "OneHot": 2, "QuantizeLinear": 2, "Where": 1}


def element_type(graphs: Sequence[SourceGraph], name: str) -> int:
    """A tensor's ONNX type, traced back to where it was set; 0 if that is not found.

    It tells apart types that the IR holds alike, such as float16 and float32, or int4 and int8.
    Operators that change the kind of type, as comparisons do, are not followed truly.
    """
    code, passed = 0, []
    for graph in graphs:
        while not (code := graph.types.get(name) or _type_given(graph, name)):
            if (node := graph.producers.get(name)) is None:
                break
            passed.append((graph, name))
            at = _TYPED_LIKE.get(node.op_type, 0)
            name = node.inputs[at] if at < len(node.inputs) else ""
        if code:
            break
    for graph, name in passed:
        graph.types[name] = code
    return code


def _type_given(graph: SourceGraph, name: str) -> int:
    if (stored := graph.initializers.get(name)) is not None:
        return (stored if isinstance(stored, TensorProto) else stored.values).data_type
    if (info := graph.declared(name)) and info.type.tensor_type.elem_type:
        return info.type.tensor_type.elem_type
    return _type_set_by(graph.producers[name].attributes if name in graph.producers else {})


def _type_set_by(attributes: Mapping[str, Any]) -> int:
    if isinstance(value := attributes.get("value"), TensorProto):
        return value.data_type
    codes = [attributes.get(key) for key in ("to", "dtype", "output_dtype", "output_datatype")]
    return next((code for code in codes if isinstance(code, int)), TensorProto.UNDEFINED)
