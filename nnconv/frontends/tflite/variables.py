"""Variable tensors and resource variables, which become the program's state."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from nnconv.errors import ModelError
from nnconv.frontends.tflite.registry import require
from nnconv.frontends.tflite.schedule import Keys, overlap
from nnconv.ir.builder import Builder
from nnconv.ir.graph import StateVariable
from nnconv.ir.value import Value

ONLY_OUTSIDE_BODIES = "state cannot be used in a branch or a loop that depends on the data"
KEEPS_ITS_TYPE = "a variable keeps its shape and type"


class Variables:
    """`changing` holds the keys of those that a run may write. The others are constants.

    `signature` is given where several share their resource variables. A state then has its
    variable's own name, and is kept even where it is only written.
    """

    def __init__(self, b: Builder, changing: Keys, signature: str | None = None) -> None:
        self._b, self._changing, self._signature = b, changing, signature
        self._is_initializing = False
        self.initial: dict[Hashable, Value] = {}
        self.writes = 0
        self._states: dict[Hashable, StateVariable] = {}
        self._latest: dict[Hashable, Value] = {}

    def read(self, b: Builder, key: Hashable, name: str) -> Value:
        if key not in self._latest:
            if key not in self.initial:
                raise ModelError("it reads a variable that nothing has set")
            initial = self.initial[key]
            if not overlap({key}, self._changing):
                return initial
            self._latest[key] = current = self._b.input(initial.shape, initial.dtype)
            array = initial.known("a variable's first value")
            self._states[key] = StateVariable(self._state_name(key, name), current, current, array)
        require(b is self._b, ONLY_OUTSIDE_BODIES, f"{name!r} is read")
        return self._latest[key]

    def write(self, b: Builder, key: Hashable, value: Value) -> None:
        require(b is self._b, ONLY_OUTSIDE_BODIES, "a variable is written")
        if self._signature and not self._is_initializing and key in self.initial:
            self.read(b, key, "")
        if state := self._states.get(key):
            before = state.current
            same = (before.shape, before.dtype) == (value.shape, value.dtype)
            found = f"{before.dtype}{list(before.shape)} becomes {value.dtype}{list(value.shape)}"
            require(same, KEEPS_ITS_TYPE, found)
        self._latest[key] = value
        self.writes += 1

    @contextmanager
    def initializing(self) -> Iterator[None]:
        """What is written meanwhile is a first value."""
        running, self._latest = self._latest, {}
        self._is_initializing = True
        try:
            yield
            self.initial.update(self._latest)
        finally:
            self._latest, self._is_initializing = running, False

    def _state_name(self, key: Hashable, name: str) -> str:
        if self._signature is None:
            return name
        if isinstance(key, tuple):
            return b"/".join(filter(None, key)).decode(errors="backslashreplace")
        return f"{self._signature}/{name}"  # a variable tensor belongs to one subgraph

    def states(self) -> list[StateVariable]:
        return [state._replace(updated=self._latest[key]) for key, state in self._states.items()]
