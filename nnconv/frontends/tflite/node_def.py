"""A Flex operator's attributes, from the TensorFlow NodeDef that its options hold."""

from functools import cache
from typing import Any

from flatbuffers import flexbuffers
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError

from nnconv.errors import ModelError

# The fields of node_def.proto and attr_value.proto that importers need. Types and shapes are left
# out, since the file's own tensors give them.
_SCHEMA = """
name: "node_def.proto"
message_type {
  name: "NodeDef"
  field { name: "attr" number: 5 label: LABEL_REPEATED type_name: "Entry" }
}
message_type {
  name: "Entry"
  field { name: "key" number: 1 type: TYPE_BYTES }
  field { name: "value" number: 2 type_name: "AttrValue" }
}
message_type {
  name: "AttrValue"
  field { name: "list" number: 1 type_name: "ListValue" }
  field { name: "s" number: 2 type: TYPE_BYTES }
  field { name: "i" number: 3 type: TYPE_INT64 }
  field { name: "f" number: 4 type: TYPE_FLOAT }
  field { name: "b" number: 5 type: TYPE_BOOL }
}
message_type {
  name: "ListValue"
  field { name: "i" number: 3 label: LABEL_REPEATED type: TYPE_INT64 }
  field { name: "f" number: 4 label: LABEL_REPEATED type: TYPE_FLOAT }
}
"""


@cache
def _node_def_class() -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("NodeDef"))


def flex_attributes(options: bytes) -> dict[str, Any]:
    """The options are a flexbuffer of the operator's name and its NodeDef."""
    try:
        node = _node_def_class().FromString(flexbuffers.GetRoot(options).AsVector[1].AsStringBytes)
    except DecodeError:
        raise ModelError("its TensorFlow attributes are damaged") from None
    return {
        entry.key.decode(): _plain(value)
        for entry in node.attr
        for _, value in entry.value.ListFields()
    }


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, int | float) else (*value.i, *value.f)
