"""The options of `convert`, and refusals whose remedies work."""

import ast
import re

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import nnconv
from tests.harness import Refused, assert_close, check, f32, ints, open_session
from tests.tflite_models import TANH, Model, Tensor, i32, quantized, result, schema

INT = result(np.int32)


def run(data, feed, **options):
    with open_session(nnconv.convert(data, **options)) as session:
        return session.run(feed)


def blockers_of(data, **options):
    with pytest.raises(nnconv.UnsupportedError) as caught:
        nnconv.convert(data, **options)
    return caught.value.blockers


def flattening(signature):
    """Its stored shapes are those of a 1 × 1 × 3 input."""
    model = Model()
    x = model.input(Tensor(f32(1, 1, 3), fields={"shapeSignature": signature}), "x")
    batch = model.op("SLICE", model.op("SHAPE", x, out=INT), i32(0), i32(1), out=INT)
    shape = model.op("CONCATENATION", batch, i32(-1), out=INT)
    model.output(model.op("RESHAPE", x, shape, out=result(shape=(1, 3)), name="y"))
    return model.pack()


@pytest.mark.parametrize("signature", [[-1, -1, 3], None])
def test_shapes_are_inferred_anew_for_a_resized_input(signature):
    x = f32(2, 5, 3)
    outputs = run(flattening(signature), {"x": x}, input_shapes={"x": x.shape})
    assert_close(outputs.values(), [x.reshape(2, 15)])


def test_an_unknown_size_is_one_if_it_leads_and_must_else_be_given():
    assert nnconv.convert(flattening([-1, 1, 3])).outputs[0].shape == (1, 3)
    (blocker,) = blockers_of(flattening([1, -1, 3]))
    assert "--input-shape x=1,N,3" in blocker.remedy


def test_a_shape_that_the_model_cannot_take_is_the_options_fault():
    model = Model()
    model.output(model.op("RESHAPE", model.input(f32(1, 4), "x"), i32(2, 2), name="y"))
    with pytest.raises(nnconv.InputError, match=r"input_shapes: .*RESHAPE 'y'"):
        nnconv.convert(model.pack(), input_shapes={"x": (3, 4)})


def test_a_leading_size_that_cannot_be_one_points_to_the_option():
    model = Model()
    audio = model.input(Tensor(f32(1), fields={"shapeSignature": [-1]}), "audio")
    model.output(model.op("RESHAPE", audio, i32(-1, 4)))
    with pytest.raises(nnconv.ModelError, match=r"'audio' was taken as 1.*--input-shape"):
        nnconv.convert(model.pack())
    assert nnconv.convert(model.pack(), input_shapes={"audio": [8]}).outputs[0].shape == (2, 4)


def two_signatures():
    model = Model()
    for graph, key, kind in [(model, "grow", "EXP"), (model.subgraph(), "squash", "TANH")]:
        x = graph.input(f32(3), f"{key}_in:0")
        graph.output(y := graph.op(kind, x))
        model.signature(key, graph, {"x": x}, {"y": y})
    return model.pack()


@pytest.mark.parametrize("key", ["grow", "squash"])
def test_a_signature_is_chosen_by_name_and_names_the_ports(key):
    expected = Interpreter(model_content=two_signatures()).get_signature_runner(key)(x=f32(3))
    outputs = run(two_signatures(), {"x": f32(3)}, signature=key)
    assert_close([outputs["y"]], [expected["y"]])


def test_an_unknown_signature_lists_the_known():
    with pytest.raises(nnconv.InputError, match="'grow', 'squash'"):
        nnconv.convert(two_signatures(), signature="serve")
    with pytest.raises(nnconv.InputError, match="no signatures"):
        nnconv.convert(flattening(None), signature="serve")


def test_fixing_an_input_makes_a_shape_known():
    model = Model()
    model.output(model.op("RESHAPE", model.input(f32(6), "x"), model.input(i32(2, 3), "shape")))
    (blocker,) = blockers_of(model.pack())
    assert "constants=" in blocker.remedy
    outputs = run(model.pack(), {"x": f32(6)}, constants={"shape": [2, 3]})
    assert_close(outputs.values(), [f32(6).reshape(2, 3)])


