"""Operators that combine the cells of an axis, and must leave its padding out."""

from collections.abc import Callable, Collection, Iterable

from nnconv.frontends.bounded import counts
from nnconv.frontends.bounded.bounds import Bounds
from nnconv.frontends.bounded.counts import Size, as_value, maximum, product, room
from nnconv.frontends.bounded.rules import Call, require_fixed_axes
from nnconv.frontends.bounded.tensor import LOWEST, Bounded, bounded, extended, filled, fit
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import math
from nnconv.ir.types import I32
from nnconv.ir.value import Value


def reduced(x: Bounded, data: Value, axes: Collection[int]) -> Bounded:
    """`data` is `x` with these axes reduced, whether they are kept or not."""
    keeps = data.rank == x.rank
    sizes = [1 if i in axes else n for i, n in enumerate(x.sizes) if keeps or i not in axes]
    return Bounded(data, tuple(sizes))


def with_neutral(call: Call, x: Bounded, axes: Collection[int], neutral: float) -> Bounded:
    """A reduction to which this number adds nothing."""
    return reduced(x, call.plain(filled(call.b, x, neutral, axes)), axes)


def extreme(call: Call, x: Bounded, axes: Collection[int], of_nothing: float) -> Bounded:
    """A maximum or a minimum. Repeating a valid cell suits every type, and keeps a grid."""
    b = call.b
    if x.data.dtype.kind == "b":
        return with_neutral(call, x, axes, of_nothing > 0)
    data = call.plain(extended(b, x, axes))
    is_empty = _has_no_cell(b, x, axes)
    if data.is_float:
        return reduced(x, b.select(is_empty, of_nothing, data), axes)
    if data.dtype.itemsize < 4:
        half = 256**data.dtype.itemsize // 2
        middle = half * (data.dtype.kind == "u")
        end = middle + half - 1 if of_nothing > 0 else middle - half
        return reduced(x, b.select(is_empty, end, data), axes)
    call.bounds.require(~is_empty | _has_no_result(b, x, axes))  # no carrier holds the type's end
    return reduced(x, data, axes)


def _has_no_cell(b: Builder, x: Bounded, axes: Iterable[int]) -> Value:
    return counts.equal(b, product([x.sizes[axis] for axis in axes]), 0)


def _has_no_result(b: Builder, x: Bounded, axes: Collection[int]) -> Value:
    return _has_no_cell(b, x, [axis for axis in range(x.rank) if axis not in axes])


def position(call: Call, x: Bounded, axis: int, **changes: int) -> Bounded:
    """Where the first extreme lies. The repeats of the last cell come after that cell."""
    b = call.b
    call.bounds.require(counts.at_most(b, 1, x.sizes[axis]) | _has_no_result(b, x, [axis]))
    return reduced(x, call.plain(extended(b, x, [axis]), **changes), [axis])


def mean(b: Builder, x: Bounded, axes: Iterable[int], keepdims: bool = True) -> Value:
    """The mean of nothing is 0, and that of integers is rounded toward zero."""
    axes = list(axes)
    if set(axes).isdisjoint(x.varying):
        return math.mean(b, x.data, axes, keepdims)
    data = filled(b, x, 0, axes)
    total = b.sum(data if data.dtype.itemsize >= 4 else data.astype(I32), axes, keepdims)
    count = as_value(b, maximum(product([x.sizes[axis] for axis in axes]), 1))
    return math.divide(b, total, b.cast(count, total.dtype, fits=True)).astype(x.data.dtype)


def averaged(call: Call, x: Bounded, axes: Collection[int], of_nothing: float = 0) -> Bounded:
    ordinary = call.plain(x.data)
    if set(axes).isdisjoint(x.varying):
        return reduced(x, ordinary, axes)
    data = mean(call.b, x, axes, keepdims=ordinary.rank == x.rank)
    if of_nothing and data.is_float and not x.data.quant:
        data = call.b.select(_has_no_cell(call.b, x, axes), of_nothing, data)
    return reduced(x, data, axes)


def log_sum_exp(call: Call, x: Bounded, axes: Collection[int]) -> Bounded:
    if not x.data.is_float:
        require_fixed_axes(x, axes, "integers")
    return with_neutral(call, x, axes, LOWEST if x.data.is_float else 0)


def standardize(b: Builder, x: Bounded, axes: Collection[int], epsilon: float) -> Value:
    centred = x.data - mean(b, x, axes)
    variance = mean(b, Bounded(centred * centred, x.sizes), axes)
    return centred * b.rsqrt(variance + epsilon)


def top_k(
    bounds: Bounds,
    x: Bounded,
    k: Size,
    axis: int,
    largest: bool,
    plain: Callable[[Value, int], Iterable[Value]],
) -> list[Bounded]:
    """Padding ties with the worst valid cell, and loses since it comes later."""
    b, size = bounds.b, x.sizes[axis]
    bounds.require(counts.at_most(b, k, size))
    k = bounds.admit(k if isinstance(k, int) else counts.minimum(k, room(size)))
    data = x.data
    if axis in x.varying:
        worst = (b.min if largest else b.max)(extended(b, x, [axis]), axis)
        data = filled(b, x, worst, [axis])
    data = fit(b, data, [max(n, room(k)) if i == axis else n for i, n in enumerate(data.shape)])
    return [bounded(b, y, x.with_size(axis, k)) for y in plain(data, room(k))]
