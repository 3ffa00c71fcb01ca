"""The LSTM, RNN and SVDF families. Their state is in variable tensors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from tflite import ActivationFunctionType, LSTMKernelType

from nnconv.errors import ModelError
from nnconv.frontends.tflite.model import Operator
from nnconv.frontends.tflite.operands import as_reals
from nnconv.frontends.tflite.operators.common import CLIPS, real_bias
from nnconv.frontends.tflite.registry import imports, require
from nnconv.frontends.tflite.scope import Scope
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import recurrent
from nnconv.ir.formulas.recurrent import Activation, Clip, LstmCell
from nnconv.ir.types import F32
from nnconv.ir.value import Value

Operands = Sequence[Any]  # values, and None for those left out
KNOWN_ACTIVATION = "the activation is TANH or one of the RELUs"
IN_FLOAT = "a quantized recurrent layer computes in float"
# LiteRT's batch-major kernel does not do what it documents for that input.
SECOND_INPUT = "a second input for the backward direction is time-major"
_ACTIVATIONS: dict[int, Activation] = {**CLIPS, ActivationFunctionType.TANH: Builder.tanh}
_INT16_MAX = 2**15 - 1
_NORMALIZED_STEP = 2**-10  # of a gate's total after integer layer normalization

recurs = partial(
    imports,
    has_weights=True,
    limits=[KNOWN_ACTIVATION, IN_FLOAT],
    ignores=["asymmetric_quantize_inputs"],
)


def _activation(code: int) -> Activation:
    require(code in _ACTIVATIONS, KNOWN_ACTIVATION, f"activation {code}")
    return _ACTIVATIONS[code]


def _present(operands: Operands, count: int) -> list[Any]:
    """Some converters leave an operand out by making it empty."""
    found = [x if x is not None and x.size else None for x in operands]
    return found + [None] * (count - len(found))


def _swapped(x: Value, time_major: bool) -> Value:
    return x if time_major else x.transpose(1, 0, 2)


def _note_quantization(b: Builder, x: Value, weights: Value) -> None:
    if weights.quant and x.quant:
        b.notice("approximation", f"{IN_FLOAT}, so it can differ from LiteRT by a few steps")
    elif weights.quant:  # the lowering cannot tell, once the gates' weights are joined
        b.notice("hybrid", "quantized weights are used in float, on unquantized data")


def _lstm(
    b: Builder,
    x: Value,
    parameters: Operands,
    states: Operands,
    activation: int,
    cell_clip: float,
    proj_clip: float,
    norms: Operands = (),
    backward: bool = False,
    kind: LstmCell = recurrent.PLAIN_CELL,
) -> tuple[Value, ...]:
    """`parameters` are LiteRT's 17 weights and biases, and x is [steps, batch, depth]."""
    weights, recurrents, peepholes, biases = (
        list(parameters[part]) for part in (slice(4), slice(4, 8), slice(8, 11), slice(11, 15))
    )
    projection, projection_bias = parameters[15:]
    norms = list(norms) if any(norm is not None for norm in norms) else []
    _note_quantization(b, x, weights[1])
    for gate, bias in enumerate(biases):
        if norms and bias is not None and not bias.is_float:
            biases[gate] = bias.astype(F32) * (norms[gate].quant.scale * _NORMALIZED_STEP)
        elif bias is not None:
            biases[gate] = real_bias(b, bias, x, weights[gate])
    if weights[0] is None:
        # The input gate is one minus the forget gate, and 1 - sigmoid(z) is sigmoid(-z).
        for group in (weights, recurrents, biases, peepholes):
            group[0] = None if group[1] is None else -group[1]
        norms[:1] = norms[1:2]
    kind = replace(
        kind,
        candidate=_activation(activation),
        output=_activation(activation),
        peepholes=None if peepholes[1] is None else peepholes,
        norms=norms or None,
        projection=projection,
        projection_bias=projection_bias,
        projection_clip=0.0 if projection is None else proj_clip,
    )
    stacked = (b.concat(group, 0) for group in (weights, recurrents, biases))
    hidden, cell = (state.reshape(x.shape[1], -1) for state in states)
    arguments = (x, *stacked, hidden, cell)
    return recurrent.lstm(b, *arguments, kind=kind, cell_clip=cell_clip, backward=backward)


