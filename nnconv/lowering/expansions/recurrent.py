"""Recurrent layers, as NNAPI's own where they fit and else step by step."""

from typing import Any

from nnconv.errors import Refusal
from nnconv.ir import ops
from nnconv.ir.types import MAX_UNROLLED_STEPS
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands, normalizes


def _steps(b: Legalizer, x: Value) -> list[Value]:
    steps, batch, depth = x.shape
    if steps > MAX_UNROLLED_STEPS:
        rule = f"a layer that must be unrolled has at most {MAX_UNROLLED_STEPS} steps"
        raise Refusal(
            rule, f"it has {steps}", "give a shorter sequence, and keep state= between runs"
        )
    return b.split(x.reshape(-1, depth), [batch] * steps, axis=0)


@normalizes(ops.lstm)
def both_directions(b: Legalizer, x: Value, *rest: Value, **attrs: object) -> list[Value] | None:
    """Two layers that read one sequence from both ends are one operation, made once and shared."""
    pair = [node for node in b.graph.readers(b.node.inputs[0]) if node.op is ops.lstm]
    pair.sort(key=lambda node: node.attrs["backward"])
    if [node.attrs["backward"] for node in pair] != [False, True] or b.node not in pair:
        return None
    forward, backward = pair
    operands = (*forward.inputs[1:], *backward.inputs[1:])
    if (
        any(b.graph.is_used(node.outputs[1]) for node in pair)
        or any(operand.const is None for operand in operands)
        or forward.attrs["cell_clip"] != backward.attrs["cell_clip"]
        or forward.output.shape != backward.output.shape
        or not b.takes(ops.bidirectional_lstm, x, *operands, cell_clip=attrs["cell_clip"])
    ):
        return None
    both = b.apply_all(ops.bidirectional_lstm, (x, *operands), {"cell_clip": attrs["cell_clip"]})
    return [both[b.node is backward], rest[-1]]


@expands(ops.lstm, in_float=True)
def forward_on_reversed(
    b: Legalizer, x: Value, *rest: Value, cell_clip: float, backward: bool
) -> list[Value] | None:
    forward: dict[str, Any] = {"cell_clip": cell_clip, "backward": False}
    if not backward or not b.takes(ops.lstm, x, *rest, **forward):
        return None
    sequence, cell = b.apply_all(ops.lstm, (x[::-1], *rest), forward)
    return [sequence[::-1], cell]


@expands(ops.lstm, in_float=True)
def step_by_step(
    b: Legalizer, x: Value, *rest: Value, cell_clip: float, backward: bool
) -> list[Value]:
    outputs, order, (*weights, hidden, cell) = [], -1 if backward else 1, rest
    for step in _steps(b, x)[::order]:
        operands = (step, *weights, hidden, cell)
        hidden, cell = b.apply_all(ops.lstm_step, operands, {"cell_clip": cell_clip})
        outputs.append(hidden)
    return [b.concat(outputs[::order], axis=0), cell]


@expands(ops.lstm_step, in_float=True)
def gate_by_gate(
    b: Legalizer,
    x: Value,
    weights: Value,
    recurrent: Value,
    bias: Value,
    hidden: Value,
    cell: Value,
    cell_clip: float,
) -> tuple[Value, Value]:
    joined, quarters = b.concat([x, hidden], axis=1), [hidden.shape[1]] * 4
    by_gate = (b.split(part, quarters, 0) for part in (b.concat([weights, recurrent], 1), bias))
    admit, keep, update, show = (b.dense(joined, *gate) for gate in zip(*by_gate, strict=True))
    cell = b.sigmoid(keep) * cell + b.sigmoid(admit) * b.tanh(update)
    cell = b.clip(cell, -cell_clip, cell_clip) if cell_clip else cell
    return b.sigmoid(show) * b.tanh(cell), cell


@expands(ops.rnn, in_float=True)
def rnn(
    b: Legalizer,
    x: Value,
    weights: Value,
    recurrent: Value,
    bias: Value,
    hidden: Value,
    *,
    low: float,
    high: float,
) -> Value:
    outputs = []
    for step in _steps(b, b.dense(x, weights, bias)):
        hidden = b.clip(step + b.dense(hidden, recurrent), low, high)
        outputs.append(hidden)
    return b.concat(outputs, axis=0)


@expands(ops.svdf, in_float=True)
def svdf(
    b: Legalizer, x: Value, features: Value, times: Value, bias: Value, state: Value
) -> list[Value]:
    past, latest = state.reshape(-1, *times.shape)[..., :-1], b.dense(x, features)[..., None]
    memory = b.concat([past, latest], axis=2)
    y = b.sum((memory * times).reshape(x.shape[0], bias.size, -1), axes=2, keepdims=False) + bias
    return [y, b.pad(memory[..., 1:], [(0, 0), (0, 0), (0, 1)])]
