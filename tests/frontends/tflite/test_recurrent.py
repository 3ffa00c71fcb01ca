import numpy as np
import pytest

from tests.frontends.tflite.cases import LEVELS
from tests.frontends.tflite.streams import check_stream
from tests.harness import check, f32, operations
from tests.tflite_models import (
    RELU,
    RELU6,
    TANH,
    Model,
    quantized,
    result,
    symmetric,
    variable,
)

pytestmark = pytest.mark.parametrize("level", LEVELS)
STEPS, BATCH, DEPTH, UNITS, PROJECTED = 3, 2, 5, 4, 3


def random_arrays(seed=0):
    rng = np.random.default_rng(seed)
    return lambda *shape: rng.uniform(-1, 1, shape).astype(np.float32)


def lstm_operands(features, seed=0, depth=DEPTH):
    """The 17 parameters, the two states, and the four weights of layer normalization."""
    new, outputs = random_arrays(seed), PROJECTED if "projection" in features else UNITS

    def by_gate(*shape, count=4):
        return [None if not i and "coupled" in features else new(*shape) for i in range(count)]

    parameters = [
        *by_gate(UNITS, depth),
        *(by_gate(UNITS) if "diagonal" in features else by_gate(UNITS, outputs)),
        *(by_gate(UNITS, count=3) if "peepholes" in features else [None] * 3),
        *by_gate(UNITS),
        *([new(outputs, UNITS), new(outputs)] if "projection" in features else [None] * 2),
    ]
    states = [variable((BATCH, outputs)), variable((BATCH, UNITS))]
    return parameters, states, by_gate(UNITS) if "norms" in features else [None] * 4


def sequence(time_major, depth=DEPTH):
    return f32(STEPS, BATCH, depth) if time_major else f32(BATCH, STEPS, depth)


@pytest.mark.parametrize(
    ("features", "options"),
    [
        ("", {"time_major": True}),
        ("", {"cell_clip": 0.4}),
        ("", {"fused_activation_function": RELU}),
        ("coupled", {}),
        ("peepholes", {}),
        ("projection", {"proj_clip": 0.5}),
        ("norms", {}),
        ("coupled peepholes projection norms", {"cell_clip": 0.8}),
        ("diagonal", {"diagonal_recurrent_tensors": True}),
    ],
)
def test_sequence_lstm(features, options, level):
    model = Model()
    x = model.input(sequence(options.get("time_major")))
    operands = [operand for group in lstm_operands(features) for operand in group]
    options = {"fused_activation_function": TANH, **options}
    model.output(model.op("UNIDIRECTIONAL_SEQUENCE_LSTM", x, *operands, **options))
    program = check_stream(model, level, tolerance=1e-4)
    if features in ("", "coupled") and options["fused_activation_function"] == TANH:
        assert "LSTM" in operations(program)


def test_one_step_lstm(level):
    model = Model()
    parameters, states, _ = lstm_operands("peepholes")
    x = model.input(f32(BATCH, DEPTH))
    model.output(model.op("LSTM", x, *parameters, *states, fused_activation_function=TANH))
    check_stream(model, level)


def test_hybrid_lstm(level):
    model = Model()
    parameters, states, _ = lstm_operands("")
    parameters[:8] = map(symmetric, parameters[:8])
    x, kind = model.input(sequence(False)), "UNIDIRECTIONAL_SEQUENCE_LSTM"
    model.output(model.op(kind, x, *parameters, *states, fused_activation_function=TANH))
    program = check_stream(model, level, tolerance=0.02)
    assert "hybrid" in [notice.kind for notice in program.notices]


def test_hybrid_rnn(level):
    model = Model()
    weights, recurrent, *rest = rnn_operands()
    operands = model.input(f32(BATCH, DEPTH)), symmetric(weights), symmetric(recurrent), *rest
    model.output(model.op("RNN", *operands, fused_activation_function=TANH))
    program = check_stream(model, level, tolerance=0.02)
    assert "hybrid" in [notice.kind for notice in program.notices]


@pytest.mark.parametrize(
    "features",
    [
        "",
        "coupled",
        "projection",
        "norms",
        "narrow projection",
        "offset projection",
        "narrow norms",
        "narrow coupled norms",
    ],
)
def test_integer_lstm(features, level):
    model = Model()
    parameters, _, norms = lstm_operands(features)
    x, hidden = quantized(sequence(False), np.int8), (1 / 127, 0)
    shown = (1 / 50, 3) if "projection" in features else hidden
    gate_step = 2**-15 if "narrow" in features else 2**-12  # so that inner values saturate
    if features == "narrow projection":
        hidden, shown = (1 / 1500, -40), (1 / 200, 3)
    elif features == "offset projection":
        hidden = (1 / 127, 25)
    for at in [*range(8), 15]:
        parameters[at] = None if parameters[at] is None else symmetric(parameters[at])
    norms = [None if norm is None else quantized(norm, np.int16) for norm in norms]
    for gate in range(4):
        if parameters[gate]:
            step = norms[gate].scale / 1024 if norms[gate] else parameters[gate].scale * x.scale
            parameters[11 + gate] = quantized(parameters[11 + gate], np.int32, step)
    if parameters[15]:
        parameters[16] = quantized(parameters[16], np.int32, parameters[15].scale * hidden[0])
    states = [
        variable((BATCH, PROJECTED if parameters[15] else UNITS), np.int8, *shown),
        variable((BATCH, UNITS), np.int16, 2**-11),
    ]
    y = model.op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        model.input(x),
        *parameters,
        *states,
        *norms,
        out=result(np.int8, *shown),
        intermediates=[result(np.int16, gate_step)] * 4 + [result(np.int8, *hidden)],
        fused_activation_function=TANH,
    )
    model.output(y)
    check_stream(model, level, steps=2)


