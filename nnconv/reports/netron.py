"""The NNAPI graph in ONNX's container, which Netron opens. It is to look at, not to run."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nnconv import __version__
from nnconv.files import replacing
from nnconv.kinds import Kind
from nnconv.program.layers import layers_of
from nnconv.program.model import Program
from nnconv.reports.operands import named_inputs, operand_names, type_text
from nnconv.spec.graph import Model, Operand

DOMAIN = "android.nnapi"
# Larger constants keep their type and shape, but not their values: the container holds 2 GB.
_LARGEST_CONSTANT = 1 << 20
_LONGEST_ATTRIBUTE = 8


def write_for_netron(path: Path, program: Program) -> None:
    graphs: dict[Model, onnx.GraphProto] = {}
    for number, model in enumerate(program.models):
        graphs[model] = _graph(program, model, f"body{number}", graphs)
    exported = helper.make_model(
        graphs[program.model],
        opset_imports=[helper.make_opsetid(DOMAIN, program.api_level)],
        producer_name="nnconv",
        producer_version=__version__,
    )
    with replacing(path, Kind.VIEW) as file:
        file.write(exported.SerializeToString())


def _graph(
    program: Program, model: Model, title: str, bodies: dict[Model, onnx.GraphProto]
) -> onnx.GraphProto:
    is_main = model is program.model
    names = [f"{'' if is_main else title}%{index}" for index in range(len(model.operands))]
    if is_main:
        for operands, is_input in (model.inputs, True), (model.outputs, False):
            for index, name in zip(operands, operand_names(program, is_input), strict=True):
                names[index] = name + (names[index] if name in names else "")
    graph = onnx.GraphProto(name="main" if is_main else title)
    constants: dict[int, None] = {}
    for layer, operation in zip(layers_of(program, model), model.operations, strict=True):
        node = graph.node.add(op_type=operation.code.name, domain=DOMAIN, name=layer.name)
        node.doc_string = f"from {layer.operator} {layer.module}".rstrip()
        node.output.extend(names[index] for index in operation.outputs)
        for name, index in named_inputs(model, operation):
            operand = model.operands[index]
            if operand.model is not None:
                node.attribute.append(helper.make_attribute(name, bodies[operand.model]))
            elif operand.value is not None and _is_parameter(operand, operand.value.size):
                value = (
                    operand.value.ravel().tolist()
                    if operand.type.is_tensor
                    else operand.value.item()
                )
                node.attribute.append(helper.make_attribute(name, value))
            else:
                node.input.append(names[index])
                constants[index] = None
    computed = [index for operation in model.operations for index in operation.outputs]
    inner = [index for index in computed if index not in model.outputs]
    for infos, indices in (
        (graph.input, model.inputs),
        (graph.output, model.outputs),
        (graph.value_info, inner),
    ):
        infos.extend(_value_info(names[index], model.operands[index]) for index in indices)
    for index in constants:
        if (value := model.operands[index].value) is not None:
            graph.initializer.append(_initializer(names[index], value))
            graph.initializer[-1].doc_string = type_text(model.operands[index].type)
    return graph


def _is_parameter(operand: Operand, size: int) -> bool:
    plain_integers = operand.type.dtype == np.int32 and not operand.type.scale
    return not operand.type.is_tensor or (plain_integers and 0 < size <= _LONGEST_ATTRIBUTE)


def _value_info(name: str, operand: Operand) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(operand.type.dtype)
    return helper.make_tensor_value_info(name, kind, operand.type.shape, type_text(operand.type))


def _initializer(name: str, value: np.ndarray) -> onnx.TensorProto:
    if value.nbytes <= _LARGEST_CONSTANT:
        return numpy_helper.from_array(value, name)
    kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    tensor = onnx.TensorProto(name=name, data_type=kind, dims=value.shape)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="left out")
    return tensor
