"""What a program takes, gives and keeps, as the caller sees it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nnconv.program.steps import Step
from nnconv.spec.graph import Array


class Trim(NamedTuple):
    """An output keeps as many places along `axis` as its entry's count of this number says."""

    axis: int
    count: int  # type: ignore[assignment]  # tuples have a method of this name


@dataclass(frozen=True)
class Port:
    """An input or output as the caller sees it. `scale` is 0 unless it is quantized.

    An input's steps lead from the caller's array to the operand, an output's the other way. An
    output with `trims` is cut after its steps, and `shape` is its bound. A `dropped` input is
    empty, and has no operand.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: float = 0.0
    zero_point: int = 0
    steps: tuple[Step, ...] = field(default=(), repr=False)
    trims: tuple[Trim, ...] = field(default=(), repr=False)
    dropped: bool = field(default=False, repr=False)

    @property
    def varying_axes(self) -> tuple[int, ...]:
        """The axes along which a run may give less than `shape`."""
        return tuple(sorted(trim.axis for trim in self.trims))

    def __str__(self) -> str:
        varying = self.varying_axes
        sizes = (f"<={n}" if axis in varying else str(n) for axis, n in enumerate(self.shape))
        return f"{self.name!r}: {self.dtype}[{', '.join(sizes)}]"


class Count(NamedTuple):
    """A hidden int32 scalar output: the size that the data asks of the tensor `port.name`."""

    port: Port
    bound: int


class Noise(NamedTuple):
    """A hidden float32 input: standard normal, or else uniform from 0 to below 1."""

    port: Port
    normal: bool


@dataclass(frozen=True, eq=False)
class State:
    """An output operand whose bytes feed an input operand of the same type on the next run.

    Entries that hold the same object share the state. `port` leads from the source's array to the
    input operand, as an input's does; without one, the two are the same.
    """

    name: str
    initial: Array
    port: Port | None = None