def test_basic_lstm(level):
    model, new = Model(), random_arrays()
    x, hidden, cell = (model.input(new(BATCH, size)) for size in (DEPTH, UNITS, UNITS))
    operands = x, hidden, new(4 * UNITS, DEPTH + UNITS), new(4 * UNITS), cell
    options = {"kernel_type": 1, "fused_activation_function": TANH}
    model.output(*model.op("LSTM", *operands, out=[result()] * 4, **options)[:2])
    check(model.pack(), model.feed, level)


# No case is batch-major and merged: there LiteRT's LSTM gives other numbers on every run.
BOTH_WAYS = pytest.mark.parametrize(
    ("auxiliary", "time_major", "merge"),
    [(None, True, False), (None, False, False), ("weighted", True, True), ("plain", True, False)],
)


@BOTH_WAYS
def test_bidirectional_lstm(auxiliary, time_major, merge, level):
    model, new = Model(), random_arrays(2)
    (forward, first, _), (backward, second, _) = lstm_operands(""), lstm_operands("", seed=1)
    x = model.input(sequence(time_major))
    extra = model.input(new(*sequence(time_major).shape)) if auxiliary else None
    weights = [new(UNITS, DEPTH) if auxiliary == "weighted" else None for _ in range(8)]
    outputs = model.op(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        *[x, *forward, *backward, *first, *second, extra, *weights],
        out=[result()] * (2 - merge),
        fused_activation_function=TANH,
        time_major=time_major,
        merge_outputs=merge,
    )
    model.output(*outputs)
    check_stream(model, level)


def rnn_operands(seed=0):
    new = random_arrays(seed)
    return new(UNITS, DEPTH), new(UNITS, UNITS), new(UNITS), variable((BATCH, UNITS))


@pytest.mark.parametrize("activation", [0, RELU6, TANH])
@pytest.mark.parametrize(
    ("kind", "x", "options"),
    [
        ("RNN", f32(BATCH, DEPTH), {}),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", sequence(True), {"time_major": True}),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", sequence(False), {}),
    ],
)
def test_rnn(kind, x, options, activation, level):
    model = Model()
    operands = model.input(x), *rnn_operands()
    model.output(model.op(kind, *operands, fused_activation_function=activation, **options))
    check_stream(model, level)


@BOTH_WAYS
def test_bidirectional_rnn(auxiliary, time_major, merge, level):
    model, new = Model(), random_arrays(2)
    x = model.input(sequence(time_major))
    extra = model.input(new(*sequence(time_major).shape)) if auxiliary else None
    weights = [new(UNITS, DEPTH) if auxiliary == "weighted" else None for _ in range(2)]
    outputs = model.op(
        "BIDIRECTIONAL_SEQUENCE_RNN",
        *[x, *rnn_operands(), *rnn_operands(1), extra, *weights],
        out=[result()] * (2 - merge),
        fused_activation_function=RELU,
        time_major=time_major,
        merge_outputs=merge,
    )
    model.output(*outputs)
    check_stream(model, level)


@pytest.mark.parametrize(("rank", "has_bias"), [(1, True), (2, False)])
def test_svdf(rank, has_bias, level):
    model, new, filters = Model(), random_arrays(), UNITS * rank
    operands = new(filters, DEPTH), new(filters, 3), new(UNITS) if has_bias else None
    x, state = model.input(f32(BATCH, DEPTH)), variable((BATCH, filters * 3))
    model.output(model.op("SVDF", x, *operands, state, rank=rank, fused_activation_function=RELU))
    check_stream(model, level)


def test_integer_svdf(level):
    model, new = Model(), random_arrays()
    times, state = (
        quantized(new(UNITS, 3), np.int16, 2**-10),
        variable((BATCH, 12), np.int16, 2**-10),
    )
    bias = quantized(new(UNITS), np.int32, times.scale * state.scale)
    x = model.input(quantized(f32(BATCH, DEPTH), np.int8))
    operands = x, symmetric(new(UNITS, DEPTH)), times, bias, state
    out = result(np.int8, 0.04, -10)
    model.output(model.op("SVDF", *operands, out=out, rank=1, fused_activation_function=RELU))
    check_stream(model, level, steps=1)
