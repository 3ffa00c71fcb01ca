import pickle

import numpy as np
import pytest

import nnconv
from tests.quantize.models import (
    CLASSIFIER,
    STEM,
    error_of,
    float_reasons,
    layers_in,
    model_of,
    normal,
    quantized,
    samples,
)


@pytest.mark.parametrize(
    ("patterns", "kept"), [(["d"], {"d"}), ("y", {"y"}), (["[ds]"], {"d", "s"}), (["r"], {"c"})]
)
def test_keep_float_keeps_just_what_it_names(patterns, kept):
    model = model_of(CLASSIFIER)
    program = quantized(model, keep_float=patterns)
    assert layers_in(program) == kept
    assert float_reasons(program) == dict.fromkeys(kept, "keep_float names it")
    assert error_of(program, model) < 0.03


def test_keeping_everything_gives_the_float_result():
    model = model_of(CLASSIFIER)
    assert error_of(quantized(model, keep_float=["*"]), model) < 1e-5


def test_without_quantize_what_follows_a_kept_layer_is_float_too():
    model = model_of(CLASSIFIER)
    program = quantized(model, level=28, keep_float=["d"])
    assert "c" not in layers_in(program)
    assert "QUANTIZE needs API level 29" in float_reasons(program)["y"]
    assert error_of(program, model) < 0.03


def test_a_pattern_that_matches_nothing_gets_near_names():
    model = model_of("first_conv = Conv(x, w1) y = Conv(first_conv, w2)")
    with pytest.raises(
        nnconv.InputError, match=r"'frist\*' matches no .* nearest are 'first_conv'"
    ):
        quantized(model, keep_float=["frist*"])


def test_float_can_be_forbidden():
    assert not layers_in(quantized(model_of(CLASSIFIER), allow_float=False))
    with pytest.raises(nnconv.UnsupportedError) as caught:
        quantized(model_of(STEM + "root = Sqrt(r) y = Conv(root, w2)"), allow_float=False)
    (blocker,) = pickle.loads(pickle.dumps(caught.value)).blockers
    assert (blocker.name, blocker.found) == (
        "root",
        "SQRT requires that x is TENSOR_FLOAT32 or TENSOR_FLOAT16",
    )


def planted():
    """One input of "bad" is always zero, and its huge weights leave no codes for the others."""
    data = samples(32, (1, 16))
    weights = {f"w{n}": normal(16, 16, scale=0.3, seed=n) for n in range(4)}
    weights["w1"][:, 0] = 0
    weights["w2"][0] = 200
    text = """a = MatMul(x, w0) t = Tanh(a) b = MatMul(t, w1) u = Tanh(b)
        bad = MatMul(u, w2) v = Tanh(bad) y = MatMul(v, w3)"""
    return model_of(text, data, **weights), data


def test_the_report_ranks_a_bad_layer_first_and_the_budget_keeps_it_alone():
    model, data = planted()
    program = quantized(model, data)
    assert error_of(program, model, data) > 0.3
    assert any("error_budget" in notice.text for notice in program.notices)
    assert nnconv.verify(model, program, data, by_layer=True).layers[0].name == "bad"

    mended = quantized(model, data, error_budget=0.05)
    assert layers_in(mended) == {"bad"}
    assert "error budget" in float_reasons(mended)["bad"]
    assert error_of(mended, model, data) <= 0.05


def test_the_budget_keeps_both_ends_of_a_bad_tensor():
    data = samples(32, (1, 16))
    weights = {f"w{n}": normal(16, 16, scale=0.3, seed=n) for n in range(4)}
    weights["w1"][:, 0] *= 3000
    weights["w2"][1] = 0
    text = """a = MatMul(x, w0) t = Tanh(a) b = MatMul(t, w1) g = Gather<axis=1>(b, swaps)
        c = MatMul(g, w2) y = MatMul(c, w3)"""  # the gather keeps equalization out
    model = model_of(text, data, swaps=np.arange(16) ^ 1, **weights)
    program = quantized(model, data, error_budget=0.04)
    assert layers_in(program) == {"b", "g", "c"}
    assert error_of(program, model, data) <= 0.04


@pytest.mark.parametrize("quantize", ["int8", "float16"])
def test_a_loose_budget_keeps_nothing_and_a_tight_one_is_met(quantize):
    model = model_of(CLASSIFIER)
    assert not layers_in(quantized(model, quantize=quantize, error_budget=0.1))
    assert error_of(quantized(model, quantize=quantize, error_budget=1e-4), model) <= 1e-4


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"quantize": "int4"}, "one of uint8, int8, float16, not 'int4'"),
        ({"quantize": "int8"}, "needs typical inputs"),
        ({"quantize": "int8", "range_method": "kl"}, "one of min-max"),
        ({"quantize": "int8", "error_budget": 30}, "between 0 and 1"),
        ({"quantize": "int8", "error_budget": np.nan}, "between 0 and 1"),
        ({"quantize": "float16", "error_budget": 0.1}, "error_budget needs typical inputs"),
        ({"keep_float": ["c"]}, "keep_float has no effect without quantize"),
        ({"calibration": []}, "calibration has no effect without quantize"),
    ],
)
def test_wrong_options_are_named(options, text):
    with pytest.raises(nnconv.InputError, match=text):
        nnconv.convert(model_of(CLASSIFIER), **options)
