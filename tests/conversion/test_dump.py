import pytest

import nnconv
from nnconv import passes
from nnconv.ir.text import graph_text
from tests.harness import f32, onnx_model
from tests.ir_text import parse

MODEL = onnx_model("t = Mul(x, x) y = Relu(t)", {"x": f32(2, 3)})


def names(folder):
    return [path.name.removesuffix(".ir.txt") for path in sorted(folder.iterdir())]


def test_each_pass_leaves_a_numbered_file_and_a_time(tmp_path):
    nnconv.convert(MODEL, dump_ir=tmp_path / "new" / "ir")
    folder = tmp_path / "new" / "ir"
    expected = ["import_source", *[p.__name__ for p in passes.PASSES], "legalize", "emit"]
    found = names(folder)[1:]
    assert [name[4:] for name in found if name[4:] in expected] == expected
    assert [int(name[:3]) for name in found] == list(range(1, len(found) + 1))
    rows = [row.split() for row in (folder / "000-passes.ir.txt").read_text().splitlines()]
    assert [(row[0], row[2]) for row in rows] == [(name, "ms") for name in found]
    imported = parse((folder / "001-import_source.ir.txt").read_text())
    assert "mul(v0, v0)" in graph_text(imported)
    assert "= MUL(t0, t0, 1)" in next(folder.glob("*-emit.ir.txt")).read_text()


def test_an_earlier_dump_goes_and_other_files_stay(tmp_path):
    for name in ("099-old.ir.txt", "001-notes.txt"):
        (tmp_path / name).write_text("mine")
    nnconv.convert(MODEL, dump_ir=str(tmp_path))
    assert "099-old" not in names(tmp_path)
    assert (tmp_path / "001-notes.txt").read_text() == "mine"


def test_the_pass_that_fails_is_named(tmp_path, monkeypatch, caplog):
    def faulty(graph):
        raise KeyError("lost")

    monkeypatch.setattr(passes, "PASSES", (faulty,))
    with pytest.raises(KeyError) as caught:
        nnconv.convert(MODEL, dump_ir=tmp_path)
    assert caught.value.__notes__ == ["in the pass faulty"]
    assert "the pass faulty failed" in caplog.text
    assert "KeyError: 'lost'" in (tmp_path / "002-faulty.ir.txt").read_text()


def test_a_refusal_ends_the_dump_at_the_level_that_was_asked(tmp_path):
    with pytest.raises(nnconv.UnsupportedError):
        nnconv.convert(onnx_model("y = Sin(x)", {"x": f32(2)}), api_level=27, dump_ir=tmp_path)
    assert (tmp_path / "000-passes.ir.txt").read_text().endswith("FAILED\n")


@pytest.mark.parametrize("folder", ["file", "file/below", "", True])
def test_what_cannot_be_a_folder_is_refused(tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("mine")
    with pytest.raises(nnconv.InputError, match="dump_ir"):
        nnconv.convert(MODEL, dump_ir=folder)
    assert (tmp_path / "file").read_text() == "mine"
