"""Recurrent layers over x [steps, batch, depth], with states [batch, units].

Each gives every step's output in the order of `x`, then its last states. `backward` starts at the
last step. With `lengths` [batch], a sequence's later steps give zeros and leave its state alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from nnconv.ir.builder import Builder
from nnconv.ir.formulas.limits import check_unrolling
from nnconv.ir.types import F32
from nnconv.ir.value import Value

Activation = Callable[[Builder, Value], Value]
States = tuple[Value, ...]
_NORM_EPSILON = 1e-8


@dataclass(frozen=True)
class Clip:
    """An activation that NNAPI can fuse. `Clip()` does nothing and `Clip(0)` is ReLU."""

    low: float = -inf
    high: float = inf

    def __call__(self, b: Builder, x: Value) -> Value:
        return b.clip(x, self.low, self.high)


@dataclass(frozen=True)
class LstmCell:
    """How an LSTM's cell departs from the plain one. A clip of 0 is no clip."""

    gate: Activation = Builder.sigmoid
    candidate: Activation = Builder.tanh
    output: Activation = Builder.tanh
    peepholes: Sequence[Value] | None = None  # of the input, forget and output gates, each [units]
    norms: Sequence[Value] | None = None  # each gate's layer normalization weights, [units]
    projection: Value | None = None  # [outputs, units]
    projection_bias: Value | None = None
    coupled: bool = False  # the forget gate is one minus the input gate
    gate_clip: float = 0.0  # on what enters each gate's activation
    projection_clip: float = 0.0
    # Where an integer cell saturates: each gate's running total, and the output's two stages.
    total_limits: Sequence[float] = (inf,) * 4
    unprojected: Activation = Clip()
    projected: Activation = Clip()


PLAIN_CELL = LstmCell()


def lstm(
    b: Builder,
    x: Value,
    weights: Value,
    recurrent: Value,
    bias: Value,
    hidden: Value,
    cell: Value,
    *,
    kind: LstmCell = PLAIN_CELL,
    cell_clip: float = 0.0,
    backward: bool = False,
    lengths: Value | None = None,
) -> States:
    """Outputs, hidden state and cell. The gates are stacked as input, forget, cell, output."""
    lengths = _if_uneven(lengths, x)
    if kind == PLAIN_CELL and lengths is None:
        outputs, cell = b.lstm(x, weights, recurrent, bias, hidden, cell, cell_clip, backward)
        return outputs, outputs[0 if backward else -1], cell
    units = cell.shape[-1]

    def saturated(totals: Value) -> Value:
        limits = np.repeat(kind.total_limits, units)
        return b.minimum(b.maximum(totals, -limits), limits)

    def gate(index: int, total: Value, peephole: int | None, cell: Value) -> Value:
        if kind.peepholes and peephole is not None:
            total = _within(b, total + cell * kind.peepholes[peephole], kind.total_limits[index])
        if kind.norms:
            total = b.layer_norm(total, [-1], _NORM_EPSILON)
            total = total * kind.norms[index] + bias[index * units : (index + 1) * units]
        activation = kind.candidate if peephole is None else kind.gate
        return activation(b, _within(b, total, kind.gate_clip))

    def step(driven: Value, hidden: Value, cell: Value) -> States:
        totals = b.split(saturated(driven + b.dense(hidden, recurrent)), [units] * 4, -1)
        admitted = gate(0, totals[0], 0, cell)
        kept = 1 - admitted if kind.coupled else gate(1, totals[1], 1, cell)
        cell = _within(b, kept * cell + admitted * gate(2, totals[2], None, cell), cell_clip)
        hidden = kind.unprojected(b, gate(3, totals[3], 2, cell) * kind.output(b, cell))
        if kind.projection is not None:
            projected = b.dense(hidden, kind.projection, kind.projection_bias)
            hidden = kind.projected(b, _within(b, projected, kind.projection_clip))
        return hidden, cell

    driven = saturated(b.dense(x, weights, None if kind.norms else bias))
    return _unroll(b, step, [driven], (hidden, cell), backward, lengths)


