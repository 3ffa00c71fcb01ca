"""Set NNCONV_TENSORFLOW_PYTHON to compare with TensorFlow itself too."""

import os

import pytest

import nnconv
from nnconv.verification.flex import PYTHON_VARIABLE
from tests.frontends.tflite.flex_models import flex, recurrence
from tests.harness import f32
from tests.tflite_models import Model

# Stands in for TensorFlow on a model whose one operator is a negation.
NEGATING = """
from types import SimpleNamespace
print("TensorFlow is talkative")
def run(**inputs):
    {}
lite = SimpleNamespace(Interpreter=lambda **_: SimpleNamespace(get_signature_runner=lambda: run))
"""


def flex_model(name):
    model = Model()
    model.output(flex(model, name, model.op("TANH", model.input(f32(2, 3), "x"), name="bent")))
    return model.pack()


@pytest.fixture
def tensorflow(tmp_path, monkeypatch):
    monkeypatch.delenv(PYTHON_VARIABLE, raising=False)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return (tmp_path / "tensorflow.py").write_text


def test_tensorflows_outputs_decide(tensorflow):
    tensorflow(NEGATING.format('import numpy; return {"0": -numpy.tanh(inputs["0"])}'))
    source = flex_model("Neg")
    report = nnconv.verify(source, nnconv.convert(source), tolerance=1e-5)
    assert (report.ok, report.runtime) == (True, "TensorFlow")


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("raise ImportError('No module named tensorflow')", "No module named tensorflow"),
        (NEGATING.format("raise RuntimeError('not supported by this interpreter')"), "no Flex"),
    ],
    ids=["missing", "too new"],
)
def test_without_a_tensorflow_that_runs_it_the_error_says_what_to_install(
    tensorflow, module, cause
):
    tensorflow(module)
    source = flex_model("Neg")
    with pytest.raises(nnconv.ExecutionError, match=f"(?s){cause}.*install tensorflow==2.15.1"):
        nnconv.verify(source, nnconv.convert(source))


def test_a_missing_python_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv(PYTHON_VARIABLE, str(tmp_path / "python"))
    source = flex_model("Neg")
    with pytest.raises(nnconv.ExecutionError, match=r"cannot start .*python: No such file"):
        nnconv.verify(source, nnconv.convert(source))


def test_litert_serves_where_the_flex_operators_are_cut_away():
    source = flex_model("Svd")
    report = nnconv.verify(source, nnconv.convert(source, outputs=["bent"]))
    assert (report.ok, report.runtime) == (True, "LiteRT")


@pytest.mark.slow
@pytest.mark.skipif(PYTHON_VARIABLE not in os.environ, reason=f"{PYTHON_VARIABLE} is not set")
def test_a_recurrence_passes_beside_tensorflow():
    source = recurrence(5)[0].pack()
    assert nnconv.verify(source, nnconv.convert(source), by_layer=True).ok
