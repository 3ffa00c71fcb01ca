"""The one protocol that every NNAPI runtime is used through, and the choice of a runtime."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, Protocol

from nnconv.errors import InputError
from nnconv.spec.enums import FeatureLevel

BACKENDS = ("auto", "nnapi", "bundled")


class Api(Protocol):
    """The functions of `spec.capi` by name, with Python values in place of C arguments.

    A function returns what C gives through pointers, and raises `ApiError` for a result code.
    """

    @property
    def feature_level(self) -> FeatureLevel: ...

    def __contains__(self, name: str) -> bool: ...

    def __getitem__(self, name: str) -> Callable[..., Any]: ...


def is_bundled(backend: str, library: str | os.PathLike[str] | None) -> bool:
    """With "auto", a library is used if one is given or if this is Android."""
    if backend not in BACKENDS:
        raise InputError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
    if backend == "bundled" and library is not None:
        raise InputError("the bundled backend takes no library; use the backend 'nnapi'")
    if backend == "auto":
        return library is None and not hasattr(sys, "getandroidapilevel")
    return backend == "bundled"


def open_api(
    backend: str,
    library: str | os.PathLike[str] | None,
    threads: int | None = None,
    devices: Iterable[str] = (),
) -> Api:
    """The bundled executor gets a simulated device for each of `devices` that names one."""
    if is_bundled(backend, library):
        from nnconv.runtime.api import Runtime
        from nnconv.runtime.devices.simulated import simulated_devices

        return Runtime(threads=threads, simulated=simulated_devices(devices))
    from nnconv.backend_nnapi.binding import Binding
    from nnconv.backend_nnapi.library import open_library

    return Binding(*open_library(library))


def create(api: Api, owner: ExitStack, name: str, *arguments: object) -> Any:
    """Call a function that makes an object, which is freed when `owner` closes."""
    handle = api[name](*arguments)
    owner.callback(api[name.partition("_")[0] + "_free"], handle)
    return handle
