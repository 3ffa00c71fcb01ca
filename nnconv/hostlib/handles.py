"""The Python objects that C holds pointers to."""

import ctypes as ct
from typing import Any

from nnconv.runtime.results import bad_data
from nnconv.spec.capi_types import Handle


class Handles:
    """A pointer is only ever looked up, so one that is stale or of another kind is an error."""

    def __init__(self) -> None:
        self._objects: dict[tuple[str, int], Any] = {}
        self._strings: dict[int, dict[bytes, Any]] = {}

    def add(self, handle: Handle, target: object) -> int:
        self._objects[handle.kind, id(target)] = target
        return id(target)

    def get(self, handle: Handle, address: int) -> Any:
        try:
            return self._objects[handle.kind, address]
        except KeyError:
            raise bad_data(f"{address:#x} is not a live ANeuralNetworks{handle.kind}") from None

    def remove(self, handle: Handle, address: int) -> None:
        del self._objects[handle.kind, address]
        self._strings.pop(address, None)

    def pin(self, owner: int, data: bytes) -> int:
        """The address of a C string that lasts as long as the handle `owner`."""
        strings = self._strings.setdefault(owner, {})
        return ct.addressof(strings.setdefault(data, ct.create_string_buffer(data)))
