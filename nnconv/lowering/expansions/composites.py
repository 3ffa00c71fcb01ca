"""The formulas of normalizations, GELU and attention."""

from math import prod, sqrt
from typing import Any

from nnconv.ir import ops
from nnconv.ir.folds import TANH_GELU
from nnconv.ir.formulas.math import ERF_ERROR
from nnconv.ir.formulas.normalization import inverse_rms
from nnconv.ir.graph import OpDef, Origin
from nnconv.ir.types import Shape, with_rank
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import HIGHEST_RANK, Legalizer
from nnconv.lowering.expansions.registry import normalizes

# A minimax fit: erf(x / √2) = tanh(x / 2 * (a + b * s + c * tanh(d * s + e))), where s = x².
_NORMAL_LOGIT = (1.58003912, 0.0503272553, 0.226277399, 0.0995638165, 0.0695507362)


@normalizes(ops.rms_norm)
def rms_norm(b: Legalizer, x: Value, *, axes: Shape, epsilon: float) -> Value:
    with b.spelling_out(ops.rms_norm):
        return x * inverse_rms(b, x, axes, epsilon)


@normalizes(ops.layer_norm)
def layer_norm(b: Legalizer, x: Value, *, axes: Shape, epsilon: float) -> Value:
    with b.spelling_out(ops.layer_norm):
        images = _as_images(x, axes)
        if images is not None and _is_one_call(b, ops.instance_norm, images, epsilon=epsilon):
            return b.apply(ops.instance_norm, images, epsilon=epsilon)
        centred = x - b.mean(x, axes)
        return centred * inverse_rms(b, centred, axes, epsilon)


def _as_images(x: Value, axes: Shape) -> Value | None:
    """`x` with these axes as rows and columns, if they are neighbours."""
    if x.rank == 4 and axes == (1, 2):
        return x
    if not axes or axes[-1] - axes[0] >= len(axes):
        return None
    return x.reshape(prod(x.shape[: axes[0]]), -1, 1, prod(x.shape[axes[-1] + 1 :]))


def _is_one_call(b: Legalizer, op: OpDef, *inputs: Value, **attrs: Any) -> bool:
    """For a shorter form in float. In 8 bits, each step of the formula is needed for its grid."""
    is_float = not b.target.quantizing and not any(x.quant for x in inputs)
    is_plain = inputs[0].const is None and inputs[0].rank <= HIGHEST_RANK
    return is_float and is_plain and b.takes(op, *inputs, **attrs)


def _normal_logit(b: Legalizer, x: Value, stretch: float = 1, gain: float = 1) -> Value:
    """`gain` times the logit of the normal distribution's function at `stretch * x`."""
    b.notice("approximation", ERF_ERROR)
    offset, slope, bend, rate, shift = _NORMAL_LOGIT
    square, inner, outer = x * x, stretch**2, stretch * gain
    curve = b.tanh(square * (rate * inner) + shift) * (bend * outer)
    return (square * (slope * inner * outer) + offset * outer + curve) * x


@normalizes(ops.erf)
def erf(b: Legalizer, x: Value) -> Value:
    with b.spelling_out(ops.erf):
        return b.tanh(_normal_logit(b, x, stretch=sqrt(2), gain=0.5))


@normalizes(ops.gelu)
def gelu(b: Legalizer, x: Value, *, approximate: bool) -> Value:
    """(1 + tanh(u)) / 2 is sigmoid(2u), which saves two operations in both forms."""
    with b.spelling_out(ops.gelu):
        linear, cubic = TANH_GELU
        logit = (x * x * (2 * cubic) + 2 * linear) * x if approximate else _normal_logit(b, x)
        gate = b.sigmoid(logit)
    return x * gate


@normalizes(ops.attention)
def attention(
    b: Legalizer,
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None = None,
    *,
    scale: float,
    stages: tuple[Origin, ...] = (),
) -> Value:
    """Query heads that share their keys count as more rows, so that no key is copied.

    `stages` are the source's own nodes, if it had them, since each may get its own precision.
    """
    last, shape = b.origin, (*query.shape[:-1], key.shape[-2])
    multiplying, scaling, masking, weighting = stages or [last] * 4
    if bias is not None and query.size < prod(shape) and not b.target.quantizing:
        b.origin = scaling
        query, scale = query * scale, 1
    b.origin = multiplying
    scores = _products(b, query.reshape(*key.shape[:-2], -1, query.shape[-1]), key)
    b.origin, stacked = scaling, scores.shape
    if bias is not None:
        scores, scale = scores * scale, 1
        b.origin = masking
        fitted = bias if stacked == shape else _for_stacked_heads(b, bias, shape, stacked)
        scores = scores.reshape(*shape) + bias if fitted is None else scores + fitted
    attrs = {"axis": scores.rank - 1, "factor": scale}
    if not (scale > 0 and scale != 1 and _is_one_call(b, ops.softmax, scores, **attrs)):
        scores, attrs = scores * scale, {"axis": scores.rank - 1}
    b.origin = weighting
    weights = b.apply(ops.softmax, scores, **attrs).reshape(*stacked)
    b.origin = last
    return weights @ value


def _products(b: Legalizer, query: Value, key: Value) -> Value:
    """Keys that are transposed anyway, or constant, are turned for nothing."""
    is_free = key.const is not None or key.made_by(ops.transpose) or 1 in key.shape[-2:]
    if not is_free and _is_one_call(b, ops.matmul_transposed, query, key):
        return b.apply(ops.matmul_transposed, query, key)
    return query @ key.mT


def _for_stacked_heads(b: Legalizer, bias: Value, shape: Shape, stacked: Shape) -> Value | None:
    """The bias of scores whose heads are stacked as rows. All layers share one such copy."""
    *outer, heads, rows, columns = with_rank(bias.shape, len(shape))
    if heads * rows == 1:
        return bias
    if heads * rows == prod(shape[-3:-1]):
        return bias.reshape(*outer, *stacked[-3:-1], columns)
    if heads == 1 and bias.const is None:
        return b.concat([bias] * (stacked[-2] // rows), -2)
    return None
