import pickle

import numpy as np
import pytest

import nnconv
from nnconv.quantize.holding import keeping_apart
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
    assert "no QUANTIZE" in float_reasons(program)["y"]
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
    program = quantized(model, data, error_budget=0.05)
    assert layers_in(program) == {"b", "g", "c"}
    assert error_of(program, model, data) <= 0.04


def two_heads():
    """Both are as bad as `planted`, but little of "faint" reaches its output."""
    data = samples(30, (1, 16))
    weights = {f"w{n}": normal(16, 16, scale=0.3, seed=n) for n in range(5)}
    weights["w0"][:, 0] = 0
    weights["w1"][0], weights["w2"][0] = 60, 400
    weights["w4"] *= 0.001
    text = """a = MatMul(x, w0) t = Tanh(a) loud = MatMul(t, w1) y = Tanh(loud)
        faint = MatMul(t, w2) u = Tanh(faint) b = MatMul(t, w3) c = MatMul(u, w4) z = Add(b, c)"""
    return model_of(text, data, outputs="y z", **weights), data


def test_layers_are_blamed_by_their_effect_on_the_outputs():
    model, data = two_heads()
    program = quantized(model, data, equalize=False)
    report = nnconv.verify(model, program, data, by_layer=True)
    assert min(report.layers, key=lambda layer: layer.snr_db).name == "faint"
    assert report.layers[0].name == "loud" == program.notices[-1].layers[0]
    assert report.layers[0].effect_snr_db == pytest.approx(report.outputs[0].snr_db, abs=5)
    assert "Layers that harm the outputs most" in str(report)
    assert "far from float" in program.notices[-1].text


def test_a_metric_decides_what_stays_in_float():
    model, data = two_heads()

    def largest_error_in(name):
        return lambda exact, ours: np.abs(exact[name] - ours[name]).max()

    options = {"error_budget": 0.1, "equalize": False}
    assert not layers_in(quantized(model, data, metric=largest_error_in("z"), **options))
    program = quantized(model, data, metric=largest_error_in("y"), **options)
    assert layers_in(program) == {"loud"}
    assert (
        "on 10 samples kept apart from calibration, the metric is 0.0" in program.notices[-2].text
    )


def test_the_budget_is_judged_on_samples_that_set_no_range():
    data = samples(30, (1, 16))
    data[3]["x"] *= 50
    model = model_of("y = MatMul(x, w)", data, w=normal(16, 16))
    assert error_of(quantized(model, data), model, data) < 0.2
    assert layers_in(quantized(model, data, error_budget=0.2)) == {"y"}
    few = quantized(model, data[:3], error_budget=0.2)
    assert "met on the calibration samples" in few.notices[-2].text


@pytest.mark.parametrize("in_order", [False, True])
def test_each_sample_is_either_kept_apart_or_passed_on(in_order):
    data, apart = [{"x": np.array(n)} for n in range(500)], []
    passed = [int(sample["x"]) for sample in keeping_apart(data, apart, in_order)]
    held = [int(sample["x"]) for sample in apart]
    assert sorted(passed + held) == list(range(500))
    assert held + passed == list(range(500)) if in_order else held[-1] > 480
    assert 24 <= len(held) <= 48


@pytest.mark.parametrize("name", ["c", "g", "s"])
def test_a_layer_and_its_swish_are_kept_together(name):
    model = model_of("c = Conv(x, w1, b1) g = Sigmoid(c) s = Mul(c, g) y = Conv(s, w2)")
    assert layers_in(quantized(model, keep_float=[name])) == {"c", "g", "s"}


@pytest.mark.parametrize(("score", "text"), [([1, 2], "one number"), (np.nan, "returned NaN")])
def test_a_metric_that_gives_no_number_is_named(score, text):
    with pytest.raises(nnconv.InputError, match=text):
        quantized(model_of(CLASSIFIER), metric=lambda exact, ours: score, error_budget=2)


@pytest.mark.parametrize("quantize", ["int8", "float16"])
def test_a_loose_budget_keeps_nothing_and_a_tight_one_is_met(quantize):
    model = model_of(CLASSIFIER)
    assert not layers_in(quantized(model, quantize=quantize, error_budget=0.1))
    assert error_of(quantized(model, quantize=quantize, error_budget=1e-4), model) <= 1e-4


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"quantize": "int4"}, "one of uint8, int8, float16, int8-weights, not 'int4'"),
        ({"quantize": "int8"}, "needs typical inputs"),
        ({"quantize": "int8", "range_method": "kl"}, "one of min-max"),
        ({"quantize": "int8", "error_budget": 30}, "between 0 and 1"),
        ({"quantize": "int8", "error_budget": np.nan}, "between 0 and 1"),
        ({"quantize": "float16", "error_budget": 0.1}, "error_budget needs typical inputs"),
        ({"quantize": "int8", "metric": max}, "metric needs error_budget"),
        ({"quantize": "int8", "metric": "iou", "error_budget": 0.1}, "metric must be a function"),
        ({"equalize": False}, "equalize has no effect without quantize"),
        ({"keep_float": ["c"]}, "keep_float has no effect without quantize"),
        ({"calibration": []}, "calibration has no effect without quantize"),
    ],
)
def test_wrong_options_are_named(options, text):
    with pytest.raises(nnconv.InputError, match=text):
        nnconv.convert(model_of(CLASSIFIER), **options)
