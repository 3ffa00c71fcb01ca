"""Fold constant scales, offsets and padding into convolutions and dense layers."""

import numpy as np

from nnconv.ir import ops
from nnconv.ir.axes import dilated, unbroadcast
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Node
from nnconv.ir.rounding import are_round, reaches_a_step, scales_exactly
from nnconv.ir.types import F32, Array, Quant
from nnconv.ir.value import Value
from nnconv.passes.context import RuleContext

_ARITHMETIC = (ops.add, ops.sub, ops.mul, ops.div)
# A larger constant is a mask or a rounding trick, and would swamp the sum that it joined.
_LARGEST_FOLDED = 1e5
# An input's offset is mostly there to cancel its mean, and the layer's sum would do that less well.
_LARGEST_INPUT_OFFSET = 256
_MOST_COPIES = 8
# Above this many weights, copying them costs more than the small operation saved.
_MOST_WEIGHTS_FOR_INPUT = 2**22
# Weights with a factor for each input channel can no longer be stored as narrow as they were.
_LEAST_NARROW_WEIGHTS = 2**12


def into_layer_before(ctx: RuleContext, x: Value, y: Value) -> Value | None:
    layer = x.node if x.node and x.node.op.filter_axis == 0 else None
    if layer is None or (step := _channel_step(ctx.node, x, y)) is None or not ctx.owns(0):
        return None
    b, (data, weights, bias) = ctx.b, layer.inputs
    factor, offset = step
    if bias.const is None or (factor is not None and weights.const is None):
        return None
    if _must_round_alike(ctx, weights, factor) or (factor is not None and _is_shared(ctx, weights)):
        return None
    if factor is None:
        bias = b.const(bias.const + offset)
    else:
        weights, bias = _scale_filters(b, weights, factor), b.const(bias.const * factor)
    b.origin = layer.origin
    return b.apply_all(layer.op, (data, weights, bias), layer.attrs, [(x.shape, F32)])[0]


def _must_round_alike(ctx: RuleContext, weights: Value, factor: Array | None) -> bool:
    """Round weights give exact sums, such as a count, which a step may then tell apart."""
    if weights.const is None or not reaches_a_step(ctx.graph, ctx.node.output):
        return False
    return are_round(weights.const) and (factor is None or not scales_exactly(factor))


def _is_shared(ctx: RuleContext, weights: Value) -> bool:
    """As by the steps of an unrolled loop, each of which would get a copy."""
    return ctx.graph.weight_uses[weights] > _MOST_COPIES


def _channel_step(node: Node, x: Value, y: Value) -> tuple[Array | None, Array | None] | None:
    """The factor or the offset, for each channel, that an arithmetic node applies to `x`."""
    if y.const is None or not x.is_float or y.rank > x.rank:
        return None
    if y.size != 1 and not y.size == y.shape[-1] == x.shape[-1]:
        return None
    amount = y.const.ravel()
    if node.op is ops.sub:
        amount = -amount
    elif node.op is ops.div:
        with np.errstate(all="ignore"):
            amount = 1 / amount
    if not np.abs(amount).max() < _LARGEST_FOLDED:
        return None
    return (None, amount) if node.op in (ops.add, ops.sub) else (amount, None)


def _scale_filters(b: Builder, weights: Value, factor: Array) -> Value:
    """Quantized weights take the factor in their scales, and its sign in their codes."""
    scaled = weights.known("") * factor.reshape(-1, *[1] * (weights.rank - 1))
    quant = weights.quant
    if quant is None or quant.axis not in (None, 0):
        return b.const(scaled)
    scales = np.array(quant.scales, F32) * np.where(factor == 0, 1, np.abs(factor))
    scales = np.maximum(scales, np.finfo(F32).tiny)
    grid = Quant.of(quant.dtype, scales, quant.zero_points)
    if (factor < 0).any() and not np.allclose(grid.rounded(scaled), scaled, rtol=1e-5, atol=0):
        # A negated code is out of range, so those filters take the mirror image of their grid.
        limits = np.iinfo(quant.dtype)
        mirrored = limits.min + limits.max - np.array(quant.zero_points)
        grid = Quant.of(quant.dtype, scales, np.where(factor < 0, mirrored, quant.zero_points))
    return b.const(scaled, quant=grid)


