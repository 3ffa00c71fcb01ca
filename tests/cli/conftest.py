import pytest

import nnconv
from tests import examples


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current folder, with the example files and model.nnapi in it."""
    examples.fill(tmp_path)
    nnconv.convert(tmp_path / "model.onnx").save(tmp_path / "model.nnapi")
    monkeypatch.chdir(tmp_path)
    return tmp_path
