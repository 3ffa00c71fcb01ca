"""The bodies of functions: a model's own, and those by which ONNX defines an operator."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from onnx import (
    AttributeProto,
    FunctionProto,
    NodeProto,
    OperatorSetIdProto,
    TypeProto,
    defs,
    helper,
)
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.onnx.registry import require_understood
from nnconv.frontends.onnx.source import SourceGraph, SourceNode, plain_domain, read_nodes
from nnconv.frontends.onnx.tensors import Stored
from nnconv.ir.value import Value

Opsets = Mapping[str, int]


class Inlined(NamedTuple):
    """A function's body with one call's attributes in place."""

    graph: SourceGraph
    opsets: Opsets


def read_opsets(imported: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {plain_domain(entry.domain): entry.version for entry in imported}


def instantiate(
    function: FunctionProto, node: SourceNode, defaults: Iterable[AttributeProto] = ()
) -> Inlined:
    given = {a.name: a for a in (*defaults, *function.attribute_proto, *node.proto.attribute)}
    body = FunctionProto(node=function.node)
    _substitute(body.node, given)
    initializers: dict[str, Stored] = {}
    nodes = read_nodes(body.node, initializers)
    graph = SourceGraph(function.input[:], function.output[:], nodes, initializers)
    return Inlined(graph, read_opsets(function.opset_import))


def _substitute(nodes: Iterable[NodeProto], given: Mapping[str, AttributeProto]) -> None:
    for node in nodes:
        for position, attribute in reversed(list(enumerate(node.attribute))):
            name, reference = attribute.name, attribute.ref_attr_name
            if not reference:
                _substitute(attribute.g.node, given)
            elif reference in given:
                attribute.CopyFrom(given[reference])
                attribute.name = name
            else:
                del node.attribute[position]


def defining_schema(domain: str, op_type: str, opset: int) -> defs.OpSchema | None:
    """The operator's schema, if ONNX defines it by a function."""
    if not defs.has(op_type, opset, domain):
        return None
    schema: Any = defs.get_schema(op_type, opset, domain)
    return schema if schema.has_function or schema.has_context_dependent_function else None


def definition(schema: Any, node: SourceNode, inputs: Sequence[Any], opset: int) -> Inlined:
    require_understood(node.attributes, schema.attributes)
    by_context = schema.has_context_dependent_function
    versions = (
        schema.context_dependent_function_opset_versions
        if by_context
        else schema.function_opset_versions
    )
    version = max([v for v in versions if v <= opset], default=min(versions))
    if by_context:
        types = [_type_of(x).SerializeToString() for x in inputs]
        call = node.proto.SerializeToString()
        try:
            data = schema.get_context_dependent_function_with_opset_version(version, call, types)
        except (InferenceError, ValidationError, RuntimeError) as error:
            raise ModelError(str(error)) from error
    else:
        data = schema.get_function_with_opset_version(version)
    function = FunctionProto.FromString(data)
    if not function.node:
        raise Refusal("ONNX must define the operator for these attributes", str(node.attributes))
    defaults = [a.default_value for a in schema.attributes.values() if a.default_value.type]
    return instantiate(function, node, defaults)


def _type_of(x: Any) -> TypeProto:
    if isinstance(x, Value):
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    return helper.make_sequence_type_proto(_type_of(x[0])) if x else TypeProto()
