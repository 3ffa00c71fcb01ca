"""What verification asks of a format's own runtime."""

from collections.abc import Callable, Collection, Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np

from nnconv.errors import ExecutionError, InputError
from nnconv.spec.graph import Array

Step = Callable[[Mapping[str, Array]], dict[str, Array]]


class Grid(NamedTuple):
    """A code stands for the real value (code - zero_point) * scale."""

    scale: float
    zero_point: int

    def real(self, codes: Array) -> Array:
        return (codes.astype(np.float32) - self.zero_point) * np.float32(self.scale)

    def codes(self, real: Array, dtype: np.dtype[Any]) -> Array:
        limits = np.iinfo(dtype)
        # QuantizeLinear divides in float32, which decides the near ties.
        kind = np.float32 if real.dtype == np.float32 else np.float64
        with np.errstate(over="ignore"):
            ratio = np.nan_to_num(real.astype(kind)) / kind(self.scale)
        steps = np.rint(ratio, dtype=np.float64) + self.zero_point
        return np.asarray(np.clip(steps, limits.min, limits.max)).astype(dtype)


class Declared(NamedTuple):
    """An input as its model declares it, with 1 for each size that is left open."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    initial: Array | None = None  # of state that does not start at zero


class SourceModel(Protocol):
    """A source model, cut as the program was. `tensors` are those that it computes."""

    runtime: str
    inputs: Mapping[str, Declared]
    outputs: Sequence[str]
    tensors: Collection[str]
    has_float16: bool

    def grid(self, tensor: str) -> Grid | None:
        """How a quantized tensor's codes stand for real values."""

    def start(self, wanted: Sequence[str], tuned: bool = False) -> Step:
        """From the model's initial state, a function from its inputs to the wanted tensors.

        It runs on the runtime's plainest kernels, or if `tuned`, on those that an app would get.
        """


def need(module: str, package: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ExecutionError(
            f"verify runs the source model on {package}, which is not installed: "
            "pip install 'nnconv[verify]'"
        ) from None


def require_tensors(cuts: Sequence[str], known: Collection[str]) -> None:
    if missing := [name for name in cuts if name not in known]:
        raise InputError(f"the program was cut at {missing[0]!r}, which this model does not have")


class RunFailure(ExecutionError):
    """The source's runtime has the model, but failed on these inputs."""


def cannot_load(runtime: str, error: Exception) -> ExecutionError:
    cause = " ".join(str(error).split())
    return ExecutionError(
        f"no comparison is possible: {runtime} cannot load the source model: {cause}"
    )


def cannot_run(runtime: str, error: Exception) -> RunFailure:
    return RunFailure(f"{runtime} cannot run the source model: {' '.join(str(error).split())}")
