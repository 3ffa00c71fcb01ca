"""What the commands print, where they print it, and how they end."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnconv as library
from nnconv.cli.app import COMMANDS
from nnconv.data.generated import generate_inputs
from tests.cli.command import nnconv
from tests.examples import ROOT, images, onnx_example
from tests.harness import f32, onnx_model, run_source

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT), "TERM": "xterm"}


def python(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": ENVIRONMENT} | options
    return subprocess.run([sys.executable, *arguments], text=True, check=False, **options)


def test_version_help_and_wrong_usage():
    assert nnconv("--version").succeeded().out == f"nnconv {library.__version__}\n"
    assert set(COMMANDS) <= set(nnconv("--help").succeeded().out.split())
    for name in COMMANDS:
        assert f"nnconv {name}" in nnconv(name, "-h").succeeded().out
    nnconv("convert").failed("MODEL", status=2)
    nnconv("convert", "model.onnx", "--api-level", "ten").failed("ten", status=2)
    nnconv("convret").failed("convert", status=2)


def test_shell_completion():
    words = {
        "_NNCONV_COMPLETE": "complete_bash",
        "COMP_WORDS": "nnconv run --ea",
        "COMP_CWORD": "2",
    }
    assert python("-m", "nnconv", env=ENVIRONMENT | words).stdout.split() == ["--each"]


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"numpy"}),
        ("inspect model.nnapi", {"nnconv.runtime"}),
        ("run model.nnapi -i image.npy", {"PIL"}),
    ],
)
def test_quick_commands_load_no_compiler(command, unwanted):
    result = python("-X", "importtime", "-m", "nnconv", *command.split())
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "typer" in loaded
    assert not loaded & {"onnx", "networkx", "tflite", "rich", "pydantic", *unwanted}


def test_a_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    result = python("-m", "nnconv", "inspect", "model.nnapi", "--calls", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "")


def test_progress_shows_on_a_terminal_and_not_in_a_pipe():
    command = ["run", "model.nnapi", "-i", "samples.npz", "--each"]
    screen, terminal = pty.openpty()
    result = python("-m", "nnconv", *command, stderr=terminal)
    assert b"Running" in os.read(screen, 2**16)
    os.close(screen), os.close(terminal)
    piped = nnconv(*command).succeeded()
    assert (piped.out, piped.err) == (result.stdout, "")


def test_convert_sums_up_on_stdout_and_names_its_file_on_stderr():
    Path("model.onnx").rename("net_0.25.onnx")
    outcome = nnconv("convert", "net_0.25.onnx", "--api-level", "33", "--verify").succeeded()
    for fact in ("'image': float32[1, 3, 32, 32]", "1 HARD_SWISH", "API level 30", "PASSED"):
        assert fact in outcome.out
    assert outcome.err == "wrote net_0.25.nnapi\n"
    assert library.load("net_0.25.nnapi").api_level == 30


def test_convert_cuts_the_graph_and_takes_a_file_for_what_it_is():
    arguments = ["--input", "features", "--output", "logits", "--output", "cut.nnapi"]
    nnconv("convert", "model.onnx", *arguments, "--verify").succeeded()
    program = library.load("cut.nnapi")
    assert [str(port) for port in program.inputs + program.outputs] == [
        "'features': float32[1, 16, 16, 16]",
        "'logits': float32[1, 10]",
    ]


def test_run_on_generated_inputs():
    outputs = json.loads(nnconv("run", "model.nnapi", "--random", "--json").succeeded().out)
    (wanted,) = run_source(onnx_example(), generate_inputs(library.load("model.nnapi")))
    assert outputs["outputs"][0]["largest"][0]["index"] == wanted.argmax()


def test_state_is_kept_from_sample_to_sample():
    onnx.save(onnx_model("y = Add(x, h) k = Neg(y)", {"x": f32(1), "h": f32(1)}, None, "y k"), "m")
    np.save("x.npy", np.float32([[1], [2], [4]]))
    nnconv("convert", "m", "--state", "k=h", "--verify").succeeded()
    outcome = nnconv("run", "m.nnapi", "-i", "x.npy", "--each", "--json").succeeded()
    assert json.loads(outcome.out)["outputs"][0]["values"] == [1, 1, 3]


def test_a_camera_program_from_a_folder_of_photos():
    Path("labels.txt").write_text("\n".join(f"class {n}" for n in range(10)))
    command = "convert model.onnx --quantize uint8 --calibration photos --camera --mean 20 --std 99"
    nnconv(
        *command.split(), "--labels", "labels.txt", "--rename-output", "probabilities=p", "--verify"
    ).succeeded()
    assert str(library.load("model.nnapi").inputs[0]) == "'image': uint8[1, 32, 32, 3]"
    (wanted,) = run_source(onnx_example(), {"image": (images(1) * 255 - 20) / 99})
    lines = nnconv("run", "model.nnapi", "-i", "photo.png").succeeded().out.splitlines()
    assert lines[0].startswith("'p'") and lines[1].endswith(f"class {wanted.argmax()}")


def test_three_unknown_operators_are_three_blockers():
    text = "a = custom.One(x) b = Relu(a) c = custom.Two(b) y = custom.Three(c)"
    onnx.save(onnx_model(text, {"x": f32(2)}), "m.onnx")
    with pytest.raises(library.UnsupportedError) as caught:
        library.convert("m.onnx")
    operators = ["custom.One", "custom.Two", "custom.Three"]
    assert [blocker.operator for blocker in caught.value.blockers] == operators
    nnconv("convert", "m.onnx").failed("3 nodes", *operators)
    assert not Path("m.nnapi").exists()


def test_inspect_a_source_at_every_level():
    onnx.save(onnx_model("[top] y = ArgMax <axis = 1> (x)", {"x": f32(2, 9)}), "m.onnx")
    report = json.loads(nnconv("inspect", "m.onnx", "--json").succeeded().out)
    assert report["lowest_api_level"] == 29
    assert [level["converts"] for level in report["levels"]] == [False] * 2 + [True] * 4
    assert report["levels"][0]["blockers"][0]["name"] == "top"
    text = nnconv("inspect", "m.onnx").succeeded().out
    assert "In the way at API level 27, 28" in text and "--api-level 29" in text


def test_inspect_a_program():
    summary = json.loads(nnconv("inspect", "model.nnapi", "--json").succeeded().out)
    assert summary == library.load("model.nnapi").summary()
    layers = json.loads(nnconv("inspect", "model.nnapi", "--json", "--layers").out)["layers"]
    stem = next(layer for layer in layers if layer["name"] == "stem")
    assert stem["multiply_adds"] == 16 * 16 * 16 * 27
    assert (stem["weight_bytes"], stem["precision"]) == (4 * 16 * 28, ["float32"])
    assert "pointwise" in nnconv("inspect", "model.nnapi").out
    assert "ANeuralNetworksModel_finish" in nnconv("inspect", "model.nnapi", "--calls").out


def test_a_name_cannot_steer_the_terminal():
    model = onnx_model("y = custom.Unknown(x)", {"x": f32(2)})
    model.graph.node[0].op_type = "\x1b[2J"
    onnx.save(model, "m.onnx")
    assert "\x1b" not in nnconv("convert", "m.onnx").failed("\\x1b[2J").err


def test_verify_gates_a_pipeline():
    model = onnx_example()
    model.graph.initializer[0].raw_data = model.graph.initializer[0].raw_data[4:] + bytes(4)
    onnx.save(model, "other.onnx")
    outcome = nnconv("verify", "other.onnx", "model.nnapi", "-i", "samples.npz", "--json")
    report = json.loads(outcome.out)
    assert (outcome.status, report["ok"], report["samples"]) == (1, False, 16)
    assert report["layers"][0]["name"] == "stem"
    nnconv("verify", "other.onnx", "model.nnapi", "--tolerance", "1").succeeded()


def test_convert_writes_nothing_that_fails_verification():
    earlier = Path("model.nnapi").read_bytes()
    nnconv("convert", "model.onnx", "--api-level", "33", "--tolerance", "0").failed("not written")
    assert Path("model.nnapi").read_bytes() == earlier


def without_the_runtimes():
    sys.modules.update(dict.fromkeys(["onnxruntime", "ai_edge_litert.interpreter"]))


@pytest.mark.parametrize("model", ["model.onnx", "model.tflite"])
def test_verify_names_its_extra(model):
    nnconv("verify", model, "model.nnapi", before=without_the_runtimes).failed("nnconv[verify]")