def absorb_input(ctx: RuleContext, x: Value, weights: Value, bias: Value) -> Value | None:
    """Take in the zero padding, the scale and the offset that come before a layer."""
    b, node = ctx.b, ctx.node
    if not x.made_by(ops.pad, *_ARITHMETIC):
        return None
    attrs, depth, start, gain = dict(node.attrs), 1, x, np.ones(1)
    if node.op is ops.conv and (padded := _merged_pads(x, weights, node)):
        x, attrs["pads"] = padded
        depth += 1
    is_open = weights.const is not None and bias.const is not None and weights.quant is None
    while is_open and weights.size <= _MOST_WEIGHTS_FOR_INPUT and ctx.owns(0, depth):
        before = x.made_by(*_ARITHMETIC)
        step = before and _channel_step(before, *before.inputs)
        if not before or not step or before.inputs[0].shape != x.shape:
            break
        factor, offset = step
        if _must_round_alike(ctx, weights, factor) or _is_shared(ctx, weights):
            break
        if factor is not None:
            if factor.size > 1 and b.weight_bits < 32 and weights.size >= _LEAST_NARROW_WEIGHTS:
                break
            weights, gain = b.const(weights.known("") * _by_filter(factor, weights)), gain * factor
        elif any(map(any, attrs.get("pads", ()))):
            break
        elif offset is not None and np.abs(offset * gain).max() <= _LARGEST_INPUT_OFFSET:
            products = weights.known("") * _by_filter(offset, weights)
            bias = b.const(bias.known("") + products.reshape(bias.size, -1).sum(1, np.float64))
        else:
            break
        x, depth = before.inputs[0], depth + 1
    return None if x is start else b.apply(node.op, x, weights, bias, **attrs)


def _by_filter(amount: Array, weights: Value) -> Array:
    """An amount for each input channel, laid out against the weights that read that channel."""
    if amount.size == 1:
        return amount
    filters, depth = weights.shape[0], weights.shape[-1]
    by_group = amount.reshape(-1, depth)
    if len(by_group) > 1:
        by_group = np.repeat(by_group, filters // len(by_group), axis=0)
    return by_group.reshape(-1, *[1] * (weights.rank - 2), depth)


def _merged_pads(x: Value, weights: Value, conv: Node) -> tuple[Value, object] | None:
    pad = x.made_by(ops.pad)
    if not pad or pad.attrs["mode"] != "constant" or pad.attrs["fill"]:
        return None
    batch, rows, columns, channels = pad.attrs["pads"]
    total = np.add((rows, columns), conv.attrs["pads"])
    extent = dilated(weights.shape[1:3], conv.attrs["dilations"])
    if any(batch + channels) or (total.max(axis=1) >= extent).any():
        return None
    return pad.inputs[0], tuple(map(tuple, total.tolist()))


def merge_factors(ctx: RuleContext, x: Value, y: Value) -> Value | None:
    """(x * a) * b as one product."""
    inner, op = x.made_by(ops.mul), ctx.node.op
    if not inner or op not in (ops.mul, ops.div) or y.const is None or not x.is_float:
        return None
    data, first = inner.inputs
    if first.const is None or min(first.size, y.size) > 1 or first.quant or y.quant:
        return None
    is_gate = data.made_by(ops.hard_swish) is not None
    if not is_gate and (op is ops.div or not ctx.owns(0)):
        return None  # a true division may be there to round exactly
    factor = ctx.b.apply(op, first, y)
    sizes = np.abs(np.concatenate([v.known("").ravel() for v in (first, y, factor)]))
    if not ((sizes > 1e-12) & (sizes < 1e12)).all():
        return None
    is_exact = scales_exactly(first.const) or scales_exactly(y.const)
    if not (is_exact or is_gate) and reaches_a_step(ctx.graph, ctx.node.output):
        return None
    is_one = np.allclose(factor.known(""), 1, rtol=2e-7, atol=0)
    return data * (ctx.b.full(factor.shape, 1) if is_one else factor)


def shrink_constant(ctx: RuleContext, x: Value, y: Value) -> Value | None:
    """Leave to broadcasting what a constant was expanded for."""
    if y.const is None or y.size == 1 or all(y.const.strides):
        return None
    small, op = ctx.b.const(unbroadcast(y.const), quant=y.quant), ctx.node.op
    if (y.quant and y.quant.axis is not None) or op.infer(x, small) != op.infer(x, y):
        return None
    return ctx.b.apply(op, x, small)
