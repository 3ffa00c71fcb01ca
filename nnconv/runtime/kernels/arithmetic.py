"""Operations on two tensors that broadcast together."""

from collections.abc import Callable
from math import prod

import numpy as np

from nnconv.runtime.kernels.fixed_point import Multiplier
from nnconv.runtime.kernels.fused import clamper, quantized_range
from nnconv.runtime.kernels.quantized import (
    byte_values,
    centred,
    is_quantized,
    rescaler,
    saturated,
    tabulated,
)
from nnconv.runtime.kernels.registry import Run, kernel, optional_weight, widened
from nnconv.runtime.kernels.requantization import product_multiplier
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments

Binary = Callable[[Array, Array], Array]

_UFUNCS = {Op.ADD: np.add, Op.SUB: np.subtract, Op.MUL: np.multiply, Op.DIV: np.divide}
_LONG_ROW = 1024
# Below this size a table of all 65,536 pairs takes longer to fill than many runs do.
_WORTH_A_TABLE = 2048
# ADD and SUB rescale their 8-bit operands with this many extra bits.
_HEADROOM = 20


def _over_long_rows(function: Binary, a: Arguments, out: OperandType) -> Binary:
    """Repeats a vector of channels along the width, since numpy is slow over short rows."""
    shape = out.shape
    if len(shape) < 3 or not 1 < shape[-1] < _LONG_ROW or prod(shape) < 16 * _LONG_ROW:
        return function
    first, second = a.inputs[:2]
    full, vector = (first, second) if first.type.shape == shape else (second, first)
    if full.type.shape != shape or not prod(vector.type.shape) == vector.type.shape[-1] > 1:
        return function

    def repeated(channels: Array) -> Array:
        return channels.reshape(1, -1).repeat(shape[-2], 0).ravel()

    constant = None if vector.value is None else repeated(widened(vector.value))

    def run(x: Array, y: Array) -> Array:
        image, channels = (x, y) if full is first else (y, x)
        row = repeated(channels) if constant is None else constant
        rows = image.reshape(-1, row.size)
        return (function(rows, row) if full is first else function(row, rows)).reshape(shape)

    return run


def _on_bytes(function: Binary, a: Arguments, out: OperandType) -> Run:
    """A function of two 8-bit tensors, as a table where that is quicker."""
    first, second = a.inputs[:2]
    if second.value is not None and second.value.size == 1:
        constant = second.value.ravel()
        look_up = tabulated(lambda x: function(x, constant), first.type)
        return lambda x, _: look_up(x).reshape(out.shape)
    if prod(out.shape) < _WORTH_A_TABLE:
        return function
    table = function(byte_values(first.type)[:, None], byte_values(second.type)).ravel()

    def run(x: Array, y: Array) -> Array:
        pairs = x.view(np.uint8).astype(np.uint16) * 256 + y.view(np.uint8)
        return table.take(pairs, mode="wrap")

    return _over_long_rows(run, a, out)


def _rescaled_sum(a: Arguments, out: OperandType) -> Binary:
    common_scale = 2 * max(a.x.scale, a.y.scale)

    def on_common_scale(t: OperandType, sign: int) -> Array:
        mantissa, exponent = Multiplier.of(t.scale / common_scale)
        return Multiplier(sign * mantissa, exponent).times(centred(byte_values(t), t) << _HEADROOM)

    left, right = on_common_scale(a.x, 1), on_common_scale(a.y, 1 if a.op == Op.ADD else -1)
    multiplier = Multiplier.of(common_scale / (out.scale * 2**_HEADROOM))
    return lambda x, y: multiplier.times(left[x.view(np.uint8)] + right[y.view(np.uint8)])


def _rescaled_product(x_type: OperandType, y_type: OperandType, out: OperandType) -> Binary:
    multiplier = product_multiplier(x_type, y_type, out)
    return lambda x, y: multiplier.times(centred(x, x_type) * centred(y, y_type))


@kernel(Op.ADD, Op.SUB, Op.MUL, Op.DIV)
def arithmetic(a: Arguments, out: OperandType) -> Run:
    if is_quantized(out):
        steps = _rescaled_product(a.x, a.y, out) if a.op == Op.MUL else _rescaled_sum(a, out)
        low, high = quantized_range(a.activation, out)
        return _on_bytes(
            lambda x, y: (steps(x, y) + out.zero_point).clip(low, high).astype(out.dtype), a, out
        )
    if out.dtype == np.int32:
        # numpy, like Android, rounds the quotient down and gives 0 for a division by zero.
        return np.floor_divide if a.op == Op.DIV else _UFUNCS[a.op]
    combine, clamp = _over_long_rows(_UFUNCS[a.op], a, out), clamper(a.activation)
    return lambda x, y: clamp(combine(x, y))


@kernel(Op.MAXIMUM, Op.MINIMUM)
def extreme(a: Arguments, out: OperandType) -> Run:
    pick, skipping_nan = (np.maximum, np.fmax) if a.op == Op.MAXIMUM else (np.minimum, np.fmin)
    if out.dtype.kind != "f":
        rescale_x, rescale_y = rescaler(a.x, out), rescaler(a.y, out)
        return lambda x, y: pick(rescale_x(x), rescale_y(y))
    bound = optional_weight(a, "y")
    if bound is not None and not np.isnan(bound).any():
        return _over_long_rows(pick, a, out)
    # As in C++, a NaN in the first operand is kept and one in the second is not.
    return lambda x, y: pick(x, skipping_nan(x, y))


@kernel(Op.POW)
def power(a: Arguments, out: OperandType) -> Run:
    exponent = optional_weight(a, "y")
    constant = exponent.item() if exponent is not None and exponent.size == 1 else None
    # The powers in layer normalization and GELU, at a small part of the cost of `pow`.
    if constant == 2:
        return lambda x, _: (x * x).reshape(out.shape)
    if constant == 3:
        return lambda x, _: (x * x * x).reshape(out.shape)
    return np.power


@kernel(Op.PRELU)
def prelu(a: Arguments, out: OperandType) -> Run:
    if is_quantized(out):
        return _on_bytes(_quantized_prelu(a, out), a, out)
    slopes = optional_weight(a, "alpha")
    if slopes is None or not np.isfinite(slopes).all():
        return lambda x, alpha: np.where(x >= 0, x, x * alpha)

    def gentle(x: Array, alpha: Array) -> Array:
        sloped = x * alpha
        return np.fmax(x, sloped, out=sloped)

    def steep(x: Array, alpha: Array) -> Array:
        sloped = x.clip(-np.inf, 0) * alpha
        sloped += x.clip(0, np.inf)
        return sloped

    return _over_long_rows(gentle if slopes.max() <= 1 else steep, a, out)


def _quantized_prelu(a: Arguments, out: OperandType) -> Binary:
    rescale = Multiplier.of(np.float32(a.x.scale) / np.float32(out.scale))
    sloped = _rescaled_product(a.x, a.alpha, out)

    def run(x: Array, alpha: Array) -> Array:
        steps = centred(x, a.x)
        steps = np.where(steps >= 0, rescale.times(steps), sloped(x, alpha))
        return saturated(steps + out.zero_point, out)

    return run
