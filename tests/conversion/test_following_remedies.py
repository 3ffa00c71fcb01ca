"""Each remedy is pasted into a shell's words and followed. Errors speak of the model."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import nnconv
from tests import tflite_models
from tests.cli.command import nnconv as command
from tests.harness import f32, ints, onnx_model

ODD = "$(x) it's; a*"


def renamed(model, old):
    """With an odd name in place of this tensor's."""
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [ODD if name == old else name for name in names]
    for port in model.graph.input:
        port.name = ODD if port.name == old else port.name
    return model


def offered(content, **options):
    """The flags of each remedy, as a shell would pass them."""
    with pytest.raises(nnconv.UnsupportedError) as caught:
        nnconv.convert(content, **options)
    found = []
    for blocker in caught.value.blockers:
        assert blocker.remedy
        found += re.findall(r"""\((--(?:[^()'"]|'[^']*'|"[^"]*")+)\)""", blocker.remedy)
    return [shlex.split(each) for each in dict.fromkeys(found)]


def follow(content, flags):
    Path("model").write_bytes(content)
    command("convert", "model", "-o", "out.nnapi", *flags).succeeded()
    program = nnconv.load("out.nnapi")
    assert program.inputs and program.model.operations
    return [port.name for port in (*program.inputs, *program.outputs)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_cut_and_a_constant_at_odd_names():
    inputs = {"x": f32(2, 3), "axis": ints(1)}
    model = onnx_model("t = Tanh(x) y = ReduceSum(t, axis)", inputs)
    content = renamed(model, "t").SerializeToString()
    fix, cut = offered(content)
    assert follow(content, cut) == ["x", ODD]

    content = renamed(onnx_model("y = ReduceSum(x, axis)", inputs), "axis").SerializeToString()
    (fix,) = offered(content)
    assert follow(content, [each.replace("VALUE", "1") for each in fix]) == ["x", "y"]


def test_a_size_at_an_odd_name():
    model = renamed(onnx_model("y = Relu(x)", {"x": f32(1, 3)}), "x")
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "height * width"
    for flag, value in offered(model.SerializeToString()):
        assert follow(model.SerializeToString(), [flag, value[:-1] + "5"]) == [ODD, "y"]


def test_a_cut_that_the_lowering_asks_for():
    text = "t = Add(x, x) y = Add(t, c)"
    model = renamed(onnx_model(text, {"x": ints(2)}, {"c": np.int64(2**40)}), "t")
    (cut,) = offered(model.SerializeToString(), api_level=30)
    assert follow(model.SerializeToString(), cut) == ["x", ODD]


@pytest.mark.parametrize(
    "text, x",
    [("y = custom.Op(x)", f32(2)), ("y = ReduceSum(x, x)", ints(1)), ("y = Add(x, c)", ints(1))],
)
def test_no_remedy_cuts_at_the_input_or_fixes_every_input(text, x):
    assert offered(onnx_model(text, {"x": x}, {"c": np.int64(2**40)})) == []


def custom(model, x, name):
    return model.op("Unheard", x, out=tflite_models.result(shape=(2,)), custom={}, name=name)


def test_tflite_cuts_on_both_sides_but_not_at_the_ends():
    model = tflite_models.Model()
    before = model.op(
        "TANH", model.input(f32(2), "x"), name=ODD, out=tflite_models.result(shape=(2,))
    )
    model.output(model.op("LOGISTIC", custom(model, before, "t"), name="y"))
    assert [follow(model.pack(), cut) for cut in offered(model.pack())] == [["x", ODD], ["t", "y"]]

    model = tflite_models.Model()
    model.output(custom(model, model.input(f32(2), "x"), "y"))
    assert offered(model.pack()) == []


@pytest.mark.parametrize(
    "text, cause",
    [
        ("y = Conv<strides=[1]>(x, w)", "strides"),
        ("y = MaxPool<kernel_shape=[2, 2], pads=[1, 1]>(x)", "pads"),
        ("y = Gemm(x, w)", r"\[1, 2, 4, 4\]"),
        ("y = Slice(x, two, one)", r"int64\[2\] = \[0, 1\], int64\[1\] = \[1\]"),
        ("y = LSTM<hidden_size=2>(x, w, w)", r"float32\[1, 2, 4, 4\]"),
        ("y = Tile(x, two)", r"\[0, 1\]"),
    ],
)
def test_a_malformed_node_is_described_without_pythons_words(text, cause):
    constants = {"w": f32(2, 2, 1, 1), "one": np.array([1]), "two": np.array([0, 1])}
    with pytest.raises(nnconv.ModelError, match=cause) as caught:
        nnconv.convert(onnx_model(text, {"x": f32(1, 2, 4, 4)}, constants))
    assert not re.search(r"zip\(|unpack|tuple|NoneType|object", str(caught.value))


def test_a_guessed_size_is_named_as_a_cause():
    model = onnx_model("y = Reshape(x, shape)", {"x": f32(4, 3)}, {"shape": np.array([2, 6])})
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "frames"
    with pytest.raises(nnconv.ModelError, match=r"size of 'x' was taken as 1.*--input-shape x=N,3"):
        nnconv.convert(model)
