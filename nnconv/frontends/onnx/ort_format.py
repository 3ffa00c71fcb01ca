"""onnxruntime's `.ort` files, as the ONNX models that they hold. Field numbers are ort.fbs's."""

import numpy as np
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

from nnconv.errors import ModelError
from nnconv.frontends.faults import MALFORMED, in_words
from nnconv.frontends.flatbuffer import Table
from nnconv.ir.types import MAX_NESTING

_FORMAT_VERSIONS = range(1, 7)
_TENSOR_TYPE, _SIZE, _SYMBOL = 1, 1, 2


def read_ort(data: bytes) -> ModelProto:
    try:
        return _model(Table.root(data))
    except ModelError:
        raise
    except MALFORMED as error:
        raise ModelError(f"the .ort file is cut short or damaged: {in_words(error)}") from None


def _required(table: Table | None) -> Table:
    if table is None:
        raise ModelError("a part of it is missing")
    return table


def _model(session: Table) -> ModelProto:
    if (version := session.text(0)) not in map(str, _FORMAT_VERSIONS):
        raise ModelError(
            f"the .ort file has format version {version!r:.12}, and nnconv reads up to "
            f"{_FORMAT_VERSIONS[-1]}; give the ONNX file that it was made from"
        )
    table = _required(session.table(1))
    model = ModelProto(ir_version=table.number(0, "Int64"))
    for opset in table.tables(1):
        model.opset_import.add(domain=opset.text(0), version=opset.number(1, "Int64"))
    for entry in table.tables(9):
        model.metadata_props.add(key=entry.text(0), value=entry.text(1))
    _read_graph(_required(table.table(7)), model.graph, depth=0)
    return model


def _read_graph(table: Table, graph: GraphProto, depth: int) -> None:
    if depth > MAX_NESTING:
        raise ModelError(f"subgraphs are nested more than {MAX_NESTING} deep")
    graph.name = "graph"
    for tensor in table.tables(0):
        _read_tensor(tensor, graph.initializer.add())
    for sparse in table.tables(7):
        added = graph.sparse_initializer.add(dims=sparse.array(2, np.int64).tolist())
        _read_tensor(_required(sparse.table(0)), added.values)
        _read_tensor(_required(sparse.table(1)), added.indices)
    infos = {info.name: info for info in map(_value_info, table.tables(1))}
    graph.input.extend(infos[name.decode()] for name in table.strings(5))
    graph.output.extend(infos[name.decode()] for name in table.strings(6))
    ports = {info.name for info in (*graph.input, *graph.output)}
    graph.value_info.extend(x for x in infos.values() if x.name not in ports and x.HasField("type"))
    for node in table.tables(2):
        _read_node(node, graph.node.add(), depth)


def _read_node(table: Table, node: NodeProto, depth: int) -> None:
    node.name, node.domain, node.op_type = table.text(0), table.text(2), table.text(5)
    node.input.extend(name.decode() for name in table.strings(8))
    node.output.extend(name.decode() for name in table.strings(9))
    for attribute in table.tables(10):
        _read_attribute(attribute, node.attribute.add(), depth)


def _read_attribute(table: Table, attribute: AttributeProto, depth: int) -> None:
    attribute.name, attribute.type = table.text(0), table.number(2, "Int32")
    match attribute.type:
        case AttributeProto.FLOAT:
            attribute.f = table.number(3, "Float32")
        case AttributeProto.INT:
            attribute.i = table.number(4, "Int64")
        case AttributeProto.STRING:
            attribute.s = table.string(5)
        case AttributeProto.TENSOR:
            _read_tensor(_required(table.table(6)), attribute.t)
        case AttributeProto.GRAPH:
            _read_graph(_required(table.table(7)), attribute.g, depth + 1)
        case AttributeProto.FLOATS:
            attribute.floats.extend(table.array(8, np.float32).tolist())
        case AttributeProto.INTS:
            attribute.ints.extend(table.array(9, np.int64).tolist())
        case AttributeProto.STRINGS:
            attribute.strings.extend(table.strings(10))
        case _:
            raise ModelError(f"attribute {attribute.name!r} has type {attribute.type}")


def _read_tensor(table: Table, tensor: TensorProto) -> None:
    tensor.name, tensor.data_type = table.text(0), table.number(3, "Int32")
    tensor.dims.extend(table.array(2, np.int64).tolist())
    if tensor.data_type == TensorProto.STRING:
        tensor.string_data.extend(table.strings(5))
    else:
        tensor.raw_data = table.string(4)


def _value_info(table: Table) -> ValueInfoProto:
    """The type of a sequence or a map is left out, as no input can be one."""
    info, kind = ValueInfoProto(name=table.text(0)), table.table(2)
    if kind and kind.number(1, "Uint8") == _TENSOR_TYPE:
        tensor, declared = _required(kind.table(2)), info.type.tensor_type
        declared.elem_type = tensor.number(0, "Int32")
        if shape := tensor.table(1):
            declared.shape.SetInParent()
            for dimension in shape.tables(0):
                size, added = dimension.table(0), declared.shape.dim.add()
                if size and size.number(0, "Int8") == _SIZE:
                    added.dim_value = size.number(1, "Int64")
                elif size and size.number(0, "Int8") == _SYMBOL:
                    added.dim_param = size.text(2)
    return info
