"""Channels and tokens of very different sizes, which one scale for each tensor would lose."""

import numpy as np
import pytest

import nnconv
from nnconv.program.tuning import recorded_gains
from tests.harness import operations
from tests.quantize.models import (
    WEIGHTS,
    error_of,
    layers_in,
    model_of,
    normal,
    quantized,
    samples,
)

SIZES = np.float32(2.0 ** np.arange(-4, 4))
UNEVEN = {
    "w1": WEIGHTS["w1"] * SIZES.reshape(8, 1, 1, 1),
    "b1": WEIGHTS["b1"] * SIZES,
    "other": normal(8, 3, 3, 3, scale=0.2, seed=1) * SIZES.reshape(8, 1, 1, 1),
    "w2": WEIGHTS["w2"] / SIZES.reshape(1, 8, 1, 1),
    "twice": np.tile(WEIGHTS["w2"] / SIZES.reshape(1, 8, 1, 1), (1, 2, 1, 1)),
    "half": (WEIGHTS["w2"] / SIZES.reshape(1, 8, 1, 1))[:, ::2],
    "shuffled": (WEIGHTS["w2"] / SIZES.reshape(1, 8, 1, 1))[:, [0, 4, 1, 5, 2, 6, 3, 7]],
    "excite": normal(8, 8, 1, 1) / SIZES.reshape(1, 8, 1, 1),
    "fc": normal(10, 72, scale=0.1) / SIZES.repeat(9),
    "slopes": np.abs(normal(8, 1, 1, scale=0.3)),
    "zero": np.float32(0),
    "six": np.float32(6),
    "rows": np.array([4, 0, 1, 1]),
    "split": np.array([1, 2, 4, 6, 6]),
    "whole": np.array([1, 8, 6, 6]),
    **{name: np.array([n]) for name, n in {"start": 0, "end": 8, "axis": 1, "step": 2}.items()},
}
# What lies between two layers, and the operations that its gains cost at API level 30.
BETWEEN = {
    "relu": ("r = Relu(c) y = Conv(r, w2)", 0),
    "relu6": ("r = Clip(c, zero, six) y = Conv(r, w2)", 0),
    "prelu": ("r = PRelu(c, slopes) y = Conv(r, w2)", 0),
    "sum": ("d = Conv(x, other) s = Add(c, d) y = Conv(s, w2)", 0),
    "join": ("d = Conv(x, other) j = Concat<axis=1>(c, d) y = Conv(j, twice)", 0),
    "slice": ("s = Slice(c, start, end, axis, step) y = Conv(s, half)", 0),
    "rows": ("g = Gather<axis=2>(c, rows) y = Conv(g, w2)", 0),
    "shuffle": (
        "a = Reshape(c, split) t = Transpose<perm=[0,2,1,3,4]>(a) r = Reshape(t, whole) "
        "y = Conv(r, shuffled)",
        0,
    ),
    "flatten": (
        "p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(c) f = Flatten(p) "
        "y = Gemm<transB=1>(f, fc)",
        0,
    ),
    "excite": (
        "m = GlobalAveragePool(c) e = Conv(m, excite) g = Sigmoid(e) s = Mul(g, c) y = Conv(s, w2)",
        0,
    ),
    "swish": ("g = Sigmoid(c) s = Mul(c, g) y = Conv(s, w2)", 1),
    "hard swish": ("s = HardSwish(c) y = Conv(s, w2)", 1),
}


@pytest.mark.parametrize("level", [27, 29, 30])
@pytest.mark.parametrize("block", BETWEEN)
def test_gains_pass_from_layer_to_layer(block, level):
    text, cost = BETWEEN[block]
    model = model_of("c = Conv(x, w1, b1) " + text, **UNEVEN)
    if level == 27 and block in ("slice", "shuffle", "prelu", "rows"):
        level = 28 if block == "slice" else 29  # the first to have such an operation
    even, plain = (quantized(model, level=level, equalize=on) for on in (True, False))
    assert error_of(even, model) < min(0.04, error_of(plain, model) / 2)
    assert not layers_in(even)
    assert len(even.model.operations) <= len(plain.model.operations) + cost


def test_a_swish_whose_channels_are_even_gets_no_further_operation():
    model = model_of("c = Conv(x, w1, b1) g = Sigmoid(c) s = Mul(c, g) y = Conv(s, w2)")
    assert operations(quantized(model)) == "CONV_2D LOGISTIC MUL CONV_2D"


