"""Recurrent layers, as NNAPI's own where they fit and else step by step."""

from collections.abc import Sequence

from nnconv.errors import Refusal
from nnconv.ir import ops
from nnconv.ir.graph import Node
from nnconv.ir.types import MAX_UNROLLED_STEPS
from nnconv.ir.value import Value
from nnconv.lowering.expansions.arithmetic import FUSED_CLIPS
from nnconv.lowering.expansions.legalizer import Legalizer, expands
from nnconv.spec.enums import Op


def _steps(b: Legalizer, x: Value) -> list[Value]:
    steps, batch, depth = x.shape
    if steps > MAX_UNROLLED_STEPS:
        rule = f"a layer that must be unrolled has at most {MAX_UNROLLED_STEPS} steps"
        raise Refusal(
            rule, f"it has {steps}", "give a shorter sequence, and keep state= between runs"
        )
    return b.split(x.reshape(-1, depth), [batch] * steps, axis=0)


def _is_whole_sequence(b: Legalizer, node: Node) -> bool:
    """Whether one sequence operation serves: it gives the last cell only from a later level."""
    wants_cell = b.graph.is_used(node.outputs[1])
    has_weights = all(weights.const is not None for weights in node.inputs[1:4])
    return has_weights and b.target.has(Op.UNIDIRECTIONAL_SEQUENCE_LSTM) and not wants_cell


@expands(ops.lstm)
def both_directions(b: Legalizer, x: Value, *rest: Value, **attrs: object) -> list[Value] | None:
    """Two layers that read one sequence from both ends are one operation, made once and shared."""
    pair = [node for node in b.graph.readers(b.node.inputs[0]) if node.op is ops.lstm]
    pair.sort(key=lambda node: node.attrs["backward"])
    if [node.attrs["backward"] for node in pair] != [False, True] or b.node not in pair:
        return None
    forward, backward = pair
    operands = (*forward.inputs[1:], *backward.inputs[1:])
    if (
        not all(_is_whole_sequence(b, node) for node in pair)
        or any(operand.const is None for operand in operands)
        or forward.attrs["cell_clip"] != backward.attrs["cell_clip"]
        or forward.output.shape != backward.output.shape
    ):
        return None
    both = b.apply_all(ops.bidirectional_lstm, (x, *operands), {"cell_clip": attrs["cell_clip"]})
    return [both[b.node is backward], rest[-1]]


@expands(ops.lstm)
def lstm(
    b: Legalizer,
    x: Value,
    weights: Value,
    recurrent: Value,
    bias: Value,
    hidden: Value,
    cell: Value,
    *,
    cell_clip: float,
    backward: bool,
) -> Sequence[Value] | None:
    has_weights = all(part.const is not None for part in (weights, recurrent, bias))
    gives_cell = has_weights and b.target.has_output(Op.UNIDIRECTIONAL_SEQUENCE_LSTM, 2)
    if x.shape[0] > 1 and (gives_cell or _is_whole_sequence(b, b.node)):
        if not backward:
            return None
        sequence, cell = b.lstm(x[::-1], weights, recurrent, bias, hidden, cell, cell_clip)
        return sequence[::-1], cell
    outputs, order = [], -1 if backward else 1
    is_native = has_weights and b.target.has_plain_lstm
    for step in _steps(b, x)[::order]:
        operands = (step, weights, recurrent, bias, hidden, cell)
        if is_native:
            hidden, cell = b.apply_all(ops.lstm_step, operands, {"cell_clip": cell_clip})
        else:
            hidden, cell = _lstm_step(b, *operands, cell_clip)
        outputs.append(hidden)
    return b.concat(outputs[::order], axis=0), cell


def _lstm_step(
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


@expands(ops.rnn)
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
) -> Value | None:
    is_fused = (low, high) in FUSED_CLIPS or -low == high == float("inf")
    if is_fused and (x.shape[0] == 1 or b.target.has(Op.UNIDIRECTIONAL_SEQUENCE_RNN)):
        return None
    outputs = []
    for step in _steps(b, b.dense(x, weights, bias)):
        hidden = b.clip(step + b.dense(hidden, recurrent), low, high)
        outputs.append(hidden)
    return b.concat(outputs, axis=0)
