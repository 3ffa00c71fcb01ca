"""An output is what its name promises, and takes the place of no model."""

import json

import numpy as np
import pytest

import nnconv
from tests.cli.command import nnconv as nnconv_command
from tests.examples import tflite_example
from tests.harness import f32, onnx_model

MODEL = onnx_model("y = Sqrt(x)", {"x": f32(2)}).SerializeToString()


@pytest.mark.parametrize(
    "name, content",
    [("m.onnx", MODEL), ("model", MODEL), ("m.bin", tflite_example()), ("m.pt", b"PK\x03\x04")],
    ids=["onnx", "unnamed", "tflite", "torch"],
)
def test_save_spares_a_model_of_another_format(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(nnconv.InputError, match="would be lost"):
        nnconv.convert(MODEL).save(tmp_path / name)
    assert (tmp_path / name).read_bytes() == content


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.onnx").write_bytes(MODEL)
    for name in ("m.nnapi", "other.nnapi"):
        nnconv.convert(MODEL).save(name)
    np.save("x.npy", np.float32([4, -1]))
    return tmp_path


@pytest.mark.parametrize(
    "command, cause",
    [
        ("inspect m.nnapi --netron m.onnx", "is an ONNX model"),
        ("inspect m.nnapi --html other.nnapi", "is an nnconv program"),
        ("run m.nnapi --random -o m.onnx", "is an ONNX model"),
        ("run m.nnapi --random -o out.csv", "name an .npz, .npy or .json file"),
        ("run m.nnapi --random -o new/", "no such folder"),
        ("convert m.onnx -o new/", "no such folder"),
        ("inspect m.nnapi --html new/", "no such folder"),
    ],
)
def test_a_refused_output_changes_nothing(folder, command, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    nnconv_command(*command.split()).failed(cause)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_view_replaces_an_earlier_view(folder):
    for _ in range(2):
        nnconv_command("inspect", "m.nnapi", "--netron", "v.onnx").succeeded()


def test_outputs_as_json(folder):
    assert nnconv_command("run", "m.nnapi", "--input", "x.npy", "-o", "out.json").status == 0
    assert json.loads((folder / "out.json").read_text()) == {"y": [2, None]}
