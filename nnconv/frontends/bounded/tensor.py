"""A tensor that is stored at its greatest size, and the ways to hide its padding."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from nnconv.frontends.bounded.counts import Count, Size, as_value, maximum, room
from nnconv.ir.builder import Builder
from nnconv.ir.recorder import check_constant_size, check_size
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Like, Value

LOWEST = float(np.finfo(F32).min)


@dataclass(frozen=True, eq=False)
class Bounded:
    """The source's tensor is the leading corner of `data` that has these `sizes`.

    The rest is padding, and may hold anything: NaN, infinity, or an index out of range.
    """

    data: Value
    sizes: tuple[Size, ...]

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def varying(self) -> list[int]:
        return [axis for axis, size in enumerate(self.sizes) if isinstance(size, Count)]

    def simplest(self) -> "Bounded | Value":
        return self if self.varying else self.data

    def with_size(self, axis: int, size: Size) -> tuple[Size, ...]:
        return (*self.sizes[:axis], size, *self.sizes[axis + 1 :])


def bounded(b: Builder, data: Value, sizes: Iterable[Size]) -> Bounded:
    """With the data cut or padded to the room that the sizes need."""
    sizes = tuple([size if room(size) else 0 for size in sizes])
    return Bounded(fit(b, data, [room(size) for size in sizes]), sizes)


def as_bounded(b: Builder, x: Bounded | Value) -> Bounded:
    return Bounded(x, x.shape) if isinstance(x, Value) else bounded(b, x.data, x.sizes)


def fit(b: Builder, data: Value, shape: Sequence[int]) -> Value:
    check_size(tuple(shape))
    if not data.size:
        return b.full(shape, 0, data.dtype)
    return b.pad(data, [(0, new - old) for old, new in zip(data.shape, shape, strict=True)])


def cells(count: int) -> Array:
    check_constant_size([count], 8)
    return np.arange(count)


def on_axis(vector: Value, axis: int, rank: int) -> Value:
    return vector.reshape(vector.size, *[1] * (rank - axis - 1))


def is_valid(b: Builder, x: Bounded, axes: Iterable[int] | None = None) -> Value:
    """Bools that broadcast against the data, and are false in the padding of these axes."""
    chosen = range(x.rank) if axes is None else set(axes)
    masks = [
        on_axis(as_value(b, x.sizes[axis]) > cells(x.data.shape[axis]), axis, x.rank)
        for axis in x.varying
        if axis in chosen
    ]
    return reduce(b.logical_and, masks, b.const(True))


def filled(b: Builder, x: Bounded, fill: Like, axes: Iterable[int] | None = None) -> Value:
    """The data, with `fill` in the padding. A product with a mask would let NaN through."""
    data = b.select(is_valid(b, x, axes), x.data, fill)
    keeps_grid = x.data.quant and isinstance(fill, int) and not fill
    return b.fake_quantize(data, x.data.quant) if keeps_grid and x.data.quant else data


def extended(b: Builder, x: Bounded, axes: Iterable[int]) -> Value:
    """The data, with the last valid cell repeated through the padding of these axes."""
    data = x.data
    for axis in sorted(set(axes).intersection(x.varying)):
        last = as_value(b, maximum(x.sizes[axis] - 1, 0))
        data = b.gather(data, b.minimum(last, cells(data.shape[axis])), axis)
    return data


def pick(b: Builder, data: Value, places: Value, axis: int = 0) -> Value:
    """A gather whose padding may point anywhere. NNAPI fails on an index that is out of range."""
    if not data.shape[axis]:
        return b.full((*data.shape[:axis], *places.shape, *data.shape[axis + 1 :]), 0, data.dtype)
    return b.gather(data, b.clip(places, 0, data.shape[axis] - 1), axis)
