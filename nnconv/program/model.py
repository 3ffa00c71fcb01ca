"""`Program`: an NNAPI model, with what it takes to stand in for its source."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nnconv.program.mapping import MappedFile
from nnconv.program.steps import Step
from nnconv.spec.enums import FeatureLevel
from nnconv.spec.graph import Array, Model


@dataclass(frozen=True)
class Port:
    """An input or output as the caller sees it. `scale` is 0 unless it is quantized.

    An input's steps lead from the caller's array to the operand, an output's the other way.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: float = 0.0
    zero_point: int = 0
    steps: tuple[Step, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return f"{self.name!r}: {self.dtype}{list(self.shape)}"


@dataclass(frozen=True, eq=False)
class State:
    """An output operand whose bytes feed an input operand of the same type on the next run."""

    name: str
    initial: Array


class Layer(NamedTuple):
    """The source node that an operation came from."""

    name: str
    operator: str
    module: str = ""


class SourceTensor(NamedTuple):
    """An operand's real values, reshaped to `stored` and transposed by `axes`, are this tensor."""

    name: str
    stored: tuple[int, ...]
    axes: tuple[int, ...]


class Notice(NamedTuple):
    """Something that the user should know of a conversion, and the layers that it concerns.

    Kinds: "shape", "hybrid", "quantization", "float" (left unquantized), "approximation",
    "integer", "metadata" and "driver".
    """

    kind: str
    text: str
    layers: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Provenance:
    """How one model maps to the source: a layer for each operation, and tensors by operand."""

    layers: tuple[Layer, ...] = ()
    tensors: Mapping[int, SourceTensor] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """A converted model.

    `model` takes one operand for each of `inputs`, then one for each of `states`, and gives its
    outputs in the same way. `provenance` has an entry for it and for each IF and WHILE body.
    `options` are those of `convert` that `verify` needs, as JSON values. `metadata` holds labels
    and other files by name. `file` is set if the constants are mapped from one.
    """

    model: Model
    feature_level: FeatureLevel
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    states: tuple[State, ...] = ()
    provenance: Mapping[Model, Provenance] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    metadata: Mapping[str, bytes] = field(default_factory=dict)
    file: MappedFile | None = None

    @property
    def api_level(self) -> int:
        """The lowest Android API level that runs it."""
        return self.feature_level.api_level

    @property
    def carries_integers(self) -> bool:
        """Whether float32 operands hold exact integers, which float16 arithmetic would round."""
        return any(notice.kind == "integer" for notice in self.notices)

    @property
    def models(self) -> tuple[Model, ...]:
        """Every model once, each IF and WHILE body before its users, and `model` last."""
        return self.model.with_bodies()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.nnapi` file. An earlier file is replaced only by a complete one."""
        from nnconv.program.file import save

        save(self, path)

    def summary(self) -> dict[str, Any]:
        """What `nnconv inspect --json` prints. Each IF and WHILE body is counted once."""
        from nnconv.program.summary import summarize

        return summarize(self)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        summary = self.summary()
        facts = [
            f"API level {self.api_level}",
            f"{sum(summary['operations'].values()):,} operations",
            f"{summary['weight_bytes']:,} bytes of weights",
        ]
        if self.states:
            facts.append(f"state {[state.name for state in self.states]}")
        return f"<Program ({inputs}) -> ({outputs}), {', '.join(facts)}>"
