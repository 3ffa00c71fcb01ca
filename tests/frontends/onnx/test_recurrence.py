"""Recurrent layers and control flow."""

import numpy as np
import pytest

from tests.frontends.onnx.cases import case, fixed, model_and_inputs, weights
from tests.harness import Refused, check, f32

STEPS, BATCH, DEPTH, UNITS = 4, 2, 3, 5
X = f32(2, 3)
BRANCHES = "then_branch = a () => (t) { t = Neg(x) }, else_branch = e () => (f) { f = Mul(x, k) }"
DOUBLING = """body = b (int64 i, bool on, float[2, 3] v) => (bool more, float[2, 3] next) {
    next = Add(v, v) top = ReduceMax <keepdims=0> (next) more = Less(top, k) }"""
COUNTING = """body = b (int64 i, bool on, float[3] v) => (bool more, float[3] next, float[3] seen) {
    row = Gather(x, i) next = Add(v, row) more = Identity(on) seen = Neg(next) }"""
SUMMING = """body = b (float[2] total, float[2] item) => (float[2] next, float[2] seen) {
    next = Add(total, item) seen = Mul(next, k) }"""


def layer(operator, attributes, direction="forward", lengths=None, peepholes=False):
    gates, count = {"LSTM": 4, "GRU": 3, "RNN": 1}[operator], 1 + (direction == "bidirectional")
    tensors = {
        "x": f32(STEPS, BATCH, DEPTH),
        "w": weights(count, gates * UNITS, DEPTH, low=-0.5, high=0.5),
        "r": weights(count, gates * UNITS, UNITS, low=-0.5, high=0.5),
        "bias": weights(count, 2 * gates * UNITS),
        "n": fixed([STEPS] * BATCH, np.int32) if lengths is None else np.array(lengths, np.int32),
        "h": f32(count, BATCH, UNITS),
    }
    if operator == "LSTM":
        tensors["c"] = f32(count, BATCH, UNITS, low=-1)
    if peepholes:
        tensors["p"] = weights(count, 3 * UNITS)
    outputs = ["y", "last", "cell"][: 2 + (operator == "LSTM")]
    settings = ", ".join([f'hidden_size={UNITS}, direction="{direction}"', *attributes])
    text = f"{', '.join(outputs)} = {operator} <{settings}> ({', '.join(tensors)})"
    return case(text, outputs=" ".join(outputs), **tensors)


CASES = [
    *[
        layer(operator, [], direction, lengths)
        for operator in ("LSTM", "GRU", "RNN")
        for direction, lengths in [
            ("reverse", None),
            ("bidirectional", None),
            ("bidirectional", [2, 4]),
        ]
    ],
    layer("LSTM", ["clip=0.7"], peepholes=True),
    layer("LSTM", ["input_forget=1"]),
    layer(
        "LSTM",
        [
            'activations=["HardSigmoid", "Softsign", "LeakyRelu"]',
            "activation_alpha=[0.3, 0.1]",
            "activation_beta=[0.4]",
        ],
    ),
    layer("GRU", ["linear_before_reset=1", "clip=0.9"]),
    layer("RNN", ['activations=["Relu"]']),
    case(f"y = If <{BRANCHES}> (c)", x=X, k=3.0, c=False),
    case(f"y = If <{BRANCHES}> (c)", x=weights(2, 3), k=3.0, c=np.array(False), level=30),
    *[case(f"y = If <{BRANCHES}> (c)", x=X, k=3.0, c=np.array(c), level=30) for c in (True, False)],
    case(f"y, s = Loop <{COUNTING}> (n, go, z)", x=X, n=0, go=True, z=f32(3)),
    case(
        f"y, s = Loop <{COUNTING}> (n, go, z)", x=f32(5000, 3), n=5000, go=True, z=f32(3), level=30
    ),
    case(f"y, s = Loop <{COUNTING}> (n, go, z)", x=X, n=2, go=True, z=f32(3), outputs="y s"),
    case(f'y, s = Loop <{COUNTING}> (n, "", z)', x=X, n=np.array(2), z=f32(3), level=30),
    case(
        f"y, s = Loop <{COUNTING}> (n, go, z)",
        x=X,
        n=np.array(2),
        go=True,
        z=f32(3),
        outputs="s",
        refused="number of steps",
    ),
    case(
        f"y, s = Loop <{COUNTING}> (n, go, z)",
        x=f32(5000, 3),
        n=5000,
        go=True,
        z=f32(3),
        outputs="s",
        refused="4,096",
    ),
    *[
        case(f"y = Loop <{DOUBLING}> (n, go, x)", x=X, k=100.0, n=n, go=True, level=30)
        for n in (3, 50, 2**63 - 1)
    ],
    case(f"y = Loop <{DOUBLING}> (n, go, x)", x=X, k=100.0, n=2**63 - 1, go=True, refused="30"),
    case(
        f"y, s = Scan <num_scan_inputs=1, scan_input_axes=[-1], scan_input_directions=[1], "
        f"scan_output_axes=[1], {SUMMING}> (z, x)",
        x=X,
        z=f32(2),
        k=2.0,
        outputs="y s",
    ),
    case(
        f'y, s = Scan <num_scan_inputs=1, {SUMMING}> ("", z, x)',
        x=f32(2, 3, 2),
        z=f32(2, 2),
        k=2.0,
        outputs="y s",
        opset=8,
    ),
    case(
        """e = SequenceEmpty()
        s = Loop <body = b (int64 i, bool on, seq(float[3]) rows) => (bool on, seq(float[3]) more) {
            row = Gather(x, i) more = SequenceInsert(rows, row) }> (n, go, e)
        m = SequenceMap <body = b (float[3] row) => (float[3] out) { out = Sin(row) }> (s)
        y = ConcatFromSequence <axis=0> (m)""",
        x=X,
        n=2,
        go=True,
    ),
]


@pytest.mark.parametrize("run", CASES)
def test_agrees_with_onnxruntime(run):
    run()


def test_a_dead_branch_is_not_imported():
    text = """y = If <then_branch = a () => (t) { t = Neg(x) },
                      else_branch = e () => (f) { f = RandomUniformLike(x) }> (c)"""
    model, inputs = model_and_inputs(text, x=X, c=True)
    check(model, inputs, expect="NEG")
    model, inputs = model_and_inputs(text, x=X, c=np.array(True))
    check(model, inputs, level=30, expect=Refused("RandomUniformLike 'f'"))
