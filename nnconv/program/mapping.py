"""The file that a loaded program's constants are mapped from."""

import mmap
import os
import weakref
from typing import Any

import numpy as np

from nnconv.program.pool import address_of
from nnconv.spec.graph import Array


class MappedFile:
    """A whole file, mapped read-only. `descriptor` stays open, and on that file, while it lives."""

    def __init__(self, descriptor: int) -> None:
        self.content = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        self.size = len(self.content)
        self.descriptor = os.dup(descriptor)
        weakref.finalize(self, os.close, self.descriptor)
        self._address = address_of(np.frombuffer(self.content, np.uint8))

    def offset_of(self, value: Array) -> int | None:
        """Where the file holds this constant, or None if it lives elsewhere."""
        offset = address_of(value) - self._address
        return offset if value.flags.c_contiguous and 0 <= offset < self.size else None

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled program carries copies of its constants, and so has no file.
        return type(None), ()
