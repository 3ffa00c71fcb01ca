"""Carries an entry's arrays to and from its operands' buffers, in ways that are settled once."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from nnconv.program.boundary import from_operand, size_from, to_operand, trimmed
from nnconv.program.feeding import check_names, with_noise
from nnconv.program.model import Port, Program
from nnconv.program.steps import Reshape
from nnconv.spec.graph import Array


class Transfers:
    def __init__(self, entry: Program, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self._entry = entry
        self._names = {port.name for port in entry.inputs}
        self._dropped = [port for port in entry.inputs if port.dropped]
        self._inputs = _settled(entry.operand_inputs, inputs)
        self._outputs = _settled(entry.outputs, outputs[: len(entry.outputs)])
        self._counts = list(zip(entry.counts, outputs[len(entry.outputs) :], strict=True))

    def store(self, inputs: Mapping[str, Any], seed: int, run: int) -> None:
        """Check the inputs and fill the buffers. Noise that is not among them is drawn."""
        if not (type(inputs) is dict and inputs.keys() == self._names):
            check_names(self._entry, inputs)
        if self._entry.noise:
            inputs = with_noise(self._entry, inputs, seed, run)
        for port in self._dropped:
            to_operand(port, inputs[port.name])
        for port, buffer, view in self._inputs:
            value = inputs[port.name]
            is_exact = type(value) is np.ndarray and value.dtype == port.dtype
            if view is not None and is_exact and value.shape == port.shape:
                view[...] = value
            else:
                buffer[...] = to_operand(port, value)

    def fetch(self) -> dict[str, Array]:
        """The outputs, each in memory of its own."""
        sizes = [size_from(*each) for each in self._counts] if self._counts else ()
        outputs = {}
        for port, buffer, view in self._outputs:
            array = from_operand(port, buffer) if view is None else view
            if port.trims:
                array = trimmed(port, array, sizes).copy()
            elif array is view or np.may_share_memory(array, buffer):
                array = array.copy()
            outputs[port.name] = array
        return outputs


def _settled(
    ports: Sequence[Port], buffers: Sequence[Array]
) -> list[tuple[Port, Array, Array | None]]:
    """With each buffer its view as the caller's array, if the steps change no byte."""
    settled = []
    for port, buffer in zip(ports, buffers, strict=True):
        is_plain = port.shape.count(0) == 0 and all(
            isinstance(step, Reshape) and prod(step.shape) == prod(port.shape) == buffer.size
            for step in port.steps
        )
        settled.append((port, buffer, buffer.reshape(port.shape) if is_plain else None))
    return settled
