"""The float recurrent layers: RNN, LSTM and SVDF."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from nnconv.runtime.kernels.activations import sigmoid
from nnconv.runtime.kernels.quantized import Unary
from nnconv.runtime.kernels.registry import Run, kernel, optional_weight, weight
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.operations.lstm import GATES
from nnconv.spec.rows import Arguments

_ACTIVATIONS: dict[int, Unary] = {
    0: lambda x: x,
    1: lambda x: np.maximum(x, 0),
    2: lambda x: x.clip(-1, 1),
    3: lambda x: x.clip(0, 6),
    4: np.tanh,
    6: sigmoid,
}
_NORM_EPSILON = 1e-8


class _Cell(Protocol):
    def drive(self, x: Array, aux: Array | None) -> Array:
        """What the inputs contribute, for any number of steps at once."""

    def step(self, drive: Array, states: Sequence[Array]) -> Sequence[Array]:
        """The next states. The first is also the step's output."""


def _driver(weights: Array, aux_weights: Array | None, bias: Array) -> Callable[..., Array]:
    def drive(x: Array, aux: Array | None) -> Array:
        total = x.reshape(-1, x.shape[-1]) @ weights.T + bias
        if aux is not None and aux_weights is not None:
            total += aux.reshape(-1, aux.shape[-1]) @ aux_weights.T
        return total.reshape(*x.shape[:-1], -1)

    return drive


class _PlainCell:
    def __init__(self, a: Arguments, prefix: str = "") -> None:
        aux_weights = optional_weight(a, f"{prefix}aux_weights")
        self.drive = _driver(weight(a, f"{prefix}weights"), aux_weights, weight(a, f"{prefix}bias"))
        self._recurrent = weight(a, f"{prefix}recurrent").T
        self._activate = _ACTIVATIONS[a.activation]

    def step(self, drive: Array, states: Sequence[Array]) -> Sequence[Array]:
        return [self._activate(drive + states[0] @ self._recurrent)]


class _LstmCell:
    """The gates' matrices are stacked, so that a step is one product."""

    def __init__(self, a: Arguments, prefix: str = "") -> None:
        # Without weights of its own, the input gate is the complement of the forget gate.
        gates = GATES if a.value(f"{prefix}input_to_input") is not None else GATES[1:]

        def by_gate(name: str) -> dict[str, Array]:
            found = {gate: optional_weight(a, prefix + name.format(gate)) for gate in gates}
            return {gate: value for gate, value in found.items() if value is not None}

        def stacked(name: str) -> Array:
            return np.concatenate(list(by_gate(name).values()))

        self._peepholes, self._norms = by_gate("cell_to_{}"), by_gate("{}_norm")
        self._biases = by_gate("{}_bias")
        cells = len(self._biases["cell"])
        self._columns = {gate: slice(n * cells, (n + 1) * cells) for n, gate in enumerate(gates)}
        self.drive = _driver(
            stacked("input_to_{}"),
            stacked("aux_to_{}") if by_gate("aux_to_{}") else None,
            np.zeros(1, np.float32) if self._norms else stacked("{}_bias"),
        )
        self._recurrent = stacked("recurrent_to_{}").T
        self._projection = optional_weight(a, f"{prefix}projection")
        self._projection_bias = optional_weight(a, f"{prefix}projection_bias")
        self._activate = _ACTIVATIONS[a.activation]
        self._cell_clip, self._projection_clip = a.cell_clip, a.projection_clip

    def _gate_input(self, name: str, sums: Array, cell: Array) -> Array:
        total = sums[:, self._columns[name]]
        if name in self._peepholes:
            total = total + self._peepholes[name] * cell
        if self._norms:
            total = total - total.mean(1, keepdims=True)
            total /= np.sqrt(np.mean(total * total, 1, keepdims=True) + _NORM_EPSILON)
            total = total * self._norms[name] + self._biases[name]
        return total

    def step(self, drive: Array, states: Sequence[Array]) -> Sequence[Array]:
        output, cell = states
        sums = drive + output.dot(self._recurrent)
        # Gates that depend on the sums alone are opened in one call.
        opened = None if self._peepholes or self._norms else sigmoid(sums)

        def gate(name: str, cell: Array) -> Array:
            if opened is None:
                return sigmoid(self._gate_input(name, sums, cell))
            return opened[:, self._columns[name]]

        forget = gate("forget", cell)
        admit = gate("input", cell) if "input" in self._columns else 1 - forget
        candidate = self._activate(self._gate_input("cell", sums, cell))
        cell = _clipped(forget * cell + admit * candidate, self._cell_clip)
        output = gate("output", cell) * self._activate(cell)
        if self._projection is not None:
            output = output @ self._projection.T
            if self._projection_bias is not None:
                output += self._projection_bias
            output = _clipped(output, self._projection_clip)
        return output, cell


