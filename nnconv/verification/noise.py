"""Make a source model take its random numbers from inputs, as its program does.

Each input has the shape of the program's port, and the source cuts it to the size that it needs.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nnconv.errors import InputError

if TYPE_CHECKING:
    import onnx

Shapes = Mapping[str, tuple[int, ...]]


def fed_name(noise: str) -> str:
    """The name of the source's new input for the noise port of this name."""
    return f"{noise}/noise"


def feed_onnx_noise(model: "onnx.ModelProto", shapes: Shapes) -> None:
    from onnx import TensorProto, helper

    opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    left = dict(shapes)
    for graph in _graphs(model.graph):
        for place, node in reversed(list(enumerate(graph.node))):
            if node.op_type.startswith("Random") and node.output[0] in left:
                nodes = _scaled_noise(node, len(left.pop(node.output[0])), opset)
                del graph.node[place]
                for each in reversed(nodes):
                    graph.node.insert(place, each)
    _require_none(left)
    for name, shape in shapes.items():
        info = helper.make_tensor_value_info(fed_name(name), TensorProto.FLOAT, shape)
        model.graph.input.append(info)


def _graphs(graph: "onnx.GraphProto") -> Iterator["onnx.GraphProto"]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _scaled_noise(node: "onnx.NodeProto", rank: int, opset: int) -> list["onnx.NodeProto"]:
    from onnx import TensorProto, helper, numpy_helper

    given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    nodes: list[onnx.NodeProto] = []

    def add(op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"{node.output[0]}/{len(nodes)}"
        nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def constant(array: Any) -> str:
        return add("Constant", value=numpy_helper.from_array(np.asarray(array)))

    noise = fed_name(node.output[0])
    if node.input and rank and opset >= 10:
        noise = add("Slice", noise, constant(np.zeros(rank, np.int64)), add("Shape", node.input[0]))
    shift = given.get("mean", given.get("low", 0))
    scale = given.get("scale", given.get("high", 1) - given.get("low", 0))
    noise = add("Add", add("Mul", noise, constant(np.float32(scale))), constant(np.float32(shift)))
    if node.input and "dtype" not in given and opset >= 15:
        add("CastLike", noise, node.input[0])
    else:
        add("Cast", noise, to=given.get("dtype", TensorProto.FLOAT))
    nodes[-1].output[0] = node.output[0]
    return nodes


def feed_tflite_noise(
    schema: Any, model: Any, graph: Any, shapes: Shapes, index: Mapping[str, int]
) -> dict[str, int]:
    """The new input tensors by name. `index` has the subgraph's tensors by name."""
    makers = {operator.outputs[0]: operator for operator in graph.operators if operator.outputs}
    _require_none({name: shape for name, shape in shapes.items() if index.get(name) not in makers})
    code, inputs = schema.BuiltinOperator.SLICE, {}
    model.operatorCodes.append(schema.OperatorCodeT(code, None, 1, code))
    for name, shape in shapes.items():
        operator, first = makers[index[name]], len(graph.tensors)
        (sizes,) = operator.inputs
        kind = graph.tensors[sizes].type
        zeros = np.zeros(len(shape), np.int64 if kind == schema.TensorType.INT64 else np.int32)
        model.buffers.append(schema.BufferT(data=zeros.view(np.uint8)))
        graph.tensors += [
            schema.TensorT(list(shape), schema.TensorType.FLOAT32, name=fed_name(name)),
            schema.TensorT([len(shape)], kind, len(model.buffers) - 1, f"{name}/start"),
        ]
        operator.opcodeIndex, operator.inputs = (
            len(model.operatorCodes) - 1,
            [first, first + 1, sizes],
        )
        graph.tensors[index[name]].shapeSignature = [-1] * len(shape)
        graph.tensors[index[name]].shape = [1] * len(shape)
        operator.builtinOptionsType, operator.builtinOptions = 0, None
        inputs[fed_name(name)] = first
    return inputs


def _require_none(left: Shapes) -> None:
    if left:
        raise InputError(
            f"the source cannot be given the program's noise {next(iter(left))!r}: "
            "it is drawn within a loop or a function, or the program is of another model"
        )
