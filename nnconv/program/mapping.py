"""The file that a loaded program's constants are mapped from."""

import mmap
import os
import weakref
from typing import Any

import numpy as np

from nnconv.errors import ExecutionError
from nnconv.program.layout import CHECKSUM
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
        self._checksum = self.content[-CHECKSUM.size :]

    def check_unchanged(self) -> None:
        """`cp` cuts a file and fills it anew. Its pages then hold other bytes, or raise SIGBUS."""
        if self.content.size() != self.size or self.content[-CHECKSUM.size :] != self._checksum:
            raise ExecutionError(
                "the program's file was overwritten while in use; load it again. "
                "To replace such a file, rename another over it, as `mv` and `Program.save` do"
            )

    def offset_of(self, value: Array) -> int | None:
        """Where the file holds this constant, or None if it lives elsewhere."""
        offset = address_of(value) - self._address
        return offset if value.flags.c_contiguous and 0 <= offset < self.size else None

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled program carries copies of its constants, and so has no file.
        return type(None), ()
