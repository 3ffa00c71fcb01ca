"""Reductions over axes, and the positions of extreme values."""

from math import prod

import numpy as np

from nnconv.runtime.kernels.quantized import Unary, is_quantized, limits
from nnconv.runtime.kernels.registry import Run, kernel, widened
from nnconv.runtime.kernels.requantization import exact_dtype
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments, Shape


def _axes(a: Arguments) -> tuple[int, ...]:
    return tuple(sorted({axis % a.x.rank for axis in a.axes}))


def summer(shape: Shape, axes: tuple[int, ...]) -> Unary:
    """Sums floats over sorted axes; the caller shapes the result.

    Adjacent axes are summed as a product with ones, which BLAS does several times faster.
    """
    if not axes or axes[-1] - axes[0] >= len(axes):
        return lambda x: x.sum(axes)
    count, inner = prod(shape[axis] for axis in axes), prod(shape[axes[-1] + 1 :])
    ones = np.ones(count, np.float32)
    if inner == 1:
        return lambda x: x.reshape(-1, count).dot(ones)
    return lambda x: ones @ np.ascontiguousarray(x).reshape(-1, count, inner)


def _in_order(combine: np.ufunc, x: Array, axes: tuple[int, ...]) -> Array:
    """Reduces from the first element to the last, rounding to the type of `x` at every step."""
    last = np.moveaxis(x, axes, range(-len(axes), 0))
    return combine.accumulate(last.reshape(-1, prod(x.shape[axis] for axis in axes)), 1)[:, -1]


@kernel(Op.MEAN)
def mean(a: Arguments, out: OperandType) -> Run:
    axes, shape = _axes(a), out.shape
    total, count = summer(a.x.shape, axes), prod(a.x.shape[axis] for axis in axes)
    if not is_quantized(out):
        return lambda x: (total(x) / count).reshape(shape)
    # Android divides the sum of the stored values as integers, so the mean is truncated.
    dtype = exact_dtype(1024 * count)
    return lambda x: (total(x.astype(dtype)) / count).astype(out.dtype).reshape(shape)


@kernel(Op.REDUCE_SUM, takes_half=True)
def reduce_sum(a: Arguments, out: OperandType) -> Run:
    axes, shape = _axes(a), out.shape
    if out.dtype == np.float16:
        return lambda x: _in_order(np.add, x, axes).reshape(shape)
    total = summer(a.x.shape, axes)
    return lambda x: total(x).reshape(shape)


@kernel(Op.REDUCE_PROD, takes_half=True)
def reduce_prod(a: Arguments, out: OperandType) -> Run:
    axes, shape = _axes(a), out.shape

    def run(x: Array) -> Array:
        # A zero wins even over a product that has overflowed.
        has_zero = (x == 0).any(axes).reshape(shape)
        return np.where(has_zero, 0, _in_order(np.multiply, x, axes).reshape(shape))

    return run


@kernel(Op.REDUCE_MAX, Op.REDUCE_MIN)
def reduce_extreme(a: Arguments, out: OperandType) -> Run:
    """Starts from the type's finite limit, and passes over NaN."""
    axes, shape = _axes(a), out.shape
    low, high = limits(out) if is_quantized(out) else (-np.finfo(out.dtype).max,) * 2
    combine, start = (np.fmax, low) if a.op == Op.REDUCE_MAX else (np.fmin, abs(high))
    return lambda x: combine.reduce(x, axes, initial=start, keepdims=True).reshape(shape)


@kernel(Op.REDUCE_ALL, Op.REDUCE_ANY)
def reduce_logical(a: Arguments, out: OperandType) -> Run:
    axes, shape = _axes(a), out.shape
    combine = np.logical_and if a.op == Op.REDUCE_ALL else np.logical_or
    return lambda x: combine.reduce(x, axes, keepdims=True).reshape(shape)


@kernel(Op.ARGMAX, Op.ARGMIN)
def arg_extreme(a: Arguments, out: OperandType) -> Run:
    axis, shape = a.axis, out.shape
    find, worst = (np.argmax, -np.inf) if a.op == Op.ARGMAX else (np.argmin, np.inf)

    def run(x: Array) -> Array:
        if x.dtype.kind == "f" and (missing := np.isnan(x)).any():
            # NaN loses every comparison, so it is chosen only where it comes first.
            found = find(np.where(missing, worst, x), axis, keepdims=True)
            found[missing.take([0], axis)] = 0
        else:
            found = find(x, axis, keepdims=True)
        return found.astype(np.int32).reshape(shape)

    return run


@kernel(Op.TOPK_V2, several=True, takes_half=True)
def top_k(a: Arguments, values: OperandType, indices: OperandType) -> Run:
    """Among equal values, the higher index comes first."""
    k = a.k

    def run(x: Array) -> tuple[Array, Array]:
        order = widened(x).argsort(kind="stable")[..., ::-1][..., :k]
        return np.take_along_axis(x, order, -1), order.astype(np.int32)

    return run
