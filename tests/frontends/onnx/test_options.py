"""Cuts, fixed inputs and custom operators, and the refusals whose remedies they are."""

import ast
import re

import numpy as np
import pytest
from onnx import TensorProto, helper

import nnconv
from tests.frontends.onnx.cases import model_and_inputs
from tests.harness import Refused, assert_close, check, f32, open_session

X = f32(2, 4)


def run(model, feed, **options):
    program = nnconv.convert(model, **options)
    assert [port.name for port in program.inputs] == list(feed)
    return open_session(program).run(feed).values()


def blockers(model, **options):
    with pytest.raises(nnconv.UnsupportedError) as caught:
        nnconv.convert(model, **options)
    return caught.value.blockers


def suggested(blocker, option):
    return ast.literal_eval(re.search(rf"{option}=(\[.*?\])", blocker.remedy)[1])


def test_cuts_at_both_ends():
    model, _ = model_and_inputs("a = Add(x, z) t = Transpose(a) n = Neg(t) y = Exp(n)", x=X, z=X)
    assert_close(run(model, {"t": X.T}, inputs=["t"], outputs=["n"]), [-X.T])
    assert_close(run(model, {"t": X}, inputs=["t"], input_shapes={"t": (2, 4)}), [np.exp(-X)])


def test_a_cut_keeps_the_inputs_that_are_still_needed():
    model, _ = model_and_inputs("a = Neg(x) c = Abs(z) y = Add(a, c)", x=X, z=X)
    assert_close(run(model, {"a": X, "z": X}, inputs=["a"]), [X + abs(X)])
    assert_close(run(model, {"z": X}, outputs=["c"]), [abs(X)])


def test_a_fused_group_can_be_cut_inside():
    text = """n = NonZero(m) i = Transpose(n) k = Shape <end=1> (i) u = Expand(v, k)
              y = ScatterND(x, i, u)"""
    model, inputs = model_and_inputs(text, x=X, m=(X > 0).tolist(), v=2.0)
    assert_close(
        run(model, inputs, outputs=["i", "y"]), [np.argwhere(X > 0), np.where(X > 0, 2, X)]
    )
    updates, expected = np.arange((X > 0).sum(), dtype=np.float32), X.copy()
    expected[X > 0] = updates
    assert_close(run(model, {"u": updates, **inputs}, inputs=["u"]), [expected])


def test_a_cut_keeps_float16():
    half = X.astype(np.float16)
    model, _ = model_and_inputs("h = Cast <to=10> (x) n = Neg(h) y = Cast <to=1> (n)", x=X)
    assert_close(run(model, {"h": half}, inputs=["h"], outputs=["n"]), [-half])


def test_a_cut_behind_a_size_that_depends_on_the_data():
    model, _ = model_and_inputs("i = NonZero(x) y = Neg(i)", x=X)
    assert "input_shapes" in blockers(model, inputs=["i"])[0].remedy
    places = np.arange(6).reshape(2, 3)
    assert_close(run(model, {"i": places}, inputs=["i"], input_shapes={"i": (2, 3)}), [-places])


def test_an_unknown_tensor_gets_suggestions():
    model, _ = model_and_inputs("features = Neg(x) y = Abs(features)", x=X)
    with pytest.raises(nnconv.InputError, match="'features'"):
        nnconv.convert(model, outputs=["feature"])


def test_symbolic_sizes():
    model, _ = model_and_inputs("y = Neg(x)", x=X)
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, [-1, "n"]))
    assert "--input-shape x=1,N" in blockers(model)[0].remedy
    assert_close(run(model, {"x": X[:1]}, dims={"n": 4}), [-X[:1]])


def test_every_blocker_is_listed_and_unneeded_nodes_are_not():
    text = """a = custom.One(x) c = Relu <slope=2.0> (x) d = custom.Two(a) y = Add(c, d)
              unused = custom.Three(x)"""
    found = blockers(model_and_inputs(text, x=X)[0])
    assert [blocker.operator for blocker in found] == ["custom.One", "Relu", "custom.Two"]
    assert "'slope'" in found[1].found


def test_a_stale_shape_behind_a_blocker_does_not_hide_it():
    model, inputs = model_and_inputs("a = custom.One(x) y = Add(a, x)", x=X)
    model.graph.value_info.append(helper.make_tensor_value_info("a", TensorProto.FLOAT, [7]))
    check(model, inputs, expect=Refused("custom.One"))


def test_the_cut_that_is_suggested_for_suppression_works():
    text = "bs = Abs(raw) s = Sigmoid(logits) y = NonMaxSuppression(bs, s, k)"
    model, inputs = model_and_inputs(text, raw=f32(1, 2000, 4), logits=f32(1, 2, 2000), k=[2000])
    (blocker,) = blockers(model)
    expected = [abs(inputs["raw"]), 1 / (1 + np.exp(-inputs["logits"]))]
    assert_close(run(model, inputs, outputs=suggested(blocker, "outputs")), expected)


def test_one_cut_serves_every_blocker_and_keeps_the_other_outputs():
    text = "n = Neg(x) a = custom.One(n) c = Abs(x) d = custom.Two(a, c) y = Neg(d) z = Relu(x)"
    model, inputs = model_and_inputs(text, x=X, outputs="y z")
    for blocker in blockers(model):
        actual = run(model, inputs, outputs=suggested(blocker, "outputs"))
        assert_close(actual, [np.maximum(X, 0), -X, abs(X)])


def test_random_numbers_can_be_fed_from_outside():
    model, _ = model_and_inputs("r = RandomNormalLike(x) y = Add(x, r)", x=X)
    assert_close(run(model, {"r": X, "x": X}, inputs=["r"]), [X + X])
    model, _ = model_and_inputs("r = Bernoulli(x) y = Add(x, r)", x=X)
    (blocker,) = blockers(model)
    assert_close(run(model, {"r": X, "x": X}, inputs=suggested(blocker, "inputs")), [X + X])


def test_drawn_classes_can_be_fed_from_outside():
    model, _ = model_and_inputs("r = Multinomial<sample_size=3>(x) y = Neg(r)", x=X)
    (blocker,) = blockers(model)
    drawn = np.ones((len(X), 3), np.int32)
    assert_close(run(model, {"r": drawn}, inputs=suggested(blocker, "inputs")), [-drawn])


def test_the_inputs_to_fix_are_named():
    model, _ = model_and_inputs("n = Abs(s) y = Reshape(x, n)", x=X, s=np.array([4, 2]))
    assert "--constant s=" in blockers(model)[0].remedy
    assert_close(run(model, {"x": X}, constants={"s": [4, 2]}), [X.reshape(4, 2)])


@pytest.mark.parametrize("key", ["Both", "custom.Both"])
def test_a_custom_operator(key):
    model, inputs = model_and_inputs("y, z = custom.Both <k=3.0> (x)", x=X, outputs="y z")
    formulas = {key: lambda b, x, k: [x * k, b.relu(x)]}
    assert_close(run(model, inputs, custom_ops=formulas), [X * 3, np.maximum(X, 0)])


def test_a_custom_formula_overrides_an_importer():
    model, inputs = model_and_inputs("y = Relu(x)", x=X)
    assert_close(run(model, inputs, custom_ops={"Relu": lambda b, x: -x}), [-X])