def test_cuts_keep_the_type_and_scale_of_their_tensors():
    model, grid = Model(), (np.int8, 0.125, 3)
    x = model.op("QUANTIZE", model.input(f32(4)), out=result(*grid, shape=(4,)), name="a")
    x = model.op("RELU", x, out=result(*grid), name="b")
    model.output(model.op("Unknown", x))
    program = nnconv.convert(model.pack(), inputs=["a"], outputs=["b"])
    ports = [(p.name, p.dtype, p.scale, p.zero_point) for p in (*program.inputs, *program.outputs)]
    assert ports == [("a", *grid), ("b", *grid)]
    with open_session(program) as session:
        assert session.run({"a": np.int8([-5, 3, 4, 9])})["b"].tolist() == [3, 3, 4, 9]
    with pytest.raises(nnconv.InputError, match="no tensor named 'c'"):
        nnconv.convert(model.pack(), outputs=["c"])


def test_every_unknown_operator_is_reported():
    model = Model()
    x = model.input(f32(4))
    for kind in ("FlexSvd", "Mine", "edgetpu-custom-op"):
        x = model.op("TANH", model.op(kind, x))
    model.output(x)
    flex, mine, compiled = blockers_of(model.pack())
    assert "TFLITE_BUILTINS" in flex.remedy
    assert "custom_ops={'Mine'" in mine.remedy
    assert "edgetpu_compiler" in compiled.remedy


def suggested(blocker, option):
    return ast.literal_eval(re.search(rf"{option}=(\[.*?\])", blocker.remedy)[1])


@pytest.mark.parametrize("kind", ["MULTINOMIAL", "Mine"])
def test_the_suggested_cuts_convert(kind):
    model = Model()
    scores = model.op("TANH", model.input(f32(4), "x"))
    model.output(model.op("NEG", model.op(kind, scores, out=result(shape=(4,)))))
    (blocker,) = blockers_of(model.pack())
    before = run(model.pack(), model.feed, outputs=suggested(blocker, "outputs"))
    assert_close(before.values(), [np.tanh(f32(4))])
    (name,) = suggested(blocker, "inputs")
    assert_close(run(model.pack(), {name: f32(4)}, inputs=[name]).values(), [-f32(4)])


def test_a_blocker_in_a_subgraph_suggests_a_cut_in_the_main_graph():
    model = Model()
    inner = model.subgraph()
    inner.output(inner.op("MULTINOMIAL", inner.input(f32(4))))
    scores = model.op("TANH", model.input(f32(4), "x"), name="scores")
    model.output(model.op("STABLEHLO_COMPOSITE", scores, decomposition_subgraph_index=inner.index))
    (blocker,) = blockers_of(model.pack())
    assert (blocker.operator, suggested(blocker, "outputs")) == ("MULTINOMIAL", ["scores"])


def test_a_complex_output_is_refused_with_a_cut_at_real_tensors():
    model = Model()
    frames = model.op("TANH", model.input(f32(1, 4)), name="frames")
    model.output(model.op("RFFT2D", frames, i32(1, 4), out=result(np.complex64)))
    check(model.pack(), {}, expect=Refused("must hold real numbers"))
    assert_close(run(model.pack(), model.feed, outputs=["frames"]).values(), [np.tanh(f32(1, 4))])


@pytest.mark.parametrize(
    ("kind", "options", "text"),
    [
        ("ADD", {"fused_activation_function": TANH}, "a fused activation is RELU"),
        ("FULLY_CONNECTED", {"weights_format": 1}, "shuffled"),
        ("AudioSpectrogram", {"custom": {"window": "hamming"}}, "window='hamming'"),
    ],
)
def test_an_option_that_is_not_understood_is_refused(kind, options, text):
    model = Model()
    model.output(model.op(kind, model.input(f32(4, 4)), f32(4, 4), **options))
    check(model.pack(), {}, expect=Refused(text))


def test_strings_are_refused():
    model = Model()
    text = Tensor(f32(1), fields={"type": schema.TensorType.STRING})
    model.output(model.op("EQUAL", model.input(text), model.input(text), out=result(bool)))
    check(model.pack(), {}, expect=Refused("has type STRING"))


@pytest.mark.parametrize("level", [29, 33])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("kind", ["RESHAPE", "TRANSPOSE", "GATHER", "MAXIMUM"])
def test_codes_are_copied_even_if_the_scales_differ(kind, dtype, level):
    model = Model()
    other = Tensor(ints(2, low=0, high=99, dtype=dtype), 0.5, 9) if kind == "MAXIMUM" else i32(1, 0)
    x = model.input(quantized(f32(2, 2), dtype))
    y = model.op(kind, x, i32(4) if kind == "RESHAPE" else other, out=result(dtype, 0.25, 1))
    model.output(y, model.op("DEQUANTIZE", y))
    check(model.pack(), model.feed, level)
