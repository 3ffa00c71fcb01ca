"""The pool of a program's constants: each stored once, and written without a copy of the whole."""

from collections.abc import Hashable, Iterator

import numpy as np

from nnconv.program.layout import POOL_ALIGNMENT, SMALL_ALIGNMENT, SMALL_VALUE, aligned
from nnconv.spec.graph import Array

_PIECE_BYTES = 1 << 20


def address_of(array: Array) -> int:
    return array.__array_interface__["data"][0]


def identity_of(value: Array) -> Hashable:
    """Equal for constants that can share their storage: small ones by content, others by memory."""
    if value.nbytes <= SMALL_VALUE:
        return value.tobytes()
    if value.flags.c_contiguous:
        return address_of(value), value.nbytes
    return address_of(value), value.shape, value.strides, value.itemsize


class Pool:
    """Gives each value its place, and only refers to it until it is written."""

    def __init__(self) -> None:
        self.size = 0
        self._offsets: dict[Hashable, int] = {}
        self._values: list[tuple[int, Array]] = []

    def add(self, value: Array) -> int:
        """Give the value's offset in the pool."""
        identity = identity_of(value)
        offset = self._offsets.get(identity)
        if offset is None:
            alignment = SMALL_ALIGNMENT if value.nbytes <= SMALL_VALUE else POOL_ALIGNMENT
            offset = self._offsets[identity] = aligned(self.size, alignment)
            self._values.append((offset, value))
            self.size = offset + value.nbytes
        return offset

    def pieces(self) -> Iterator[bytes | memoryview]:
        end = 0
        for offset, value in self._values:
            if offset > end:
                yield bytes(offset - end)
            yield from _pieces_of(value)
            end = offset + value.nbytes


def _pieces_of(value: Array) -> Iterator[memoryview]:
    """The value's bytes in C order, in pieces that stay in the cache from checksum to write."""
    if value.nbytes <= _PIECE_BYTES:
        yield np.ascontiguousarray(value).data
        return
    rows = _PIECE_BYTES // (value.nbytes // len(value))
    for start in range(0, len(value), rows or 1):
        yield from _pieces_of(value[start : start + rows] if rows else value[start])
