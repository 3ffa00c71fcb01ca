"""One sweep of local rewrites, each of which leaves fewer or cheaper nodes."""

from collections.abc import Callable

from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node, OpDef
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.value import Value
from nnconv.passes import activations, affine, attention, reshapes
from nnconv.passes.site import Site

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


def fuse(graph: Graph) -> Graph:
    return _Fuser(graph).run()


class _Fuser(Rewriter):
    def rewrite_body(self, body: Graph) -> Graph:
        return fuse(body)

    def rewrite(self, node: Node, *inputs: Value) -> Value | None:
        sunk = reshapes.operands_before_reshape(node, inputs) if node.op.elementwise else None
        operands = sunk or inputs
        result = None
        for rule in _RULES.get(node.op, ()):
            if (result := rule(Site(self.b, self.graph, node), *operands)) is not None:
                break
        if sunk is None:
            return result
        return (self.copy(node, *sunk)[0] if result is None else result).reshape(*node.output.shape)
