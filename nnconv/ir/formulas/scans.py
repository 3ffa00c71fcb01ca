"""Running sums and products."""

from collections.abc import Callable

import numpy as np

from nnconv.ir.builder import Builder
from nnconv.ir.value import Value

_LONGEST_SUM_BY_PRODUCT = 512


def scan(
    b: Builder,
    x: Value,
    axis: int,
    combine: Callable[[Value, Value], Value],
    neutral: float,
    exclusive: bool = False,
    reverse: bool = False,
) -> Value:
    """Running results of an associative function, in log2(size) rounds."""
    axis = x.axis(axis)

    def shifted(value: Value, by: int) -> Value:
        pair = (-by, by) if reverse else (by, -by)
        return b.pad(value, [pair if i == axis else (0, 0) for i in range(x.rank)], fill=neutral)

    if exclusive and x.shape[axis] <= 1:
        return b.full(x.shape, neutral, x.dtype)
    x = shifted(x, 1) if exclusive else x
    for power in range(max(x.shape[axis] - 1, 0).bit_length()):
        x = combine(x, shifted(x, 2**power))
    return x


def cumsum(
    b: Builder, x: Value, axis: int, exclusive: bool = False, reverse: bool = False
) -> Value:
    size = x.shape[x.axis(axis)]
    # A product would multiply an infinite float by the zeros of the sums before it.
    if x.is_float or x.const is not None or size > _LONGEST_SUM_BY_PRODUCT:
        return scan(b, x, axis, b.add, 0, exclusive, reverse)
    counted = np.tri(size, k=-int(exclusive), dtype=x.dtype)
    return (x.moveaxis(axis, -1) @ (counted if reverse else counted.T)).moveaxis(-1, axis)
