"""IF for a target that lacks it: both branches are computed, and one's results are kept."""

from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Graph, Node, OpDef
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import I32
from nnconv.ir.value import Value

# A branch that is not taken may get data that it was never meant for. These ops can fail on such
# data, and so get a harmless number instead, in the inputs at these places.
_HARMLESS: dict[OpDef, dict[int, int]] = {
    ops.gather: {1: 0},
    ops.floor_div: {1: 1},
    ops.top_k: {0: 0},  # a sort is not defined on NaN
    ops.roi_align: {1: 0, 2: 0},
    ops.detection_postprocess: {0: 0, 1: 0},
}


def compute_both_branches(graph: Graph) -> Graph:
    """An IF with a loop inside stays, since that might not end where it is not meant to run."""
    return _Inliner(graph).run() if {ops.if_, ops.while_} & graph.ops else graph


def _has_loop(node: Node) -> bool:
    bodies = node.attrs.values() if node.op is ops.if_ else ()
    return node.op is ops.while_ or any(_has_loop(each) for body in bodies for each in body.nodes)


class _Inliner(Rewriter):
    """Within a branch, `is_taken` says whether its results count."""

    def __init__(
        self, graph: Graph, builder: Builder | None = None, is_taken: Value | None = None
    ) -> None:
        super().__init__(graph, builder)
        self._is_taken = is_taken

    def rewrite_body(self, body: Graph) -> Graph:
        return compute_both_branches(body)

    def rewrite(self, node: Node, *inputs: Value) -> list[Value] | tuple[Value, ...] | None:
        if node.op is ops.if_ and not _has_loop(node):
            condition, *given = inputs
            then = self._inlined(node.attrs["then"], given, condition)
            otherwise = self._inlined(node.attrs["otherwise"], given, ~condition)
            return [_chosen(self.b, condition, *pair) for pair in zip(then, otherwise, strict=True)]
        if self._is_taken is None or node.op not in _HARMLESS:
            return None
        guarded = list(inputs)
        for place, number in _HARMLESS[node.op].items():
            if (x := inputs[place]).const is None:
                guarded[place] = _chosen(
                    self.b, self._is_taken, x, self.b.full(x.shape, number, x.dtype)
                )
        return self.copy(node, *guarded)

    def _inlined(self, body: Graph, given: list[Value], condition: Value) -> list[Value]:
        b, origin = self.b, self.b.origin
        inner = _Inliner(
            body, b, condition if self._is_taken is None else self._is_taken & condition
        )
        inner.renewed = {port.value: x for port, x in zip(body.inputs, given, strict=True)}
        inner.visit_all()
        b.origin = origin
        return [inner.new(port.value) for port in body.outputs]


def _chosen(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    """Floats are looked up: where a target has to select by arithmetic, a NaN would get through."""
    if not x.is_float or x is y:
        return b.select(condition.reshape(), x, y)
    both = b.concat([y.reshape(1, -1), x.reshape(1, -1)], 0)
    return b.gather(both, condition.astype(I32)).reshape(*x.shape)
