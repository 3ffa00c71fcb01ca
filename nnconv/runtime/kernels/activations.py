"""Functions of one value at a time. In 8 bits each is a table."""

import numpy as np

from nnconv.runtime.kernels import fixed_point as fixed
from nnconv.runtime.kernels.conversions import quantized_to
from nnconv.runtime.kernels.fixed_point import Multiplier
from nnconv.runtime.kernels.fused import clamped_without_nan, quantized_range
from nnconv.runtime.kernels.quantized import centred, is_quantized, saturated, tabulated, to_real
from nnconv.runtime.kernels.registry import Run, kernel
from nnconv.spec.enums import FuseCode, Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments

# A Python number would be converted on every call, which is slow beside a short vector.
_ONE = np.ones((), np.float32)

_UFUNCS: dict[Op, np.ufunc] = {
    Op.ABS: np.abs,
    Op.EXP: np.exp,
    Op.FLOOR: np.floor,
    Op.LOG: np.log,
    Op.NEG: np.negative,
    Op.SIN: np.sin,
    Op.SQRT: np.sqrt,
}


@kernel(*_UFUNCS)
def elementary(a: Arguments, out: OperandType) -> Run:
    return _UFUNCS[a.op]


@kernel(Op.RSQRT)
def rsqrt(a: Arguments, out: OperandType) -> Run:
    if is_quantized(out):
        return tabulated(lambda x: quantized_to(1 / np.sqrt(to_real(x, a.x)), out), a.x)
    return lambda x: 1 / np.sqrt(x)


@kernel(Op.RELU, Op.RELU1, Op.RELU6)
def relu(a: Arguments, out: OperandType) -> Run:
    activation = FuseCode[a.op.name]
    if is_quantized(out):
        bounds = np.array(quantized_range(activation, out), out.dtype)
        return lambda x: x.clip(*bounds)
    return lambda x: clamped_without_nan(x, activation)


@kernel(Op.ELU)
def elu(a: Arguments, out: OperandType) -> Run:
    alpha = a.alpha
    return lambda x: np.fmax(x, 0) + np.fmin(alpha * (np.exp(x) - 1), 0)


def sigmoid(x: Array) -> Array:
    y = np.negative(x)
    np.exp(y, y)
    np.add(y, _ONE, y)
    return np.divide(_ONE, y, y)


def scaled_into_fixed_point(steps: Array, scale: float, integer_bits: int) -> tuple[Array, Array]:
    """`steps * scale` with that many integer bits, and the largest step that Android converts."""
    multiplier = Multiplier.of(min(scale * 2 ** (31 - integer_bits), 2**31 - 1))
    radius = ((1 << integer_bits) - 1 << 31 - integer_bits) >> multiplier.exponent
    return multiplier.times(steps), radius


@kernel(Op.LOGISTIC, Op.TANH)
def squash(a: Arguments, out: OperandType) -> Run:
    if not is_quantized(out):
        return sigmoid if a.op == Op.LOGISTIC else np.tanh
    function, output_bits = (fixed.logistic, 8) if a.op == Op.LOGISTIC else (fixed.tanh, 7)

    def on_bytes(x: Array) -> Array:
        steps = centred(x, a.x)
        scaled, radius = scaled_into_fixed_point(steps, a.x.scale, integer_bits=4)
        # Only the signed routine saturates at the radius itself, which is 0 for scales from 8.
        radius = radius + (out.dtype == np.uint8)
        inside = fixed.shift_right(function(scaled, 4), 31 - output_bits)
        result = np.select([steps <= -radius, steps >= radius], [-256, 256], inside)
        return saturated(result + out.zero_point, out)

    return tabulated(on_bytes, a.x)


@kernel(Op.HARD_SWISH)
def hard_swish(a: Arguments, out: OperandType) -> Run:
    if is_quantized(out):
        return tabulated(lambda x: _quantized_hard_swish(x, a.x, out), a.x)

    def run(x: Array) -> Array:
        y = x + 3
        y.clip(0, 6, y)
        y *= x
        y /= 6
        return y

    return run


def _short_multiplier(real: np.floating) -> tuple[int, int]:
    mantissa, exponent = map(int, Multiplier.of(real))
    return min((mantissa + 2**15) >> 16, 2**15 - 1), exponent


def _quantized_hard_swish(x: Array, t: OperandType, out: OperandType) -> Array:
    """In 16-bit fixed point: the input on the output's scale, times a gate in [0, 1]."""
    fine, fine_scale = centred(x, t) << 7, np.float32(t.scale) / 128
    mantissa, exponent = _short_multiplier(fine_scale / np.float32(3 / 2**15))
    gate = fixed.product(fixed.shift_left(fine, max(exponent - 1, 0), 16), mantissa, 16)
    gate = fixed.shift_left(gate, 1, 16) if exponent > 0 else fixed.shift_right(gate, -exponent)
    mantissa, exponent = _short_multiplier(fine_scale / np.float32(out.scale))
    gated = ((gate + 2**15) >> 1) * fixed.product(fine, mantissa, 16)
    steps = fixed.shift_right(fixed.divide_toward_zero(gated, 2**15), -exponent)
    return saturated(steps + out.zero_point, out)
