"""Recurrent operations."""

from collections.abc import Iterator
from math import inf

from nnconv.ir import ops
from nnconv.ir.layers import ACTIVATIONS
from nnconv.ir.types import Shape
from nnconv.ir.value import Value
from nnconv.lowering.calls.context import Argument, Call, CallContext, Use, calls
from nnconv.spec.enums import FuseCode, Op
from nnconv.spec.graph import Operand, OperandType

_TANH = 4


def _omitted(ctx: CallContext, *shapes: Shape) -> list[Argument]:
    """With the shapes that they would have, since some drivers refuse a tensor of rank 0."""
    return [Operand(OperandType(ctx.code, shape), omitted=True) for shape in shapes]


def _cell_weights(
    ctx: CallContext, weights: Value, recurrent: Value, bias: Value
) -> list[Argument]:
    """A tensor for each gate, with no peepholes and no projection."""
    known, key, units = ctx.memo.gates, (weights, recurrent, bias), recurrent.shape[1]
    if key not in known:
        known[key] = [whole[i * units : (i + 1) * units] for whole in key for i in range(4)]
    gates = known[key]
    peepholes, projection = _omitted(ctx, *[(units,)] * 3), _omitted(ctx, (units, units), (units,))
    return [*gates[:8], *peepholes, *gates[8:], *projection]


@calls(ops.lstm_step)
def lstm_step(ctx: CallContext, x: Value, *rest: Value, cell_clip: float) -> Iterator[Call]:
    if any(weights.const is None for weights in rest[:3]):
        return
    inputs = [x, *_cell_weights(ctx, *rest[:3]), *rest[3:], _TANH, float(cell_clip), 0.0]
    hidden, cell = ctx.node.outputs
    scratch = Use(None, (cell.shape[0], 4 * cell.shape[1]))
    yield Call(Op.LSTM, inputs, [scratch, Use(hidden), Use(cell), Use(None, hidden.shape)])


@calls(ops.lstm)
def lstm(
    ctx: CallContext, x: Value, *rest: Value, cell_clip: float, backward: bool
) -> Iterator[Call]:
    if backward or x.shape[0] == 1 or any(weights.const is None for weights in rest[:3]):
        return
    inputs = [x, *_cell_weights(ctx, *rest[:3]), *rest[3:], _TANH, float(cell_clip), 0.0, True]
    sequence, cell = ctx.node.outputs
    outputs = [Use(sequence)]
    if ctx.is_used(cell):
        outputs += [Use(None, cell.shape), Use(cell)]
    yield Call(
        Op.UNIDIRECTIONAL_SEQUENCE_LSTM, [*inputs, *_omitted(ctx, *[cell.shape[1:]] * 4)], outputs
    )


@calls(ops.bidirectional_lstm)
def bidirectional_lstm(
    ctx: CallContext, x: Value, *rest: Value, cell_clip: float
) -> Iterator[Call]:
    forward, backward = rest[:5], rest[5:]
    inputs = [x, *_cell_weights(ctx, *forward[:3]), *_cell_weights(ctx, *backward[:3])]
    units = rest[-1].shape[1]
    inputs += [*forward[3:], *backward[3:], *_omitted(ctx, x.shape, *[(units, x.shape[2])] * 8)]
    inputs += [_TANH, float(cell_clip), 0.0, False, True, *_omitted(ctx, *[(units,)] * 8)]
    yield Call(Op.BIDIRECTIONAL_SEQUENCE_LSTM, inputs)


@calls(ops.rnn)
def rnn(ctx: CallContext, x: Value, *rest: Value, low: float, high: float) -> Iterator[Call]:
    if (low, high) not in ACTIVATIONS and (low, high) != (-inf, inf):
        return
    activation, state = FuseCode[ACTIVATIONS.get((low, high), "NONE")].value, rest[3].shape
    if x.shape[0] == 1:
        outputs = [Use(None, state), *ctx.result(state)]
        yield Call(Op.RNN, [Use(x, x.shape[1:]), *rest, activation], outputs)
    else:
        yield Call(Op.UNIDIRECTIONAL_SEQUENCE_RNN, [x, *rest, activation, 1])


@calls(ops.svdf)
def svdf(
    ctx: CallContext, x: Value, features: Value, times: Value, bias: Value, state: Value
) -> Iterator[Call]:
    rank, (y, next_state) = features.shape[0] // bias.size, ctx.node.outputs
    inputs: list[Argument] = [x, features, times, bias, state, rank, FuseCode.NONE.value]
    yield Call(Op.SVDF, inputs, [Use(next_state), Use(y)])
