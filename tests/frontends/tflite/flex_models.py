"""Write TensorFlow's operators into small TFLite models."""

import struct

import flatbuffers.flexbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.harness import f32
from tests.tflite_models import Model, Tensor, i32, result

LIST = Tensor(np.zeros((), np.float32), fields={"type": schema.TensorType.VARIANT})


class TensorFlowType(int):
    """A value of TensorFlow's DataType."""


FLOAT, INT32 = TensorFlowType(1), TensorFlowType(3)


def _varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number >> 7)


def _field(number, content):
    return _varint(number * 8 + 2) + _varint(len(content)) + content


def _attribute(value):
    match value:
        case TensorFlowType():
            return b"\x30" + _varint(value)
        case bool():
            return b"\x28" + _varint(value)
        case int():
            return b"\x18" + _varint(value)
        case float():
            return b"\x25" + struct.pack("<f", value)
        case str():
            return _field(2, value.encode())
        case [float(), *_]:
            return _field(1, _field(4, struct.pack(f"<{len(value)}f", *value)))
    return _field(1, _field(3, b"".join(map(_varint, value))))


def flex(graph, name, *operands, out=None, **attributes):
    """Add the operator, with its attributes in a NodeDef as TensorFlow's converter writes it."""
    node = _field(2, name.encode()) + _field(3, b"") * len(operands)
    for key, value in attributes.items():
        node += _field(5, _field(1, key.encode()) + _field(2, _attribute(value)))
    options = flatbuffers.flexbuffers.Builder()
    with options.Vector():
        options.String(name)
        options.String("-" * len(node))  # the builder takes only text
    # From the right, since the length before the text may be a dash as well.
    packed = node.join(bytes(options.Finish()).rsplit(b"-" * len(node), 1))
    return graph.op(f"Flex{name}", *operands, out=out, custom=packed)


def reserve(graph, length, shape=(-1, 3)):
    types = {"element_dtype": FLOAT, "shape_type": INT32}
    return flex(graph, "TensorListReserve", i32(*shape), np.int32(length), out=LIST, **types)


def set_item(graph, items, index, element, **attributes):
    operands = items, index, element
    return flex(graph, "TensorListSetItem", *operands, out=LIST, element_dtype=FLOAT, **attributes)


def stack(graph, items, shape=(-1, 3)):
    return flex(graph, "TensorListStack", items, i32(*shape), element_dtype=FLOAT)


def recurrence(steps, stops_at=None):
    """h = tanh(h + x[step]), with every h in a list, as Keras writes a recurrent layer.

    With `stops_at`, the number of steps to take is an input.
    """
    model = Model()
    x, h, counter = f32(steps, 2, 3), np.zeros((2, 3), np.float32), np.int32(0)
    count = np.int32(steps) if stops_at is None else model.input(np.int32(stops_at), "count")
    kinds = [Tensor(counter), LIST, Tensor(h), Tensor(x), Tensor(counter)]
    condition, body = model.subgraph(), model.subgraph()
    step, *_, last = map(condition.input, kinds)
    condition.output(condition.op("LESS", step, last, out=result(bool)))
    step, items, state, sequence, last = map(body.input, kinds)
    state = body.op("TANH", body.op("ADD", state, body.op("GATHER", sequence, step)))
    following = body.op("ADD", step, np.int32(1), out=result(np.int32))
    body.output(following, set_item(body, items, step, state), state, sequence, last)
    initial = counter, reserve(model, steps), h, model.input(x, "x"), count
    indices = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    model.output(stack(model, model.op("WHILE", *initial, out=kinds, **indices)[1]))
    expected = np.zeros_like(x)
    for step in range(steps if stops_at is None else stops_at):
        h = expected[step] = np.tanh(h + x[step])
    return model, expected
