"""Layer and RMS normalization, as PyTorch, Keras and hand-written models spell them."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Node
from nnconv.ir.types import Shape
from nnconv.ir.value import Value
from nnconv.passes.matches import Match


class _Rms(NamedTuple):
    """sqrt(mean(x², axes) + epsilon)."""

    x: Value
    axes: Shape
    epsilon: float


def rms_norm(node: Node) -> Match | None:
    if not (found := _division_by_rms(node)):
        return None
    (x, axes, epsilon), gains = found
    return Match((x,), lambda b, x: reduce(b.mul, gains, b.rms_norm(x, axes, epsilon)))


def layer_norm(node: Node) -> Match | None:
    if not (found := _division_by_rms(node)) or not (centring := _centring(found[0])):
        return None
    (_, axes, epsilon), gains = found
    x = centring.inputs[0]
    return Match((x,), lambda b, x: reduce(b.mul, gains, b.layer_norm(x, axes, epsilon)))


def folded_layer_norm(node: Node) -> Match | None:
    """TensorFlow's x * factor + (offset - mean * factor)."""
    for first, second in (node.inputs, node.inputs[::-1]):
        product, rest = first.made_by(ops.mul), second.made_by(ops.sub)
        if product and rest and rest.inputs[0].const is not None:
            return _shifted_product(product, *rest.inputs)
    return None


def _shifted_product(product: Node, offset: Value, shift: Value) -> Match | None:
    for x, factor in (product.inputs, product.inputs[::-1]):
        for inverse, gains in _gained(factor):
            if not (rms := _inverse_rms(inverse)) or not (centring := _centring(rms)):
                continue
            source, mean = centring.inputs
            scaling = shift.made_by(ops.mul)
            if source is x and scaling and set(scaling.inputs) == {mean, factor}:
                return _affine_layer_norm(rms._replace(x=x), gains, offset)
    return None


def _affine_layer_norm(rms: _Rms, gains: list[Value], offset: Value) -> Match:
    def build(b: Builder, x: Value) -> Value:
        return reduce(b.mul, gains, b.layer_norm(x, rms.axes, rms.epsilon)) + offset

    return Match((rms.x,), build)


def _division_by_rms(node: Node) -> tuple[_Rms, list[Value]] | None:
    """The root that the node divides its own operand by, and the constants that it multiplies."""
    first, second = node.inputs
    if first.const is not None or second.const is not None:
        return None
    if node.op is ops.div:
        candidates = [(first, _rms(second), list[Value]())]
    else:
        pairs = (first, second), (second, first)
        candidates = [(x, _inverse_rms(y), gains) for x, z in pairs for y, gains in _gained(z)]
    for data, rms, gains in candidates:
        for x, more in _gained(data) if rms else ():
            if rms and x is rms.x:
                return rms, gains + more
    return None


def _gained(y: Value) -> Iterator[tuple[Value, list[Value]]]:
    """The ways to see it as a value times constants."""
    yield y, []
    if (node := y.made_by(ops.mul)) and node.inputs[1].const is not None:
        yield node.inputs[0], [node.inputs[1]]


def _base(y: Value, power: float) -> Value | None:
    """What `y` is this power of."""
    node = y.node
    if node is None:
        return None
    if node.op is ops.pow_:
        is_power = node.inputs[1].size == 1 and node.inputs[1].scalar() == power
    elif node.op is ops.mul:
        is_power = power == 2 and node.inputs[0] is node.inputs[1]
    else:
        is_power = (node.op, power) in ((ops.sqrt, 0.5), (ops.rsqrt, -0.5))
    return node.inputs[0] if is_power and node.inputs[0].shape == y.shape else None


def _inverse_rms(y: Value) -> _Rms | None:
    if (node := y.made_by(ops.div)) and node.inputs[1].shape == y.shape:
        return _rms(node.inputs[1]) if node.inputs[0].scalar() == 1 else None
    return _rms(y, -0.5)


def _rms(y: Value, power: float = 0.5) -> _Rms | None:
    total = _base(y, power)
    addition = None if total is None else total.made_by(ops.add)
    if not addition or not (mean := addition.inputs[0].made_by(ops.reduce_mean)):
        return None
    x, epsilon = _base(mean.inputs[0], 2), addition.inputs[1].scalar()
    if x is None or epsilon is None or not epsilon > 0 or mean.output.shape != y.shape:
        return None
    return _Rms(x, mean.attrs["axes"], epsilon)


def _centring(rms: _Rms) -> Node | None:
    """The node that takes the mean from its operand, over the same axes."""
    node = rms.x.made_by(ops.sub)
    mean = node and node.inputs[1].made_by(ops.reduce_mean)
    is_own = node and mean and mean.inputs[0] is node.inputs[0] and mean.attrs["axes"] == rms.axes
    return node if is_own else None
