"""Compile ONNX and TFLite models to Android NNAPI graphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nnconv.errors import (
    Blocker,
    ExecutionError,
    InputError,
    ModelError,
    NnconvError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from nnconv.backend_nnapi.session import Session
    from nnconv.conversion import convert
    from nnconv.program.file import load
    from nnconv.program.model import Program
    from nnconv.verification import verify

__version__ = "0.1.0"
__all__ = [
    "Blocker",
    "ExecutionError",
    "InputError",
    "ModelError",
    "NnconvError",
    "Program",
    "Session",
    "UnsupportedError",
    "convert",
    "load",
    "verify",
]

# Imported on first use, so that a device with numpy alone can load and run a program.
_HOMES = {
    "Program": "nnconv.program.model",
    "Session": "nnconv.backend_nnapi.session",
    "convert": "nnconv.conversion",
    "load": "nnconv.program.file",
    "verify": "nnconv.verification",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nnconv' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
