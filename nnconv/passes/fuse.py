"""One sweep of local rewrites, each of which leaves fewer or cheaper nodes."""

from collections.abc import Callable, Sequence

from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node, OpDef
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import broadcast_shapes
from nnconv.ir.value import Value
from nnconv.passes import activations, affine, attention, reshapes
from nnconv.passes.context import RuleContext

Rule = Callable[..., Value | None]

_AFFINE = (affine.into_layer_before, affine.merge_factors, affine.shrink_constant)
_RULES: dict[OpDef, tuple[Rule, ...]] = {
    ops.add: (activations.prelu_from_halves, *_AFFINE),
    ops.sub: (activations.prelu_from_halves, *_AFFINE),
    ops.mul: (activations.hard_swish, *_AFFINE),
    ops.div: (activations.rsqrt, *_AFFINE),
    ops.pow_: (activations.small_power,),
    ops.maximum: (activations.clip_from_bound, activations.prelu_from_maximum),
    ops.minimum: (activations.clip_from_bound,),
    ops.select: (attention.softmax_guard, activations.prelu_from_select),
    ops.conv: (affine.absorb_input,),
    ops.dense: (affine.absorb_input,),
    ops.concat: (reshapes.concat_before_reshape, reshapes.flatten_concat),
}
_STARTS = {*_RULES, ops.reshape, ops.if_, ops.while_}


def fuse(graph: Graph) -> Graph:
    return graph if graph.ops.isdisjoint(_STARTS) else _Fuser(graph).run()


class _Fuser(Rewriter):
    def rewrite_body(self, body: Graph) -> Graph:
        return fuse(body)

    def rewrite(self, node: Node, *inputs: Value) -> Value | None:
        sunk = reshapes.operands_before_reshape(node, inputs) if node.op.elementwise else None
        fused = self._fused(node, sunk or inputs)
        if sunk is None:
            return fused
        return (self.copy(node, *sunk)[0] if fused is None else fused).reshape(*node.output.shape)

    def _fused(self, node: Node, operands: Sequence[Value]) -> Value | None:
        for rule in _RULES.get(node.op, ()):
            result = rule(RuleContext(self.b, self.graph, node), *operands)
            if result is None:
                continue
            if not node.op.elementwise:
                return result
            # A rule may have dropped the operand that gave the result its size.
            shape = broadcast_shapes([x.shape for x in operands])
            return result if result.shape == shape else result.broadcast_to(shape)
        return None