def _one_way_lstm(
    b: Builder,
    node: Operator,
    x: Value,
    operands: Operands,
    activation: int,
    cell_clip: float,
    proj_clip: float,
    diagonal: bool = False,
) -> tuple[Value, ...]:
    operands = _present(operands, 23)
    if diagonal:
        operands[4:8] = [None if r is None else _diagonal_matrix(b, r) for r in operands[4:8]]
    if operands[16] is not None:
        operands[16] = as_reals(b, node.inputs[17], operands[16])
    if (cell := node.inputs[19]) and cell.quant:  # an integer cell saturates
        cell_clip = min(cell_clip or cell.quant.bounds[1], cell.quant.bounds[1])
    states, norms = operands[17:19], operands[19:]
    kind = _saturating_cell(node, norms[1] is not None, operands[15] is not None)
    return _lstm(b, x, operands[:17], states, activation, cell_clip, proj_clip, norms, kind=kind)


def _saturating_cell(node: Operator, has_norms: bool, projects: bool) -> LstmCell:
    """An integer kernel's intermediates give the ranges of its four gates and its hidden state."""
    kind, grids = recurrent.PLAIN_CELL, [tensor.quant for tensor in node.intermediates]
    output = node.outputs[0].quant
    if output is None or len(grids) != 5:
        return kind
    *gates, hidden = grids
    if has_norms:
        gates[0] = gates[0] if node.inputs[1] else gates[1]  # it mirrors the forget gate
        kind = replace(kind, total_limits=[_INT16_MAX * g.scale if g else inf for g in gates])
    if projects and hidden:
        # LiteRT applies this zero point with the opposite sign, which shifts only the range.
        low, high = ((code + hidden.zero_point) * hidden.scale for code in (-128, 127))
        kind = replace(kind, unprojected=Clip(low, high), projected=Clip(*output.bounds))
    return kind


def _diagonal_matrix(b: Builder, diagonal: Value) -> Value:
    size = diagonal.size
    spaced = b.pad(diagonal.reshape(size, 1), [(0, 0), (0, size)])
    return spaced.reshape(-1)[: size * size].reshape(size, size)


@recurs("UNIDIRECTIONAL_SEQUENCE_LSTM")
def sequence_lstm(
    b: Builder,
    x: Value,
    *operands: Value | None,
    node: Operator,
    scope: Scope,
    fused_activation_function: int,
    cell_clip: float,
    proj_clip: float,
    time_major: bool,
    diagonal_recurrent_tensors: bool,
) -> Value:
    options = fused_activation_function, cell_clip, proj_clip, diagonal_recurrent_tensors
    outputs, *states = _one_way_lstm(b, node, _swapped(x, time_major), operands, *options)
    scope.keep(node, [18, 19], states)
    return _swapped(outputs, time_major)


@recurs("LSTM")
def lstm(
    b: Builder,
    x: Value,
    *operands: Any,
    node: Operator,
    scope: Scope,
    fused_activation_function: int,
    cell_clip: float,
    proj_clip: float,
    kernel_type: int,
) -> list[Value]:
    if kernel_type == LSTMKernelType.BASIC:
        results = _basic_lstm(b, x, *operands)
        scope.keep(node, [1, 4], results[:2])
        return results
    require(kernel_type == LSTMKernelType.FULL, "the kernel is FULL or BASIC", f"{kernel_type}")
    steps = x if x.rank == 3 else x[None]
    options = fused_activation_function, cell_clip, proj_clip
    outputs, *states = _one_way_lstm(b, node, steps, operands, *options)
    scope.keep(node, [18, 19], states)
    return [outputs.reshape(*x.shape[:-1], -1)]


def _basic_lstm(
    b: Builder, x: Value, hidden: Value, weights: Value, bias: Value, cell: Value
) -> list[Value]:
    """One product gives the gates input, cell, forget, output. Two outputs are its scratch."""
    _note_quantization(b, x, weights)
    joined = b.concat([x, hidden], -1)
    totals = b.dense(joined, weights, real_bias(b, bias, x, weights))
    admitted, fresh, kept, shown = b.split(totals, [cell.shape[-1]] * 4, -1)
    cell = b.sigmoid(admitted) * b.tanh(fresh) + b.sigmoid(kept) * cell
    hidden = b.sigmoid(shown) * b.tanh(cell)
    return [hidden, cell, joined, totals]


def _with_auxiliary(
    b: Builder, x: Value, auxiliary: Value | None, has_weights: bool
) -> tuple[Value, Value]:
    """Each direction's input. One with no weights of its own feeds the backward direction."""
    if auxiliary is None:
        return x, x
    joined = b.concat([x, auxiliary], -1)
    return (joined, joined) if has_weights else (x, auxiliary)


