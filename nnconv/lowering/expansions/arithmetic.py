"""Elementwise ops that the target lacks."""

from math import ceil, inf, log2

import numpy as np

from nnconv.ir import ops
from nnconv.ir.formulas.math import minus_product
from nnconv.ir.layers import ACTIVATIONS, fused_clip
from nnconv.ir.rounding import reaches_a_step, scales_exactly
from nnconv.ir.types import Quant, broadcast_shapes
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands, normalizes

_WIDEST_CLIP = 2**32  # scaled down from more, small numbers would underflow
# An 8-bit gate is off by up to 0.006 after the product, which a finer grid would show.
_FINEST_GATED_SCALE = 0.006


@expands(ops.hard_swish)
def hard_swish(b: Legalizer, x: Value) -> Value:
    gate, result = b.clip(x + 3, low=0, high=6), b.rounded_to
    if x.quant and result and result.scale >= _FINEST_GATED_SCALE:
        gate = b.fake_quantize(gate, Quant.covering(0, 6, result.dtype))
        sixfold = Quant.of(result.dtype, result.scale * 6, result.zero_point)
        return b.fake_quantize(x * gate, sixfold) * (1 / 6)
    # Scaling the gate first keeps the product within |x|, which matters in float16.
    return x * (gate * (1 / 6))


@expands(ops.elu)
def elu(b: Legalizer, x: Value, *, alpha: float) -> Value:
    return b.relu(x) + (b.exp(b.clip(x, high=0)) - 1) * alpha


@expands(ops.prelu)
def prelu_by_extremes(b: Legalizer, x: Value, slope: Value) -> Value | None:
    if not b.takes(ops.maximum, x, x):
        return None
    if slope.const is not None and (slope.const <= 1).all():
        return b.maximum(x, x * slope)
    return b.relu(x) + b.minimum(x, 0) * slope


@expands(ops.prelu)
def prelu(b: Legalizer, x: Value, slope: Value) -> Value:
    return b.relu(x) + b.relu(x * -1) * (slope * -1)


@expands(ops.abs_)
def absolute(b: Legalizer, x: Value) -> Value | None:
    return b.prelu(x, -1) if x.is_float else None


@expands(ops.neg)
def negate(b: Legalizer, x: Value) -> Value | None:
    return None if x.dtype.kind == "u" else x * -1


@expands(ops.sub)
def subtract(b: Legalizer, x: Value, y: Value) -> Value | None:
    if x.dtype.kind == "u":
        return None
    negated = y * -1
    if y.quant and y.quant.is_plain:
        low, high = y.quant.bounds
        negated = b.fake_quantize(negated, Quant.covering(-high, -low, y.quant.dtype))
    return x + negated


@expands(ops.div)
def divide_by_constant(b: Legalizer, x: Value, y: Value) -> Value | None:
    if y.const is None:
        return None
    inverse = 1 / y
    if scales_exactly(y.const) or (b.node.op is ops.div and not _last_bit_matters(b)):
        return x * inverse
    if not (np.isfinite(y.const) & np.isfinite(inverse.known(""))).all():
        return None
    # 41 * (1 / 41) is below 1. The exact remainder puts that right.
    roughly = x * inverse
    return roughly + minus_product(x, roughly, y) * inverse


def _last_bit_matters(b: Legalizer) -> bool:
    return reaches_a_step(b.graph, b.node.output)


@expands(ops.clip)
def as_an_activation(b: Legalizer, x: Value, *, low: float, high: float) -> Value | None:
    """It needs no operation of its own, after one that only it reads."""
    if (low, high) not in ACTIVATIONS:
        return None
    old = b.node.inputs[0].node
    if not (old and fused_clip(b.graph, old) is b.node and x.node and x.node.op.takes_activation):
        x = b.plus_zero(x)
    if not (x.node and x.node.op.takes_activation):
        return None
    return b.unjudged(ops.clip, x, low=low, high=high)


@expands(ops.clip)
def by_extremes(b: Legalizer, x: Value, *, low: float, high: float) -> Value | None:
    if not b.takes(ops.maximum, x, b.const(low)):
        return None
    return b.minimum(b.relu(x) if low == 0 and high < inf else b.maximum(x, low), high)


@expands(ops.clip)
def each_sign_alone(b: Legalizer, x: Value, *, low: float, high: float) -> Value | None:
    """Shifting by a negative bound would lose the digits of small numbers."""
    if low < 0 < high:
        return b.clip(x, 0, high) - b.clip(-x, 0, -low)
    return -b.clip(-x, -high, -low) if low < 0 else None


@expands(ops.clip)
def shifted(b: Legalizer, x: Value, *, low: float, high: float) -> Value | None:
    if low < 0:
        return None
    if (low if high == inf else high) > _WIDEST_CLIP:
        return b.minimum(b.maximum(x, low), high)
    if high == inf:
        return b.relu(x - low) + low
    step = (high - low) / 6
    if step <= 1 and not (step and _last_bit_matters(b)):
        return b.clip((x - low) * (1 / step if step else 0), 0, 6) * step + low
    # Scaling by a power of two leaves pixel values whole; the excess is then taken off.
    step = 2.0 ** ceil(log2(step))
    roughly = b.clip((x - low) * (1 / step), 0, 6) * step + low
    return roughly - b.relu(roughly - high)


@normalizes(ops.select)
def select(b: Legalizer, condition: Value, x: Value, y: Value) -> Value | None:
    """SELECT does not broadcast, nor choose between bools."""
    if x.dtype.kind == "b":
        return (condition & x) | (~condition & y)
    shape = broadcast_shapes((condition.shape, x.shape, y.shape))
    if condition.shape == x.shape == y.shape:
        return None
    return b.select(*[part.broadcast_to(shape) for part in (condition, x, y)])
