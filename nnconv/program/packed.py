"""Weights as a file stores them narrow, and their widening. The C loader's is equal to the bit."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from nnconv.spec.graph import Array


class Encoding(IntEnum):
    """Of the numbers in a packed array. In a byte, the first number has the lowest bits."""

    UINT2 = 1
    UINT4 = 2
    UINT8 = 3
    UINT16 = 4
    FLOAT16 = 5
    BFLOAT16 = 6
    FLOAT32 = 7

    @property
    def bits(self) -> int:
        return (2, 4, 8, 16, 16, 16, 32)[self - 1]

    def bytes_for(self, count: int) -> int:
        return -(-count * self.bits // 8)


_DTYPES = {
    Encoding.UINT8: np.uint8,
    Encoding.UINT16: np.uint16,
    Encoding.FLOAT16: np.float16,
    Encoding.FLOAT32: np.float32,
}


class Numbers(NamedTuple):
    encoding: Encoding
    content: Array  # flat bytes

    @classmethod
    def of(cls, encoding: Encoding, values: Array) -> "Numbers":
        """The encoding must hold each value exactly."""
        if encoding is Encoding.BFLOAT16:
            stored = np.ascontiguousarray(values, np.float32).reshape(-1).view(np.uint16)[1::2]
        elif encoding in _DTYPES:
            stored = values.astype(_DTYPES[encoding], copy=False)
        else:
            stored = np.zeros(encoding.bytes_for(values.size), np.uint8)
            codes, per_byte = values.astype(np.uint8, copy=False).ravel(), 8 // encoding.bits
            for place in range(per_byte):
                part = codes[place::per_byte]
                stored[: part.size] |= part << (place * encoding.bits)
        return cls(encoding, np.ascontiguousarray(stored).reshape(-1).view(np.uint8))

    def read(self, count: int) -> Array:
        encoding, content = self
        if encoding is Encoding.BFLOAT16:
            return np.left_shift(content.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
        if encoding in _DTYPES:
            return content.view(_DTYPES[encoding])
        codes = np.empty((content.size, 8 // encoding.bits), np.uint8)
        for place in range(codes.shape[1]):
            codes[:, place] = content >> (place * encoding.bits) & (2**encoding.bits - 1)
        return codes.reshape(-1)[:count]


class Packed(NamedTuple):
    """A weight is (level - zero point) * scale in float32, where a level is a code or its lookup.

    Seen as [outer, block, inner], the weights have a scale for each [outer, inner]. They have as
    many `zero_points`, or else `zero_point` for all.
    """

    codes: Numbers
    block: int = 1
    inner: int = 1
    scales: Numbers | None = None
    zero_point: float = 0.0
    zero_points: Numbers | None = None
    levels: Numbers | None = None

    @property
    def arrays(self) -> tuple[Numbers | None, ...]:
        """In the file's order."""
        return self.codes, self.scales, self.zero_points, self.levels

    @property
    def nbytes(self) -> int:
        return sum(numbers.content.nbytes for numbers in self.arrays if numbers)

    def widened(self, count: int, dtype: np.dtype[Any]) -> Array:
        """The `count` weights, flat and read-only."""
        values, groups = self.codes.read(count), count // self.block
        if self.levels:
            values = self.levels.read(2**self.codes.encoding.bits)[values]
        with np.errstate(all="ignore"):
            wide: Array = values.astype(np.float32).reshape(-1, self.block, self.inner)
            if self.zero_points:
                wide -= self.zero_points.read(groups).reshape(-1, 1, self.inner)
            elif self.zero_point:
                wide -= np.float32(self.zero_point)
            if self.scales:
                wide *= self.scales.read(groups).reshape(-1, 1, self.inner)
            wide = wide.astype(dtype, copy=False).reshape(-1)
        wide.flags.writeable = False
        return wide