def _widened(b: Builder, weights: Value | None, auxiliary: Value | None) -> Value | None:
    return weights if weights is None or auxiliary is None else b.concat([weights, auxiliary], 1)


def _both_ways(b: Builder, outputs: Sequence[Value], time_major: bool, merge: bool) -> list[Value]:
    outputs = [_swapped(output, time_major) for output in outputs]
    return [b.concat(outputs, -1)] if merge else outputs


@recurs("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(
    b: Builder,
    x: Value,
    *operands: Value | None,
    node: Operator,
    scope: Scope,
    fused_activation_function: int,
    cell_clip: float,
    proj_clip: float,
    merge_outputs: bool,
    time_major: bool,
) -> list[Value]:
    """After x come each way's 17 parameters, then their states, then the auxiliary operands."""
    given, outputs = _present([x, *operands], 48), []
    options = fused_activation_function, cell_clip, proj_clip
    for way, source in enumerate(_with_auxiliary(b, x, given[39], given[41] is not None)):
        parameters, extras = given[1 + 17 * way :][:17], given[40 + 4 * way :][:4]
        parameters[:4] = [_widened(b, *pair) for pair in zip(parameters, extras, strict=False)]
        places = [35 + 2 * way, 36 + 2 * way]
        steps, states = _swapped(source, time_major), [given[at] for at in places]
        output, *states = _lstm(b, steps, parameters, states, *options, backward=bool(way))
        scope.keep(node, places, states)
        outputs.append(output)
    return _both_ways(b, outputs, time_major, merge_outputs)


@recurs("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(
    b: Builder,
    x: Value,
    *operands: Value,
    node: Operator,
    scope: Scope,
    fused_activation_function: int,
    time_major: bool = True,
) -> Value:
    _note_quantization(b, x, operands[0])
    steps = x[None] if x.rank == 2 else _swapped(x, time_major)
    activation = _activation(fused_activation_function)
    outputs, hidden = recurrent.rnn(b, steps, *operands, activation=activation)
    scope.keep(node, [4], [hidden])
    return hidden if x.rank == 2 else _swapped(outputs, time_major)


@recurs("BIDIRECTIONAL_SEQUENCE_RNN", limits=[KNOWN_ACTIVATION, SECOND_INPUT])
def bidirectional_rnn(
    b: Builder,
    x: Value,
    *operands: Value | None,
    node: Operator,
    scope: Scope,
    time_major: bool,
    fused_activation_function: int,
    merge_outputs: bool,
) -> list[Value]:
    given, outputs = _present([x, *operands], 12), []
    _note_quantization(b, x, given[1])
    auxiliary, has_weights = given[9], given[10] is not None
    require(auxiliary is None or has_weights or time_major, SECOND_INPUT, "batch-major inputs")
    activation = _activation(fused_activation_function)
    for way, source in enumerate(_with_auxiliary(b, x, auxiliary, has_weights)):
        parameters = given[1 + 4 * way :][:4]
        parameters[0] = _widened(b, parameters[0], given[10 + way])
        output, hidden = recurrent.rnn(
            b, _swapped(source, time_major), *parameters, activation=activation, backward=bool(way)
        )
        scope.keep(node, [4 + 4 * way], [hidden])
        outputs.append(output)
    return _both_ways(b, outputs, time_major, merge_outputs)


@recurs("SVDF")
def svdf(
    b: Builder,
    x: Value,
    features: Value,
    times: Value,
    bias: Value | None,
    state: Value,
    *,
    node: Operator,
    scope: Scope,
    rank: int,
    fused_activation_function: int,
) -> Value:
    (batch, depth), (filters, memory) = x.shape, times.shape
    found = features.shape, state.shape, filters % rank
    if rank < 1 or found != ((filters, depth), (batch, filters * memory), 0):
        raise ModelError(f"its weights, state or rank do not suit shape {list(x.shape)}")
    _note_quantization(b, x, features)
    bias = b.full([filters // rank], 0) if bias is None else as_reals(b, node.inputs[3], bias)
    y, state = b.svdf(x, features, times, bias.reshape(filters // rank), state)
    scope.keep(node, [4], [state])
    # LiteRT's integer kernel leaves the activation to the output's range.
    return y if node.outputs[0].quant else _activation(fused_activation_function)(b, y)