def _clipped(x: Array, limit: float) -> Array:
    return x.clip(-limit, limit) if limit > 0 else x


def _scan(
    cell: _Cell, drives: Array, states: Sequence[Array], time_major: bool, backward: bool = False
) -> list[Array]:
    """The sequence of outputs, and then the last states."""
    time, order = 0 if time_major else 1, slice(None, None, -1 if backward else 1)
    outputs = []
    for drive in drives.swapaxes(0, time)[order]:
        states = cell.step(drive, states)
        outputs.append(states[0])
    return [np.stack(outputs[order], time), *states]


@kernel(Op.RNN, feeds=("x", "state"), several=True)
def rnn(a: Arguments, *outs: OperandType) -> Run:
    cell = _PlainCell(a)
    return lambda x, state: [*cell.step(cell.drive(x, None), [state])] * 2


@kernel(Op.LSTM, feeds=("x", "output_state", "cell_state"), several=True)
def lstm(a: Arguments, scratch: OperandType, *outs: OperandType) -> Run:
    cell, unused = _LstmCell(a), np.zeros(scratch.shape, np.float32)

    def run(x: Array, *states: Array) -> list[Array]:
        output, cell_state = cell.step(cell.drive(x, None), states)
        return [unused, output, cell_state, output]

    return run


@kernel(
    Op.UNIDIRECTIONAL_SEQUENCE_RNN,
    Op.UNIDIRECTIONAL_SEQUENCE_LSTM,
    feeds=("x", "state", "output_state", "cell_state"),
    several=True,
)
def sequence(a: Arguments, *outs: OperandType) -> Run:
    cell: _Cell = _PlainCell(a) if a.op == Op.UNIDIRECTIONAL_SEQUENCE_RNN else _LstmCell(a)
    return lambda x, *states: _scan(cell, cell.drive(x, None), states, a.time_major)[: len(outs)]


_STATES = ("state", "output_state", "cell_state")


@kernel(
    Op.BIDIRECTIONAL_SEQUENCE_RNN,
    Op.BIDIRECTIONAL_SEQUENCE_LSTM,
    feeds=("x", "aux_input", *(f"{way}_{state}" for way in ("fw", "bw") for state in _STATES)),
    several=True,
)
def both_ways(a: Arguments, *outs: OperandType) -> Run:
    plain = a.op == Op.BIDIRECTIONAL_SEQUENCE_RNN
    forward, backward = (
        _PlainCell(a, way) if plain else _LstmCell(a, way) for way in ("fw_", "bw_")
    )
    # With no weights for it, the second sequence is what the backward cell reads.
    parallel = a.aux_input and a.value("fw_aux_weights" if plain else "fw_aux_to_cell") is None

    def run(x: Array, aux: Array | None, *states: Array) -> list[Array]:
        half = len(states) // 2
        there = _scan(forward, forward.drive(x, aux), states[:half], a.time_major)
        drives = backward.drive(aux if parallel else x, aux)
        back = _scan(backward, drives, states[half:], a.time_major, backward=True)
        sequences = [there[0], back[0]]
        if a.merge_outputs:
            sequences = [np.concatenate(sequences, 2)]
        return [*sequences, *there[1:], *back[1:]][: len(outs)]

    return run


@kernel(Op.SVDF, feeds=("x", "state"), several=True)
def svdf(a: Arguments, next_state: OperandType, out: OperandType) -> Run:
    feature_weights, time_weights = weight(a, "feature_weights").T, weight(a, "time_weights")
    bias, activate = optional_weight(a, "bias"), _ACTIVATIONS[a.activation]

    def run(x: Array, state: Array) -> list[Array]:
        memory = state.reshape(len(x), *time_weights.shape).copy()
        memory[..., -1] = x @ feature_weights
        total = (memory * time_weights).sum(2).reshape(*out.shape, a.rank).sum(2)
        aged = np.zeros_like(memory)
        aged[..., :-1] = memory[..., 1:]
        return [aged.reshape(next_state.shape), activate(total if bias is None else total + bias)]

    return run
