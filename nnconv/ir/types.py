"""Element types, quantization grids, and the limits on sizes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnconv.errors import ModelError

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
Pair = tuple[int, int]
ImagePads = tuple[Pair, Pair]  # (before, after) for the rows, and for the columns

F32, I32, I64 = np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.int64)
U8, I8, BOOL = np.dtype(np.uint8), np.dtype(np.int8), np.dtype(np.bool_)

MAX_RANK = 16
MAX_ELEMENTS = 2**31 - 1  # NNAPI counts a tensor's elements in 32 bits
MAX_FOLDED_BYTES = 2**28  # for a constant with more elements than any that it is made from
MAX_GROWN_BYTES = 2**30  # for all constants that are far larger than those they are made from
MAX_NODES = 500_000
MAX_UNROLLED_STEPS = 4096
MAX_NESTING = 32


def computed_as(dtype: Any) -> DType:
    """The IR's type for a source's: every kind of float is computed as float32."""
    found = np.dtype(dtype)
    return found if found.kind in "iub" else F32


class Quant(NamedTuple):
    """The grid of real numbers `scale * (code - zero_point)`, one for each index along `axis`."""

    dtype: DType
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None

    @classmethod
    def of(cls, dtype: Any, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int = 0) -> "Quant":
        """`axis` is not negative, and counts only if the channels' parameters differ."""
        scales, zeros = np.broadcast_arrays(
            np.ravel(scale).astype(F32), np.ravel(zero_point).astype(I64)
        )
        if not scales.size or not (np.isfinite(scales) & (scales > 0)).all():
            raise ModelError("a quantization scale is not a positive number")
        limits = np.iinfo(dtype)
        if zeros.min() < limits.min or zeros.max() > limits.max:
            raise ModelError(f"a zero point does not fit in {np.dtype(dtype)}")
        return cls(np.dtype(dtype), tuple(scales.tolist()), tuple(zeros.tolist()), axis).simplest()

    @classmethod
    def covering(cls, low: float, high: float, dtype: DType) -> "Quant":
        """The finest grid that spans both bounds and holds zero."""
        limits = np.iinfo(dtype)
        low, high = min(low, 0.0), max(high, 0.0)
        scale = (high - low) / (limits.max - limits.min) or 1.0
        return cls.of(dtype, scale, limits.min + round(-low / scale))

    def simplest(self) -> "Quant":
        if len(set(self.scales)) == len(set(self.zero_points)) == 1:
            return Quant(self.dtype, self.scales[:1], self.zero_points[:1])
        return self

    @property
    def scale(self) -> float:
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        return self.zero_points[0]

    @property
    def is_plain(self) -> bool:
        """One 8-bit grid for the whole tensor, which is what NNAPI computes on."""
        return self.axis is None and self.dtype.itemsize == 1

    @property
    def bounds(self) -> tuple[float, float]:
        limits = np.iinfo(self.dtype)
        zero = self.zero_point
        return (limits.min - zero) * self.scale, (limits.max - zero) * self.scale

    def with_dtype(self, dtype: DType) -> "Quant":
        """The same real numbers, coded in the other 8-bit type."""
        shift = int(np.iinfo(dtype).min) - int(np.iinfo(self.dtype).min)
        return Quant(dtype, self.scales, tuple(z + shift for z in self.zero_points), self.axis)

    def broadcastable(self, rank: int) -> tuple[Array, Array]:
        """Scales and zero points as float32, shaped for a tensor of this rank."""
        shape = () if self.axis is None else (-1,) + (1,) * (rank - self.axis - 1)
        scales, zeros = np.array(self.scales, F32), np.array(self.zero_points, F32)
        return scales.reshape(shape), zeros.reshape(shape)

    def encode(self, reals: Array) -> Array:
        scales, zeros = self.broadcastable(reals.ndim)
        limits = np.iinfo(self.dtype)
        if self.dtype.itemsize > 2:
            reals = reals.astype(np.float64)
        codes = np.clip(np.rint(reals / scales) + zeros, limits.min, limits.max)
        return np.asarray(codes).astype(self.dtype)

    def decode(self, codes: Array) -> Array:
        scales, zeros = self.broadcastable(codes.ndim)
        return np.asarray((codes - zeros) * scales, F32)

    def rounded(self, reals: Array) -> Array:
        """The nearest numbers on the grid."""
        return self.decode(self.encode(reals))


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    """By numpy's rule, with a `ModelError` if they do not fit."""
    result = shapes[0]
    for shape in shapes[1:]:
        if shape != result and shape:
            rank = max(len(shape), len(result))
            pairs = list(zip(with_rank(result, rank), with_rank(shape, rank), strict=True))
            if any(m != n and m != 1 and n != 1 for m, n in pairs):
                raise ModelError(f"shapes {list(result)} and {list(shape)} do not broadcast")
            result = tuple([n if m == 1 else m for m, n in pairs])
    return result


def broadcasts(small: Shape, large: Sequence[int]) -> bool:
    """Whether the first shape grows into the second, of the same rank, by broadcasting."""
    return all(m in (1, n) for m, n in zip(small, large, strict=True))


def with_rank(shape: Shape, rank: int) -> Shape:
    """The shape with leading axes of size 1 added."""
    return (1,) * (rank - len(shape)) + shape


@lru_cache(maxsize=256)
def is_permutation(axes: Shape, rank: int) -> bool:
    return sorted(axes) == list(range(rank))


def chained(first: Sequence[int], second: Sequence[int]) -> tuple[int, ...]:
    """The one permutation that does both, in this order."""
    return tuple([first[axis] for axis in second])


def inverse(axes: Sequence[int]) -> tuple[int, ...]:
    """The permutation that undoes `axes`."""
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))
