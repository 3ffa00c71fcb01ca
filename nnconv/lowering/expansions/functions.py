"""Functions in terms of each other. Each pair is equal but for the rounding of floats."""

from functools import partial
from math import e, prod, sqrt
from typing import Any

from nnconv.ir import ops
from nnconv.ir.graph import OpDef
from nnconv.ir.types import F32, broadcast_shapes
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands

_L2_EPSILON = 1e-6
_NEGLIGIBLE_SQUARE = 1e-30


@expands(ops.sqrt, in_float=True)
def root_as_power(b: Legalizer, x: Value) -> Value:
    return x**0.5


@expands(ops.rsqrt, in_float=True)
def reciprocal_of_root(b: Legalizer, x: Value) -> Value:
    return 1 / b.sqrt(x)


@expands(ops.exp, in_float=True)
def exp_as_power(b: Legalizer, x: Value) -> Value:
    return b.pow(e, x)


@expands(ops.sigmoid, in_float=True)
def sigmoid_by_exp(b: Legalizer, x: Value) -> Value:
    return 1 / (b.exp(-x) + 1)


@expands(ops.sigmoid)
def sigmoid_by_tanh(b: Legalizer, x: Value) -> Value:
    return b.tanh(x * 0.5) * 0.5 + 0.5


@expands(ops.tanh)
def tanh_by_sigmoid(b: Legalizer, x: Value) -> Value:
    return b.sigmoid(x * 2) * 2 - 1


@expands(ops.add)
def add_by_subtracting(b: Legalizer, x: Value, y: Value) -> Value | None:
    return x - (-y) if x.is_float else None


@expands(ops.maximum)
def maximum_by_minimum(b: Legalizer, x: Value, y: Value) -> Value | None:
    return -b.minimum(-x, -y) if x.is_float and b.takes(ops.minimum, x, y) else None


@expands(ops.maximum)
def maximum_by_pooling(b: Legalizer, x: Value, y: Value) -> Value | None:
    """relu(x - y) + y would be shorter, but loses x beside a large y."""
    if not x.is_float or not b.target.drivers:
        return None
    shape = broadcast_shapes((x.shape, y.shape))
    rows = [side.broadcast_to(shape).reshape(1, 1, -1, *shape[-1:] or (1,)) for side in (x, y)]
    return b.max_pool(b.concat(rows, axis=1), (2, 1), (1, 1))


@expands(ops.minimum)
def minimum_by_maximum(b: Legalizer, x: Value, y: Value) -> Value | None:
    return -b.maximum(-x, -y) if x.is_float else None


@expands(ops.argmin, in_float=True)
def argmin_by_argmax(b: Legalizer, x: Value, *, axis: int) -> Value:
    return b.argmax(-b.cast(x, F32, fits=True), axis)


@expands(ops.softmax, in_float=True)
def softmax(b: Legalizer, x: Value, *, axis: int, factor: float = 1.0) -> Value:
    powers = b.exp((x - b.max(x, axis)) * factor)
    return powers / b.sum(powers, axis)


@expands(ops.log_softmax, in_float=True)
def log_softmax(b: Legalizer, x: Value, *, axis: int) -> Value:
    shifted = x - b.max(x, axis)
    return shifted - b.log(b.sum(b.exp(shifted), axis))


@expands(ops.l2_normalize, in_float=True)
def l2_normalize(b: Legalizer, x: Value, *, axis: int) -> Value:
    return x / b.maximum(b.sqrt(b.sum(x * x, axis)), _L2_EPSILON)


@expands(ops.l2_normalize, in_float=True)
def l2_normalize_by_local_response(b: Legalizer, x: Value, *, axis: int) -> Value | None:
    """A window over all channels gives the direction, with no square root and no division."""
    if axis != x.rank - 1:
        return None
    depth = x.shape[-1]
    image = x.reshape(-1, 1, 1, depth)
    unit = b.local_response_norm(image, depth - 1, _NEGLIGIBLE_SQUARE, 1.0, 0.5)
    # The length over epsilon, in two factors, since a driver's float16 cannot hold their product.
    factor = 1 / sqrt(_L2_EPSILON)
    return unit * b.clip(b.dense(image * unit, b.full((1, depth), factor)) * factor, -1, 1)


@expands(ops.local_response_norm, in_float=True)
def local_response_norm(
    b: Legalizer, x: Value, *, radius: int, bias: float, alpha: float, beta: float
) -> Value:
    squares, size = (x * x).reshape(1, prod(x.shape[:3]), -1, 1), 2 * radius + 1
    padded = b.pad(squares, [(0, 0), (0, 0), (radius, radius), (0, 0)])
    means = b.average_pool(padded, (1, size), (1, 1)).reshape(*x.shape)
    return x * (means * (alpha * size) + bias) ** -beta


def _on_carriers(op: OpDef, b: Legalizer, *inputs: Value, **attrs: Any) -> Value | None:
    """Integers take the forms of floats, in which they stay exact."""
    if inputs[0].is_float:
        return None
    carriers = [b.cast(x, F32, fits=True) for x in inputs]
    return b.cast(b.apply(op, *carriers, **attrs), inputs[0].dtype, fits=True)


for _op in (ops.abs_, ops.maximum, ops.minimum, ops.reduce_sum, ops.reduce_max, ops.reduce_min):
    expands(_op)(partial(_on_carriers, _op))
