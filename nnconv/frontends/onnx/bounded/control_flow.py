"""If, where a branch reads a tensor whose size depends on the data."""

from typing import TYPE_CHECKING, Any

from nnconv.errors import Refusal
from nnconv.frontends.bounded import counts
from nnconv.frontends.bounded.rules import Call
from nnconv.frontends.bounded.tensor import Bounded, as_bounded, bounded
from nnconv.frontends.onnx.bounded.registry import rule
from nnconv.ir.types import BOOL
from nnconv.ir.value import Value

if TYPE_CHECKING:
    from nnconv.frontends.onnx.walker import Body


@rule("If", padded=())
def if_(call: Call, condition: Value, *, then_branch: "Body", else_branch: "Body") -> Any:
    """Both branches are computed, and may give different sizes."""
    if condition.const is not None:
        return call.plain()
    condition, bounds = condition.astype(BOOL).reshape(), call.bounds
    with bounds.only_if(condition):
        firsts = then_branch.run(call.b)
    with bounds.only_if(~condition):
        seconds = else_branch.run(call.b)
    return [_chosen(call, condition, *pair) for pair in zip(firsts, seconds, strict=True)]


def _chosen(call: Call, condition: Value, *items: Any) -> Bounded:
    b = call.b
    if not all(isinstance(x, Bounded | Value) for x in items) or items[0].rank != items[1].rank:
        raise Refusal("the branches must give tensors of one rank")
    first, second = (as_bounded(b, x) for x in items)
    pairs = zip(first.sizes, second.sizes, strict=True)
    sizes = [counts.choose(call.bounds.unknowns, condition, *pair) for pair in pairs]
    data = b.select(condition, *[bounded(b, x.data, sizes).data for x in (first, second)])
    return bounded(b, data, sizes)
