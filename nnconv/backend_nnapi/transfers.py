"""Carries an entry's arrays to and from its operands' buffers, in ways that are settled once."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from nnconv.program.boundary import from_operand, size_from, to_operand, trimmed
from nnconv.program.feeding import check_names, with_noise
from nnconv.program.model import Port, Program
from nnconv.program.steps import Reshape, Shift
from nnconv.spec.graph import Array


class _Route(NamedTuple):
    """`view` is the buffer as the caller's array, if the steps change no more than `sign_bit`."""

    port: Port
    buffer: Array
    view: Array | None
    sign_bit: Array | None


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
        for port, buffer, view, sign_bit in self._inputs:
            value = inputs[port.name]
            is_exact = type(value) is np.ndarray and value.dtype == port.dtype
            if view is None or not is_exact or value.shape != port.shape:
                buffer[...] = to_operand(port, value)
            elif sign_bit is None:
                view[...] = value
            else:
                np.bitwise_xor(value, sign_bit, view)

    def fetch(self) -> dict[str, Array]:
        """The outputs, each in memory of its own."""
        sizes = [size_from(*each) for each in self._counts] if self._counts else ()
        outputs = {}
        for port, buffer, view, sign_bit in self._outputs:
            if view is None:
                array = from_operand(port, buffer)
            else:
                array = view if sign_bit is None else np.asarray(view ^ sign_bit)
            if port.trims:
                array = trimmed(port, array, sizes).copy()
            elif array is view or (view is None and np.may_share_memory(array, buffer)):
                array = array.copy()
            outputs[port.name] = array
        return outputs


def _settled(ports: Sequence[Port], buffers: Sequence[Array]) -> list[_Route]:
    routes = []
    for port, buffer in zip(ports, buffers, strict=True):
        shifts = sum(isinstance(step, Shift) for step in port.steps)
        is_plain = port.shape.count(0) == 0 and all(
            isinstance(step, Shift)
            or (isinstance(step, Reshape) and prod(step.shape) == prod(port.shape) == buffer.size)
            for step in port.steps
        )
        view = buffer.reshape(port.shape).view(port.dtype) if is_plain else None
        sign_bit = np.array(128, np.uint8).view(port.dtype) if is_plain and shifts % 2 else None
        routes.append(_Route(port, buffer, view, sign_bit))
    return routes
