"""The bundled executor behind NNAPI's C ABI."""

from nnconv.hostlib.compiler import build

__all__ = ["build"]
