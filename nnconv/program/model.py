"""`Program`: an NNAPI model, with what it takes to stand in for its source."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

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

    Kinds: "shape", "hybrid", "float" (left unquantized), "approximation", "integer", "driver".
    """

    kind: str
    text: str
    layers: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Provenance:
    """How one model maps to the source: a layer for each operation, and tensors by operand."""

    layers: tuple[Layer, ...] = ()
    tensors: Mapping[int, SourceTensor] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Program:
    """A converted model.

    `model` takes one operand for each of `inputs`, then one for each of `states`, and gives its
    outputs in the same way. `provenance` has an entry for it and for each IF and WHILE body.
    `options` are those of `convert` that `verify` needs, as JSON values. `metadata` holds labels
    and other files by name.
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

    @property
    def api_level(self) -> int:
        """The lowest Android API level that runs it."""
        return self.feature_level.api_level
