"""Hands a node that meets a size that depends on the data to its rule."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nnconv.frontends.bounded.rules import Call, NoRule
from nnconv.frontends.bounded.tensor import Bounded
from nnconv.frontends.onnx.bounded.registry import RULES
from nnconv.frontends.onnx.registry import Importer, NodeContext, require_understood
from nnconv.frontends.onnx.source import FUSED
from nnconv.ir.builder import Builder

Handler = Callable[[Builder, NodeContext, list[Any], dict[str, Any]], Any]


def with_rule(handler: Handler, ctx: NodeContext, reads: Sequence[Any], opset: int) -> Handler:
    """The handler itself, unless such a size is involved."""
    node = ctx.node
    if not isinstance(handler, Importer) or node.domain == FUSED:
        if any(isinstance(x, Bounded) for x in reads):
            raise NoRule("an input has one")
        return handler
    if (rule := RULES.find(node.operator, reads[: len(node.inputs)], reads)) is None:
        return handler
    understood = handler.signature.forms

    def apply(b: Builder, ctx: NodeContext, inputs: list[Any], attributes: dict[str, Any]) -> Any:
        def plain(given: list[Any], changes: Mapping[str, Any]) -> Any:
            while given and given[-1] is None:
                given.pop()
            return handler(b, ctx, given, {**attributes, **changes})

        require_understood(attributes, understood)
        return rule(Call(ctx.bounds, inputs, plain, node.operator, opset), attributes)

    return apply
