"""The memory of a session's states, which all of its entries share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnconv.errors import InputError
from nnconv.program.boundary import from_operand, to_operand
from nnconv.program.consistency import state_ports
from nnconv.program.model import State
from nnconv.spec.graph import Array

_ALIGNMENT = 64


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Aligned as drivers prefer."""
    size = int(np.prod(shape)) * dtype.itemsize
    octets = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -octets.ctypes.data % _ALIGNMENT
    return octets[start : start + size].view(dtype).reshape(shape)


class States:
    """Each state has two buffers. A run reads one and writes the other, and then they swap roles.

    Bit n of `swapped` says which holds state n, so one assignment commits a whole run.
    """

    def __init__(self, states: Sequence[State]) -> None:
        self._numbers = {state: number for number, state in enumerate(states)}
        self._buffers = {
            state: [aligned_zeros(state.initial.shape, state.initial.dtype) for _ in range(2)]
            for state in states
        }
        self._by_name: dict[str, State] = {}
        for number, state in enumerate(states):
            # A TFLite file's variables need not have names of their own.
            is_taken = state.name in self._by_name
            self._by_name[f"{state.name}#{number}" if is_taken else state.name] = state
        self.swapped = 0
        self.reset()

    def mask_of(self, states: Sequence[State]) -> int:
        return sum(1 << self._numbers[state] for state in states)

    def current(self, state: State) -> Array:
        return self._buffers[state][self.swapped >> self._numbers[state] & 1]

    def spare(self, state: State) -> Array:
        return self._buffers[state][~self.swapped >> self._numbers[state] & 1]

    def reset(self) -> None:
        for state in self._numbers:
            self.current(state)[...] = state.initial

    def read(self) -> dict[str, Array]:
        return {
            name: from_operand(state_ports(state)[1], self.current(state).copy())
            for name, state in self._by_name.items()
        }

    def write(self, values: Mapping[str, Any]) -> None:
        """Changes the named states, all or none."""
        if not isinstance(values, Mapping):
            raise InputError(f"a state is a dict by name, not a {type(values).__name__}")
        for name, value in values.items():
            if name not in self._by_name:
                known = ", ".join(map(repr, self._by_name)) or "none"
                raise InputError(f"there is no state {name!r}; the model has {known}")
            state = self._by_name[name]
            self.spare(state)[...] = to_operand(state_ports(state)[0], value, "state")
        self.swapped ^= self.mask_of([self._by_name[name] for name in values])
