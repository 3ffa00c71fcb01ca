"""Write a graph as a TFLite file in memory."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nnconv.runtime.devices.xnnpack.graph import Operator, Tensor, Unsupported

_SCHEMA_VERSION = 3
_LAST_8_BIT_CODE = 127
_BYTES_FOR_EACH_TABLE = 256
_OPTION_TABLES = {
    "ADD": "AddOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "BATCH_MATMUL": "BatchMatMulOptions",
    "CONCATENATION": "ConcatenationOptions",
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "DEPTH_TO_SPACE": "DepthToSpaceOptions",
    "DIV": "DivOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "GATHER": "GatherOptions",
    "LOCAL_RESPONSE_NORMALIZATION": "LocalResponseNormalizationOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "MIRROR_PAD": "MirrorPadOptions",
    "MUL": "MulOptions",
    "RESIZE_BILINEAR": "ResizeBilinearOptions",
    "RESIZE_NEAREST_NEIGHBOR": "ResizeNearestNeighborOptions",
    "SOFTMAX": "SoftmaxOptions",
    "SPACE_TO_DEPTH": "SpaceToDepthOptions",
    "STRIDED_SLICE": "StridedSliceOptions",
    "SUB": "SubOptions",
    "TRANSPOSE_CONV": "TransposeConvOptions",
    "ARG_MAX": "ArgMaxOptions",
    "ARG_MIN": "ArgMinOptions",
    **dict.fromkeys(
        ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ALL", "REDUCE_ANY"),
        "ReducerOptions",
    ),
}


def write(
    operators: Sequence[Operator], inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> bytes:
    used = [*inputs, *outputs, *(x for op in operators for x in op.inputs + op.outputs)]
    indexes = {tensor: index for index, tensor in enumerate(dict.fromkeys(used))}
    codes = list(dict.fromkeys(operator.code for operator in operators))

    graph = schema.SubGraphT()
    buffers = [schema.BufferT()]
    graph.tensors = [_tensor(tensor, buffers) for tensor in indexes]
    graph.inputs, graph.outputs = [indexes[x] for x in inputs], [indexes[y] for y in outputs]
    graph.operators = [_operator(op, codes.index(op.code), indexes) for op in operators]

    model = schema.ModelT()
    model.version, model.subgraphs, model.buffers = _SCHEMA_VERSION, [graph], buffers
    model.operatorCodes = [_operator_code(code) for code in codes]

    # Room for all of it from the start, since the builder grows by copying.
    size = sum(buffer.data.size for buffer in buffers[1:]) + _BYTES_FOR_EACH_TABLE * len(used)
    try:
        builder = flatbuffers.Builder(size)
        builder.Finish(model.Pack(builder), b"TFL3")
    except flatbuffers.builder.BuilderSizeError:
        raise Unsupported("the model's weights exceed the 2 GB of a flatbuffer") from None
    return bytes(memoryview(builder.Bytes)[builder.Head() :])


def _tensor(tensor: Tensor, buffers: list[Any]) -> Any:
    table = schema.TensorT()
    table.shape = list(tensor.shape)
    table.type = getattr(schema.TensorType, tensor.dtype.name.upper())
    if tensor.scales:
        table.quantization = quantization = schema.QuantizationParametersT()
        quantization.scale = np.array(tensor.scales, np.float32)
        quantization.zeroPoint = np.full(len(tensor.scales), tensor.zero_point, np.int64)
        quantization.quantizedDimension = tensor.axis
    if tensor.value is not None:
        table.buffer = len(buffers)
        buffers.append(schema.BufferT())
        buffers[-1].data = tensor.value.ravel().view(np.uint8)
    return table


def _operator(operator: Operator, code_index: int, indexes: dict[Tensor, int]) -> Any:
    table = schema.OperatorT()
    table.opcodeIndex = code_index
    table.inputs = [indexes[x] for x in operator.inputs]
    table.outputs = [indexes[y] for y in operator.outputs]
    if name := _OPTION_TABLES.get(operator.code):
        table.builtinOptionsType = getattr(schema.BuiltinOptions, name)
        table.builtinOptions = getattr(schema, f"{name}T")()
    for field, value in operator.options.items():
        assert hasattr(table.builtinOptions, field), f"{operator.code} has no option {field}"
        setattr(table.builtinOptions, field, value)
    return table


def _operator_code(name: str) -> Any:
    table = schema.OperatorCodeT()
    table.builtinCode = getattr(schema.BuiltinOperator, name)
    table.deprecatedBuiltinCode = min(table.builtinCode, _LAST_8_BIT_CODE)
    return table
