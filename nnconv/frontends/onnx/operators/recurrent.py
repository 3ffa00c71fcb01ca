"""LSTM, GRU and RNN."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from nnconv.errors import ModelError
from nnconv.frontends.onnx.operators.activations import named_activation
from nnconv.frontends.onnx.registry import Flag, Floats, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import recurrent
from nnconv.ir.formulas.recurrent import Activation, States
from nnconv.ir.value import Value

Direction = Literal["forward", "reverse", "bidirectional"]
_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def _activations(names: Sequence[str], alphas: Floats, betas: Floats) -> list[Activation]:
    """Each function takes the next alpha and beta, if it has a use for them."""
    supplies = {"alpha": iter(alphas), "beta": iter(betas)}
    functions: list[Activation] = []
    for name in names:
        function, parameters = named_activation(name)
        taken = {key: next(supplies[key], None) for key in parameters if key in supplies}
        given = {key: value for key, value in taken.items() if value is not None}
        if name.lower() == "relu":
            functions.append(recurrent.Clip(0))
        else:
            functions.append(partial(function, **given) if given else function)
    return functions


def _in_each_direction(
    b: Builder,
    layer: Callable[..., States],
    x: Value,
    recurrence: Value,
    initial: Sequence[Value | None],
    direction: Direction,
    layout: Flag,
    hidden_size: int | None,
) -> States:
    """`layer` takes the direction's number, whether it runs backward, `x` and the states."""
    directions, _, units = recurrence.shape
    if directions != len(_BACKWARD[direction]) or hidden_size not in (None, units):
        raise ModelError(f"weights {list(recurrence.shape)} do not suit the attributes")
    x = x.moveaxis(layout, 0)
    zeros = b.full((x.shape[1], units), 0)
    runs = [
        layer(i, backward, x, *[zeros if s is None else s.along(layout, i) for s in initial])
        for i, backward in enumerate(_BACKWARD[direction])
    ]
    outputs, *states = zip(*runs, strict=True)
    y = b.stack(outputs, 1)
    return y.moveaxis(2, 0) if layout else y, *[b.stack(state, layout) for state in states]


def _biases(b: Builder, bias: Value | None, weights: Value, i: int) -> list[Value]:
    """Those of the input's product, and of the state's."""
    rows = weights.shape[1]
    return b.split(b.full([2 * rows], 0) if bias is None else bias[i], [rows, rows], 0)


@imports("LSTM")
def lstm(
    b: Builder,
    x: Value,
    weights: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    peepholes: Value | None = None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: Sequence[str] = ("Sigmoid", "Tanh", "Tanh") * 2,
    clip: float = 0.0,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    input_forget: Flag = 0,
    layout: Flag = 0,
) -> States:
    functions = _activations(activations, activation_alpha, activation_beta)
    units = recurrence.shape[-1]

    def reordered(gates: Value) -> Value:
        admit, output, forget, cell = b.split(gates, [units] * 4, 0)
        return b.concat([admit, forget, cell, output], 0)

    def layer(i: int, backward: bool, x: Value, hidden: Value, cell: Value) -> States:
        peeps = None
        if peepholes is not None and peepholes.scalar() != 0:
            admit, output, forget = b.split(peepholes[i], [units] * 3, 0)
            peeps = (admit, forget, output)
        gate, candidate, squash = functions[3 * i : 3 * i + 3]
        kind = recurrent.LstmCell(
            gate, candidate, squash, peeps, coupled=bool(input_forget), gate_clip=clip
        )
        parameters = weights[i], recurrence[i], b.add(*_biases(b, bias, weights, i))
        w, r, total_bias = map(reordered, parameters)
        return recurrent.lstm(
            b, x, w, r, total_bias, hidden, cell, kind=kind, backward=backward, lengths=lengths
        )

    initial = [initial_h, initial_c]
    return _in_each_direction(b, layer, x, recurrence, initial, direction, layout, hidden_size)


@imports("GRU")
def gru(
    b: Builder,
    x: Value,
    weights: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: Sequence[str] = ("Sigmoid", "Tanh") * 2,
    clip: float = 0.0,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: Flag = 0,
    linear_before_reset: int = 0,
) -> States:
    functions = _activations(activations, activation_alpha, activation_beta)

    def layer(i: int, backward: bool, x: Value, hidden: Value) -> States:
        input_bias, state_bias = _biases(b, bias, weights, i)
        return recurrent.gru(
            b,
            x,
            weights[i],
            recurrence[i],
            input_bias,
            state_bias,
            hidden,
            gate=functions[2 * i],
            candidate=functions[2 * i + 1],
            reset_after=bool(linear_before_reset),
            gate_clip=clip,
            backward=backward,
            lengths=lengths,
        )

    return _in_each_direction(b, layer, x, recurrence, [initial_h], direction, layout, hidden_size)


@imports("RNN")
def rnn(
    b: Builder,
    x: Value,
    weights: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: Sequence[str] = ("Tanh", "Tanh"),
    clip: float = 0.0,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: Flag = 0,
) -> States:
    functions = _activations(activations, activation_alpha, activation_beta)

    def layer(i: int, backward: bool, x: Value, hidden: Value) -> States:
        return recurrent.rnn(
            b,
            x,
            weights[i],
            recurrence[i],
            b.add(*_biases(b, bias, weights, i)),
            hidden,
            activation=functions[i],
            gate_clip=clip,
            backward=backward,
            lengths=lengths,
        )

    return _in_each_direction(b, layer, x, recurrence, [initial_h], direction, layout, hidden_size)
