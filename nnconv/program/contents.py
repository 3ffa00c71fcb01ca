"""All that a program holds. `Program` adds what can be done with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from nnconv.errors import InputError
from nnconv.program.mapping import MappedFile
from nnconv.program.packed import Packed
from nnconv.program.ports import Count, Noise, Port, State
from nnconv.spec.enums import FeatureLevel
from nnconv.spec.graph import Array, Model, Operand

DEFAULT_ENTRY = "main"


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
    "integer", "metadata", "entry", "driver", "noise" and "bound".
    """

    kind: str
    text: str
    layers: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Provenance:
    """How one model maps to the source: a layer for each operation, and tensors by operand."""

    layers: tuple[Layer, ...] = ()
    tensors: Mapping[int, SourceTensor] = field(default_factory=dict)


class Entry(NamedTuple):
    """The fields of a program that each of its entry points has for itself."""

    name: str
    model: Model
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    states: tuple[State, ...]
    noise: tuple[Noise, ...]
    counts: tuple[Count, ...]
    constant_inputs: tuple[Array, ...]
    options: Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """The first entry point, the `others`, and what they all share.

    `model` takes an operand for each of `operand_inputs`, then one for each of `states`, and gives
    its outputs in the same way. Last it takes `constant_inputs`, the weights that a driver accepts
    only as inputs.

    `provenance` knows every model. `options` are those of `convert` that `verify` needs, as JSON
    values. `metadata` holds labels and other files by name. `file` is set if the constants are
    mapped from one, and `packed` says which of them a file stores narrow.

    With `carries_integers`, float32 operands hold exact integers, which float16 would round. The
    source rounds the data of `hybrid_layers` to 8 bits on each run, which the program does not.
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
    noise: tuple[Noise, ...] = ()
    counts: tuple[Count, ...] = ()
    constant_inputs: tuple[Array, ...] = ()
    name: str = DEFAULT_ENTRY
    others: tuple[Entry, ...] = ()
    packed: Mapping[Operand, Packed] = field(default_factory=dict)
    carries_integers: bool = False
    hybrid_layers: tuple[str, ...] = ()
    approximated_layers: tuple[str, ...] = ()

    @property
    def api_level(self) -> int:
        """The lowest Android API level that runs it."""
        return self.feature_level.api_level

    @property
    def first_entry(self) -> Entry:
        return Entry._make(getattr(self, name) for name in Entry._fields)

    @property
    def entries(self) -> dict[str, Self]:
        """By name, each entry point as a program of its own."""
        if not self.others:
            return {self.name: self}
        entries = self.first_entry, *self.others
        return {each.name: replace(self, others=(), **each._asdict()) for each in entries}

    def entry(self, name: str) -> Self:
        """One of `entries`. The error for an unknown name lists the known ones."""
        entries = self.entries
        if not isinstance(name, str) or name not in entries:
            known = ", ".join(map(repr, entries))
            raise InputError(f"there is no entry {name!r}; the entries are {known}")
        return entries[name]

    @property
    def models(self) -> tuple[Model, ...]:
        """Every model once, each IF and WHILE body before its users, and `model` last."""
        roots = *(each.model for each in self.others), self.model
        return tuple(dict.fromkeys(model for root in roots for model in root.with_bodies()))

    @property
    def all_states(self) -> tuple[State, ...]:
        """Each state of any entry, once."""
        others = (state for each in self.others for state in each.states)
        return tuple(dict.fromkeys((*self.states, *others)))

    @property
    def operand_inputs(self) -> tuple[Port, ...]:
        """The ports of the model's first inputs, hidden ones included."""
        kept = (port for port in self.inputs if not port.dropped)
        return (*kept, *(noise.port for noise in self.noise))

    @property
    def operand_outputs(self) -> tuple[Port, ...]:
        """The ports of the model's first outputs, hidden ones included."""
        return (*self.outputs, *(count.port for count in self.counts))