@pytest.mark.parametrize("block", ["relu6", "swish", "hard swish", "excite"])
def test_a_budget_that_only_float_meets_is_met_in_spite_of_gains(block):
    model = model_of("c = Conv(x, w1, b1) " + BETWEEN[block][0], **UNEVEN)
    assert error_of(quantized(model, error_budget=1e-4), model, samples(seed=1)) < 1e-4


def test_weights_that_layers_share_stay_shared():
    text = "c = Conv(x, w1, b1) d = Conv(c, w2) y = Conv(d, w2)"
    model = model_of(text, **UNEVEN)
    assert quantized(model).summary()["weight_bytes"] < 2 * WEIGHTS["w2"].size + 300


def feed_forward(data, gamma):
    text = """n = LayerNormalization(x, gamma, beta) u = MatMul(n, up) v = MatMul(n, gate)
        e = Gelu(v) g = Mul(e, u) d = MatMul(g, down) y = Add(d, x)"""
    weights = {
        "gamma": gamma,
        "gate": normal(32, 64, scale=0.2, seed=1) / gamma[:, None],
        "beta": normal(32, scale=0.1),
        "up": normal(32, 64, scale=0.2) / gamma[:, None],
        "down": normal(64, 32, scale=0.2),
    }
    return model_of(text, data, **weights)


def test_an_outlying_channel_moves_into_the_weights_through_the_normalization():
    data, gamma = samples(16, (1, 12, 32)), np.float32([300] + [1] * 31)
    model = feed_forward(data, gamma)
    even, plain = (quantized(model, data, equalize=on) for on in (True, False))
    assert error_of(even, model, data) < 0.04 < 0.2 < error_of(plain, model, data)
    assert layers_in(even).isdisjoint("uvd")
    before_the_layer = [operations(p).partition("QUANTIZE")[0] for p in (even, plain)]
    assert before_the_layer[0] == before_the_layer[1]


def test_an_outlying_token_gets_a_scale_of_its_own():
    data = samples(16, (1, 12, 32))
    for sample in data:
        sample["x"][0, 0] *= 300
    text = "e = Elu(x) d = MatMul(e, w) b = Add(d, bias) y = LayerNormalization(b, ones)"
    model = model_of(text, data, w=normal(32, 32), bias=normal(32), ones=np.ones(32, np.float32))
    even, plain = (quantized(model, data, equalize=on) for on in (True, False))
    assert error_of(even, model, data) < 0.02 < 0.2 < error_of(plain, model, data)
    assert "d" not in layers_in(even)
    assert error_of(even, model, [{"x": np.zeros((1, 12, 32), np.float32)}]) < 1e-4


def test_values_that_count_most_are_not_clipped_for_being_rare():
    data = samples(16, (1, 64, 32))
    for sample in data:
        sample["x"][0, 0, 0] = 9
    first = {"start": np.array([0]), "end": np.array([1]), "axis": np.array([1])}
    text = "d = MatMul(x, w) e = Elu(d) y = Slice(e, start, end, axis)"
    model = model_of(text, data, w=normal(32, 4), **first)
    port = quantized(model, data, quantized_inputs=True).inputs[0]
    assert port.scale * (255 - port.zero_point) > 8.9


def test_a_bias_takes_back_what_a_constant_channel_loses_in_rounding():
    w1, b1 = WEIGHTS["w1"].copy(), WEIGHTS["b1"].copy()
    w1[0], b1[0] = 0, 0.004  # under half a step
    w2 = WEIGHTS["w2"].copy()
    w2[:, 0] = 0.3
    text = "c = Conv(x, w1, b1) r = Relu(c) d = Conv(r, w2) y = GlobalAveragePool(d)"
    model = model_of(text, w1=w1, b1=b1, w2=w2)
    exact = model_of(text, w1=w1, b1=b1 * (np.arange(8) > 0).astype(np.float32), w2=w2)
    lost = error_of(nnconv.convert(exact), model)
    assert error_of(quantized(model, equalize=False), model) < lost / 2


def test_the_gains_of_the_first_release_are_still_read():
    assert recorded_gains({"channel_gains": {"c": [0.5, 1]}}, "c").tolist() == [0.5, 1]
