"""Recognise activations and small functions in their spelled-out forms."""

from math import inf, isclose, isnan

from nnconv.ir import ops
from nnconv.ir.value import Value
from nnconv.passes.context import RuleContext
from nnconv.passes.scalars import is_polynomial, unscaled


def hard_swish(ctx: RuleContext, first: Value, second: Value) -> Value | None:
    if second.const is not None or first.shape != second.shape:
        return None
    for x, scaled_gate in ((first, second), (second, first)):
        gate, factor = unscaled(scaled_gate)
        clip = gate.made_by(ops.clip)
        if not clip or clip.attrs["low"] != 0 or not 0 < (top := clip.attrs["high"]) < inf:
            continue
        if is_polynomial(clip.inputs[0], x, top / 2, top / 6):
            gain = 1.0 if isclose(top * factor, 1, rel_tol=1e-6) else top * factor
            return ctx.b.hard_swish(x) * gain
    return None


def _clipped(y: Value, low: float, high: float) -> Value | None:
    node = y.made_by(ops.clip)
    return node.inputs[0] if node and node.attrs == {"low": low, "high": high} else None


def _is_negated(y: Value | None, x: Value) -> bool:
    if y is None:
        return False
    node = y.made_by(ops.neg)
    return node.inputs[0] is x if node else is_polynomial(y, x, 0, -1)


def prelu_from_halves(ctx: RuleContext, first: Value, second: Value) -> Value | None:
    """relu(x) + a * min(x, 0), or relu(x) - a * relu(-x)."""
    is_sum = ctx.node.op is ops.add
    for positive, scaled in ((first, second), (second, first))[: 1 + is_sum]:
        x, product = _clipped(positive, 0, inf), scaled.made_by(ops.mul)
        if x is None or not product or product.inputs[1].const is None:
            continue
        negative, slope = product.inputs
        if _clipped(negative, -inf, 0) is x:
            return ctx.b.prelu(x, slope if is_sum else -slope)
        if _is_negated(_clipped(negative, 0, inf), x):
            return ctx.b.prelu(x, -slope if is_sum else slope)
    return None


def _slope_of(scaled: Value, x: Value) -> Value | None:
    node = scaled.made_by(ops.mul)
    is_scaled_x = node and node.inputs[0] is x and node.inputs[1].const is not None
    return node.inputs[1] if node and is_scaled_x and x.is_float else None


def prelu_from_maximum(ctx: RuleContext, first: Value, second: Value) -> Value | None:
    for x, scaled in ((first, second), (second, first)):
        if (slope := _slope_of(scaled, x)) is not None and (slope.known("") <= 1).all():
            return ctx.b.prelu(x, slope)
    return None


def prelu_from_select(
    ctx: RuleContext, condition: Value, chosen: Value, other: Value
) -> Value | None:
    test = condition.made_by(ops.greater, ops.greater_equal, ops.less, ops.less_equal)
    if not test or test.inputs[1].scalar() != 0 or condition.shape != test.inputs[0].shape:
        return None
    x, scaled = (other, chosen) if test.op in (ops.less, ops.less_equal) else (chosen, other)
    slope = _slope_of(scaled, x) if x is test.inputs[0] else None
    return None if slope is None else ctx.b.prelu(x, slope)


def clip_from_bound(ctx: RuleContext, x: Value, y: Value) -> Value | None:
    bound = y.scalar()
    if bound is None or isnan(bound) or not x.is_float or y.size > 1:
        return None
    return ctx.b.clip(x, low=bound) if ctx.node.op is ops.maximum else ctx.b.clip(x, high=bound)


def rsqrt(ctx: RuleContext, x: Value, y: Value) -> Value | None:
    root = y.made_by(ops.sqrt)
    if not root or x.scalar() != 1 or x.size > 1:
        return None
    return ctx.b.rsqrt(root.inputs[0])


def small_power(ctx: RuleContext, x: Value, y: Value) -> Value | None:
    """Drivers have MUL and SQRT far more often than POW."""
    match y.scalar():
        case 2:
            return x * x
        case 3:
            return x * x * x
        case 0.5:
            return ctx.b.sqrt(x)
        case -0.5:
            return ctx.b.rsqrt(x)
        case -1:
            return 1 / x
    return None
