"""Softmax and the normalizations."""

import numpy as np

from nnconv.runtime.kernels import fixed_point as fixed
from nnconv.runtime.kernels.activations import scaled_into_fixed_point
from nnconv.runtime.kernels.layout import in_layout, nhwc_shape, padded
from nnconv.runtime.kernels.quantized import Unary, centred, is_quantized, saturated
from nnconv.runtime.kernels.reductions import summer
from nnconv.runtime.kernels.registry import Run, kernel
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments

_SHORT_AXIS = 8
_SMALLEST_NORM = 1e-6


def _sum_along(a: Arguments) -> Unary:
    """Sums over the operation's axis, and keeps it."""
    axis = a.axis % a.x.rank
    total, kept = summer(a.x.shape, (axis,)), (*a.x.shape[:axis], 1, *a.x.shape[axis + 1 :])
    return lambda x: total(x).reshape(kept)


def _peak(x: Array, axis: int) -> Array:
    if x.shape[axis] > _SHORT_AXIS or x.size < 1024:
        return x.max(axis, keepdims=True)
    # numpy is slow to reduce a short last axis, and quick to reduce the first.
    return np.expand_dims(np.ascontiguousarray(np.moveaxis(x, axis, 0)).max(0), axis)


@kernel(Op.SOFTMAX, Op.LOG_SOFTMAX)
def softmax(a: Arguments, out: OperandType) -> Run:
    if is_quantized(out):
        return _quantized_softmax(a, out)
    axis, beta, total, logarithmic = a.axis, a.beta, _sum_along(a), a.op == Op.LOG_SOFTMAX

    def run(x: Array) -> Array:
        y = x - _peak(x, axis)
        if beta != 1:
            y *= beta
        if logarithmic:
            y -= np.log(total(np.exp(y)))
        else:
            y /= total(np.exp(y, y))
        return y

    return run


def _quantized_softmax(a: Arguments, out: OperandType) -> Run:
    axis, gaps = a.axis, np.arange(256, dtype=np.int64)
    scaled, radius = scaled_into_fixed_point(-gaps, a.beta * a.x.scale, integer_bits=5)
    exps = np.where(gaps <= radius, fixed.exp_of_negative(scaled, 5), 0)
    # The sum has 12 integer bits.
    terms = fixed.shift_right(exps, 12)

    def run(x: Array) -> Array:
        gap = (_peak(x, axis) - x).view(np.uint8).astype(np.intp)
        total = terms[gap].sum(axis, keepdims=True)
        width = fixed.bit_length(total)
        reciprocal = fixed.one_over_one_plus((total << 20 >> width - 12) - 2**31)
        steps = fixed.shift_right(fixed.product(reciprocal, exps[gap]), width + 3)
        return saturated(steps + out.zero_point, out)

    return run


@kernel(Op.L2_NORMALIZATION)
def l2_normalization(a: Arguments, out: OperandType) -> Run:
    if not is_quantized(out):
        total = _sum_along(a)
        return lambda x: x / np.maximum(np.sqrt(total(x * x)), _SMALLEST_NORM)
    # Android has a routine of its own for signed values along the last axis, which rounds sooner.
    shifts_first = out.dtype == np.int8 and a.axis % a.x.rank == a.x.rank - 1

    def run(x: Array) -> Array:
        steps = centred(x, a.x)
        inverse = fixed.inverse_sqrt((steps * steps).sum(a.axis, keepdims=True))
        if shifts_first:
            steps = inverse._replace(exponent=inverse.exponent + 7).times(steps)
        else:
            steps = inverse.times(steps << 7)
        return saturated(steps + out.zero_point, out)

    return run


@kernel(Op.LOCAL_RESPONSE_NORMALIZATION)
def local_response_normalization(a: Arguments, out: OperandType) -> Run:
    axis = a.axis % a.x.rank
    size = a.x.shape[axis]
    radius = min(a.radius, size)
    padding, before = [(0, 0)] * axis + [(radius, radius)], (slice(None),) * axis

    def run(x: Array) -> Array:
        squares, total = padded(x * x, padding, 0), np.zeros(x.shape, np.float32)
        for start in range(2 * radius + 1):
            total += squares[*before, start : start + size]
        return x * (a.bias + a.alpha * total) ** -a.beta

    return run


@kernel(Op.INSTANCE_NORMALIZATION)
def instance_normalization(a: Arguments, out: OperandType) -> Run:
    batch, height, width, channels = shape = nhwc_shape(a.x, a.nchw)
    total = summer(shape, (1, 2))

    def mean(x: Array) -> Array:
        return total(x).reshape(batch, 1, 1, channels) / (height * width)

    def run(x: Array) -> Array:
        y = x - mean(x).repeat(width, 2)
        y *= (a.gamma / np.sqrt(mean(y * y) + a.epsilon)).repeat(width, 2)
        y += a.beta
        return y

    return in_layout(run, a.nchw)
