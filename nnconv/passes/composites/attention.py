"""softmax(query @ key.mT * scale + bias) @ value."""

from functools import partial
from math import inf, prod

from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Node, Origin
from nnconv.ir.value import Value
from nnconv.passes.attention import guarded_softmax, visible_rows
from nnconv.passes.matches import Match
from nnconv.passes.scalars import unscaled


def attention(node: Node) -> Match | None:
    weights, value = node.inputs
    guard = weights.made_by(ops.select)
    softmax = guarded_softmax(*guard.inputs) if guard else weights.made_by(ops.softmax)
    if not softmax or softmax.attrs["axis"] != weights.rank - 1:
        return None
    scores = softmax.inputs[0]
    addition = scores.made_by(ops.add)
    for scaled, *bias in (addition.inputs, addition.inputs[::-1]) if addition else [(scores,)]:
        products, scale = unscaled(scaled)
        product = products.made_by(ops.matmul)
        if not product or products.shape != scores.shape or not 0 < scale < inf:
            continue
        operands = (*product.inputs, value)
        if len({x.shape[:-2] for x in operands}) == 1:
            steps = product, scaled.node or product, addition or softmax, softmax
            stages = tuple([step.origin for step in steps])
            build = partial(_build, scale=scale, stages=stages, is_guarded=bool(guard))
            return Match((*operands, *bias), build)
    return None


def _build(
    b: Builder,
    query: Value,
    turned_key: Value,
    value: Value,
    *biases: Value,
    scale: float,
    stages: tuple[Origin, ...],
    is_guarded: bool,
) -> Value:
    # PyTorch scales both sides by a root. The keys may be a whole cache, so the query takes both.
    turned_key, key_factor = unscaled(turned_key)
    if key_factor != 1:
        query, factor = unscaled(query)
        query = query * (factor * key_factor)
    key = _turned_back(turned_key)
    shared = [_before_repeating(x) for x in (key, value)]
    if shared[0].shape[:-1] == shared[1].shape[:-1]:
        key, value = shared
    y = b.apply(ops.attention, query, key, value, *biases, scale=scale, stages=stages)
    return y * visible_rows(b, biases[0], -1) if is_guarded and biases else y


def _turned_back(turned: Value) -> Value:
    """`turned.mT`, also where the exporter merged the batch axes for its transpose."""
    inner = turned.unreshaped()
    if inner.made_by(ops.transpose) and inner.shape[-2:] == turned.shape[-2:]:
        return inner.mT.reshape(*turned.shape[:-2], turned.shape[-1], turned.shape[-2])
    return turned.mT


def _before_repeating(x: Value) -> Value:
    """The heads of which `x` has several copies each, side by side; or else `x`."""
    tile = x.unreshaped().made_by(ops.tile)
    if not tile or x.rank < 3:
        return x
    source, repeats = tile.inputs[0], tile.attrs["repeats"]
    copies = prod(repeats)
    if copies not in repeats or x.shape[-3] % copies:
        return x
    axis = repeats.index(copies)
    if source.shape[axis] != 1 or prod(source.shape[axis:]) != prod(x.shape[-2:]):
        return x
    return source.reshape(*x.shape[:-3], x.shape[-3] // copies, *x.shape[-2:])
