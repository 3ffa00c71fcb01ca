"""Flatbuffer tables read by their fields' numbers, for schemas with no generated reader at hand."""

from typing import Any, Self

import numpy as np
from flatbuffers import number_types, table

from nnconv.errors import ModelError
from nnconv.ir.types import Array

_OFFSET_BYTES = 4
# A file may refer to one table from many places, and so stand for far more than it holds.
_MOST_GROWTH, _COST_OF_A_READ = 32, 64


class _Allowance:
    def __init__(self, file_bytes: int) -> None:
        self._left = _MOST_GROWTH * file_bytes

    def spend(self, count: int) -> None:
        self._left -= count + _COST_OF_A_READ
        if self._left < 0:
            raise ModelError("it refers to far more than it holds")


class Table:
    """A field that is absent reads as None, zero or empty. A damaged file raises `MALFORMED`."""

    def __init__(self, data: bytes, position: int, allowance: _Allowance) -> None:
        allowance.spend(0)
        self._raw, self._allowance = table.Table(data, position), allowance

    @classmethod
    def root(cls, data: bytes) -> Self:
        return cls(data, table.Table(data, 0).Indirect(0), _Allowance(len(data)))

    def number(self, field: int, kind: str) -> Any:
        """`kind` is a type's name, such as "Int32"."""
        return self._raw.GetSlot(4 + 2 * field, 0, getattr(number_types, f"{kind}Flags"))

    def array(self, field: int, dtype: Any) -> Array:
        position = self._target(field)
        return np.zeros(0, dtype) if position is None else self._vector(position, dtype)

    def string(self, field: int) -> bytes:
        return self.array(field, np.uint8).tobytes()

    def text(self, field: int) -> str:
        return self.string(field).decode()

    def table(self, field: int) -> Self | None:
        position = self._target(field)
        return None if position is None else type(self)(self._raw.Bytes, position, self._allowance)

    def tables(self, field: int) -> list[Self]:
        return [type(self)(self._raw.Bytes, at, self._allowance) for at in self._targets(field)]

    def strings(self, field: int) -> list[bytes]:
        return [self._vector(at, np.uint8).tobytes() for at in self._targets(field)]

    def _target(self, field: int) -> int | None:
        offset = self._raw.Offset(4 + 2 * field)
        return self._raw.Indirect(self._raw.Pos + offset) if offset else None

    def _targets(self, field: int) -> list[int]:
        if (position := self._target(field)) is None:
            return []
        offsets = self._vector(position, np.uint32).tolist()
        return [position + _OFFSET_BYTES * place + n for place, n in enumerate(offsets, 1)]

    def _vector(self, position: int, dtype: Any) -> Array:
        length = self._raw.Get(number_types.UOffsetTFlags, position)
        array = np.frombuffer(self._raw.Bytes, dtype, length, position + _OFFSET_BYTES)
        self._allowance.spend(array.nbytes)
        return array