def gru(
    b: Builder,
    x: Value,
    weights: Value,
    recurrent: Value,
    bias: Value,
    recurrent_bias: Value,
    hidden: Value,
    *,
    gate: Activation = Builder.sigmoid,
    candidate: Activation = Builder.tanh,
    reset_after: bool = False,
    gate_clip: float = 0.0,
    backward: bool = False,
    lengths: Value | None = None,
) -> States:
    """Outputs and hidden state. Gates are stacked in the order update, reset, candidate.

    With `reset_after`, the reset gate scales the recurrent product and its bias, not the state.
    """
    units = hidden.shape[-1]

    def parts(stacked: Value, axis: int) -> list[Value]:
        return b.split(stacked, [2 * units, units], axis)

    (to_gates, to_fresh), (gate_bias, fresh_bias) = parts(recurrent, 0), parts(recurrent_bias, 0)

    def step(driven_gates: Value, driven_fresh: Value, hidden: Value) -> States:
        totals = driven_gates + b.dense(hidden, to_gates, gate_bias)
        update, reset = b.split(gate(b, _within(b, totals, gate_clip)), [units] * 2, -1)
        if reset_after:
            recalled = reset * b.dense(hidden, to_fresh, fresh_bias)
        else:
            recalled = b.dense(reset * hidden, to_fresh, fresh_bias)
        fresh = candidate(b, _within(b, driven_fresh + recalled, gate_clip))
        return (fresh + update * (hidden - fresh),)

    driven = [b.dense(x, *pair) for pair in zip(parts(weights, 0), parts(bias, 0), strict=True)]
    return _unroll(b, step, driven, (hidden,), backward, _if_uneven(lengths, x))


def rnn(
    b: Builder,
    x: Value,
    weights: Value,
    recurrent: Value,
    bias: Value,
    hidden: Value,
    *,
    activation: Activation = Builder.tanh,
    gate_clip: float = 0.0,
    backward: bool = False,
    lengths: Value | None = None,
) -> States:
    """Outputs and hidden state."""
    lengths = _if_uneven(lengths, x)
    if isinstance(activation, Clip) and lengths is None and not gate_clip:
        order = slice(None, None, -1 if backward else 1)
        outputs = b.rnn(x[order], weights, recurrent, bias, hidden, activation.low, activation.high)
        return outputs[order], outputs[-1]

    def step(driven: Value, hidden: Value) -> States:
        return (activation(b, _within(b, driven + b.dense(hidden, recurrent), gate_clip)),)

    return _unroll(b, step, [b.dense(x, weights, bias)], (hidden,), backward, lengths)


def _within(b: Builder, x: Value, limit: float) -> Value:
    return b.clip(x, -limit, limit) if limit > 0 else x


def _if_uneven(lengths: Value | None, x: Value) -> Value | None:
    return None if lengths is None or lengths.scalar() == x.shape[0] else lengths


def _unroll(
    b: Builder,
    step: Callable[..., States],
    driven: Sequence[Value],
    states: States,
    backward: bool,
    lengths: Value | None,
) -> States:
    """`step` takes its row of each of `driven`, then the states. Its first result is the output."""
    steps = driven[0].shape[0]
    check_unrolling(steps)
    order = slice(None, None, -1 if backward else 1)
    if lengths is None:
        active = b.full((steps, 1, 1), True, bool)
    else:
        active = lengths.astype(F32).reshape(1, -1, 1) > np.arange(steps).reshape(-1, 1, 1)
    outputs = []
    for t in range(steps)[order]:
        updated = step(*[rows[t] for rows in driven], *states)
        states = tuple(b.select(active[t], *pair) for pair in zip(updated, states, strict=True))
        outputs.append(states[0])
    # onnxruntime gives zeros as the last state of an empty sequence.
    last = [b.select(active[0], state, 0) for state in states]
    return b.select(active, b.stack(outputs[order]), 0), *last
