"""Integers that int32 does not behave like, and the arithmetic of quantization."""

from functools import partial

import numpy as np

from nnconv.ir import ops
from nnconv.ir.graph import OpDef
from nnconv.ir.types import BOOL, F32, I32, DType, Quant
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands, normalizes
from nnconv.spec.enums import Op

# Adding this to a float32 below 2^22 leaves no fraction, and rounds halves to even.
_NO_FRACTION = 1.5 * 2**23
_LARGEST_DIVISOR = 2**20  # below it, half a step of a small quotient outweighs its rounding


def _is_narrow(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize < I32.itemsize


def _wrapping(op: OpDef, b: Legalizer, *inputs: Value, **attrs: object) -> Value | None:
    if not _is_narrow(inputs[0].dtype):
        return None
    return b.apply(op, *[x.astype(I32) for x in inputs], **attrs).astype(inputs[0].dtype)


for _op in (ops.add, ops.sub, ops.mul, ops.neg, ops.abs_, ops.reduce_sum, ops.reduce_prod):
    normalizes(_op)(partial(_wrapping, _op))


def _beyond_32_bits(op: OpDef, b: Legalizer, x: Value, y: Value) -> Value | None:
    """No computed integer reaches such a constant, so it alone decides the comparison."""
    fixed = next((each for each in (x, y) if each.const is not None), None)
    if fixed is None or fixed.is_float or np.can_cast(fixed.dtype, I32):
        return None
    array = fixed.known("")
    fits = (array >= np.iinfo(I32).min) & (array <= np.iinfo(I32).max)
    if fits.all():
        return None
    near, zero = b.const(np.where(fits, array, 0), fixed.dtype), b.const(0, fixed.dtype)
    computed = b.apply(op, *[near if each is fixed else each for each in (x, y)])
    decided = b.apply(op, *[each if each is fixed else zero for each in (x, y)])
    return computed & b.const(fits) | decided & b.const(~fits)


for _op in (ops.equal, ops.not_equal, ops.less, ops.less_equal, ops.greater, ops.greater_equal):
    normalizes(_op)(partial(_beyond_32_bits, _op))


@normalizes(ops.cast)
def cast(b: Legalizer, x: Value, *, dtype: DType, fits: bool) -> Value | None:
    if dtype == BOOL and not fits:
        return b.not_equal(x, 0)
    if fits or not _is_narrow(dtype) or np.can_cast(x.dtype, dtype):
        return None
    whole = x.astype(I32) if x.is_float or _is_narrow(x.dtype) else x
    lowest, span = int(np.iinfo(dtype).min), 256**dtype.itemsize
    return b.cast(whole - (whole - lowest) // span * span, dtype, fits=True)


@normalizes(ops.cast)
def truncate(b: Legalizer, x: Value, *, dtype: DType, fits: bool) -> Value | None:
    if fits or not x.is_float or b.target.has(Op.CAST):
        return None
    return b.cast(b.floor(b.relu(x)) - b.floor(b.relu(-x)), dtype, fits=True)


@expands(ops.floor_div)
def floor_divide(b: Legalizer, x: Value, y: Value) -> Value:
    dividend, divisor = b.cast(x, F32, fits=True), b.cast(y, F32, fits=True)
    is_small = y.const is not None and 0 < y.const.min() <= y.const.max() < _LARGEST_DIVISOR
    if not is_small or (b.target.has(Op.DIV) and not b.target.quantizing):
        return b.cast(b.floor(dividend / divisor), x.dtype, fits=True)
    # The exact form of a float's division has steps so large that no range would be known after it.
    roughly = b.cast(b.floor(dividend * (1 / divisor)), I32, fits=True)
    rest = b.cast(b.cast(x, I32, fits=True) - roughly * y.astype(I32), F32, fits=True)
    correction = b.cast(b.floor((rest + 0.5) * (1 / divisor)), I32, fits=True)
    return b.cast(roughly + correction, x.dtype, fits=True)


@normalizes(ops.fake_quantize)
def fake_quantize(b: Legalizer, x: Value, *, quant: Quant) -> Value | None:
    """NNAPI has no operation that rounds to a wider grid, or to one for each channel."""
    if quant.is_plain:
        return None
    scales, zeros = quant.broadcastable(x.rank)
    return (_codes(b, x, quant) - zeros) * scales


@normalizes(ops.encode)
def encode(b: Legalizer, x: Value, *, quant: Quant) -> Value:
    return b.cast(_codes(b, x, quant), quant.dtype, fits=True)


@normalizes(ops.decode)
def decode(b: Legalizer, codes: Value, *, quant: Quant) -> Value:
    scales, zeros = quant.broadcastable(codes.rank)
    reals = (codes.astype(F32) - zeros) * scales
    return b.fake_quantize(reals, quant) if quant.is_plain and b.target.has(Op.QUANTIZE) else reals


def _codes(b: Legalizer, x: Value, quant: Quant) -> Value:
    scales, zeros = quant.broadcastable(x.rank)
    limits = np.iinfo(quant.dtype)
    if quant.dtype.itemsize > 2:
        return b.clip(b.floor(x / scales + 0.5) + zeros, limits.min, limits.max)
    codes = x / scales + _NO_FRACTION - (_NO_FRACTION - zeros)
    return codes if x.quant == quant else b.clip(codes, limits.min, limits.max)
