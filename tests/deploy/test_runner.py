"""nnconv-run on the host library."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import nnconv
from nnconv import hostlib
from tests.conftest import SHARED
from tests.deploy.tools import call, read_outputs, succeed, write_inputs
from tests.program import samples

X = {"x": np.linspace(-1, 2, 8, dtype=np.float32).reshape(1, 8)}
DENSE_Y = np.maximum(X["x"] @ samples.WEIGHTS.T, 0)


@pytest.fixture
def run(runner, host_library, tmp_path):
    def run(program, frames, *flags, library=host_library):
        arguments = [*write_inputs(tmp_path, program, frames), "-o", tmp_path / "new" / "out"]
        succeed(runner, *arguments, "--frames", len(frames), *flags, LD_LIBRARY_PATH=library.parent)
        return read_outputs(tmp_path / "new" / "out", program)

    return run


@pytest.fixture
def failure(runner, echo_library):
    def failure(*arguments, status=1):
        result = call(runner, *arguments, LD_LIBRARY_PATH=echo_library.parent)
        assert result.returncode == status
        return result.stderr

    return failure


def test_every_kind_of_record_and_step(run):
    outputs = run(samples.everything(), [samples.EVERYTHING_INPUTS] * 2)
    for frame in range(2):
        for name, expected in samples.everything_outputs(frame + 1).items():
            np.testing.assert_array_equal(outputs[name][frame], expected, strict=True)


def test_a_stream_keeps_its_state_between_frames_and_in_a_file(run, tmp_path):
    frames = [{"x": np.float32([1, 2, 3])}, {"x": np.float32([4, 0, -3])}]
    state = "--state", tmp_path / "state"
    assert run(samples.running_total(), frames, *state)["y"].tolist() == [
        [11, 22, 33],
        [15, 22, 30],
    ]
    assert run(samples.running_total(), frames[:1], *state)["y"].tolist() == [[16, 24, 33]]


def test_if_and_while(run):
    cases = [(True, 2), (False, 4), (True, 0)]
    frames = [{"x": np.float32([1, 2]), "flag": f, "times": np.int64(n)} for f, n in cases]
    assert run(samples.branch_and_loop(), frames)["y"].tolist() == [[12, 24], [-16, -32], [3, 6]]


@pytest.mark.parametrize("level", [27, 29])
def test_an_old_runtime_runs_what_it_can_and_says_what_it_cannot(run, runner, tmp_path, level):
    library = hostlib.build(tmp_path / "old", api_level=level)
    hints = "--priority", "high", "--loop-timeout", 1, "--cache-dir", tmp_path
    np.testing.assert_allclose(
        run(samples.dense(), [X, X], *hints, library=library)["y"][1], DENSE_Y, 1e-6
    )
    arguments = write_inputs(tmp_path, samples.everything(), [samples.EVERYTHING_INPUTS])
    result = call(runner, *arguments, "--time", 1, "--library", library)
    assert result.returncode == 1
    assert "needs API level 30" in result.stderr
    assert f"this runtime has feature level {level - 26}" in result.stderr


@pytest.mark.parametrize(
    ("level", "ignored"),
    [(27, "loop_timeout_ns cache_dir relax_float16"), (29, "loop_timeout_ns"), (30, "")],
)
def test_options_that_the_runtime_is_too_old_for_are_named(runner, tmp_path, level, ignored):
    flags = "--loop-timeout", 1, "--cache-dir", tmp_path, "--relax-float16"
    flags += "--time", 1, "--library", hostlib.build(tmp_path / "old", api_level=level)
    result = call(runner, *write_inputs(tmp_path, samples.dense(), [X]), *flags)
    assert result.returncode == 0
    assert re.findall(r"(\w+) is ignored", result.stderr) == ignored.split()


def test_asking_about_a_device_that_is_not_there_is_an_error(runner, host_library):
    result = call(runner, "--devices", "--device", "gpu", "--library", host_library)
    assert (result.returncode, result.stderr) == (1, "nnconv-run: there is no device 'gpu'\n")


def test_a_support_library_is_used_through_its_table(run, host_library, tmp_path):
    source, vendor = tmp_path / "vendor.c", tmp_path / "libvendor.so"
    source.write_text(
        "#include <dlfcn.h>\n"
        "void *ANeuralNetworks_getSLDriverImpl(void) {"
        f"  void *host = dlopen({json.dumps(str(host_library))}, RTLD_LAZY);"
        '  return ((void *(*)(void))dlsym(host, "ANeuralNetworks_getSLDriverImpl"))();'
        "}"
    )
    succeed("cc", "-shared", "-fPIC", source, "-ldl", "-o", vendor)
    flags = "--library", vendor, "--device", "nnconv-reference", "--timeout", 60, "--time", 1
    flags += "--compile-timeout", 60, "--priority", "low", "--preference", "low-power"
    flags += "--cache-dir", tmp_path, "--loop-timeout", 9
    outputs = run(samples.everything(), [samples.EVERYTHING_INPUTS], *flags)
    assert outputs["total"].tolist() == [[12, -16]]


def test_options_become_calls(runner, echo_library, tmp_path):
    flags = ["--preference", "sustained-speed", "--priority", "high", "--relax-float16"]
    flags += ["--compile-timeout", 2, "--timeout", 0.5, "--loop-timeout", 7, "--no-burst"]
    flags += ["--cache-dir", "cache", "--time", 2, "--library", echo_library]
    output = succeed(runner, *write_inputs(tmp_path, samples.dense(), [X]), *flags, TRACE_NNAPI=1)
    calls = {words[0]: words[2:] for words in map(str.split, output.splitlines())}
    assert calls["Compilation_setPreference"] == ["2"]
    assert calls["Compilation_setPriority"] == ["110"]
    assert calls["Compilation_setTimeout"] == ["2000000000"]
    assert calls["Execution_setTimeout"] == ["500000000"]
    assert calls["Execution_setLoopTimeout"] == ["7000000000"]
    assert calls["Model_relaxComputationFloat32toFloat16"] == ["1"]
    assert calls["Compilation_setCaching"][0] == "cache"
    assert calls["run"] == ["1.0000", "2.0000"]
    assert (output.count("Execution_create"), output.count("Execution_compute")) == (1, 3)
    assert output.count("_create") == output.count("_free")


def test_the_cache_token_follows_the_weights_and_the_precision(runner, echo_library, tmp_path):
    def token(weights, *flags):
        arguments = write_inputs(tmp_path, samples.dense(weights), [X])
        flags += "--cache-dir", "cache", "--time", 1, "--library", echo_library
        output = succeed(runner, *arguments, *flags, TRACE_NNAPI=1)
        return next(line for line in output.splitlines() if "setCaching" in line)

    weights = samples.WEIGHTS
    assert token(weights) == token(weights)
    assert len({token(weights), token(-weights), token(weights, "--relax-float16")}) == 3


def test_wrong_files_are_named_and_leave_earlier_outputs_alone(failure, tmp_path):
    program, x = write_inputs(tmp_path, samples.dense(name=samples.AWKWARD_NAME), [])
    (tmp_path / "0.bin").write_text("earlier")
    out = "-o", tmp_path
    for size in 0, 31, 33:
        x.write_bytes(bytes(size))
        assert f"32 bytes, for input '{samples.AWKWARD_NAME}'" in failure(program, x, *out)
    assert "takes 1 input files, but got 2" in failure(program, x, x, *out)
    assert "No such file" in failure(program, tmp_path / "missing", *out)
    assert "not a .nnapi file" in failure(x, x, *out)
    assert "Is a directory" in failure(tmp_path, x, *out)
    x.write_bytes(bytes(32))
    assert "cannot load NNAPI" in failure(program, x, *out, "--library", tmp_path / "missing")
    assert "'npu'; there are: nnapi-reference" in failure(program, x, *out, "--device", "npu")
    assert "cannot write" in failure(program, x, "-o", x)
    assert (tmp_path / "0.bin").read_text() == "earlier"


def test_integers_in_float32_are_not_relaxed(failure, tmp_path):
    program = replace(samples.dense(), carries_integers=True)
    arguments = write_inputs(tmp_path, program, [X])
    assert "carries integers" in failure(*arguments, "--time", 1, "--relax-float16")


@pytest.mark.parametrize(
    "arguments", ["", "m", "m -o", "m --time 0", "m --time 1.5", "m --what 1", "m --priority top"]
)
def test_wrong_usage(failure, arguments):
    assert "see --help" in failure(*arguments.split(), status=2)


def zoo_entries():
    manifest = SHARED / "zoo" / "manifest.json"
    entries = json.loads(manifest.read_text()) if manifest.exists() else [{"file": "absent"}]
    # The first has transposed weights, whose memory order must not change its results.
    quick = "face_antispoof_quant.onnx", "micro_wake_word_okay_nabu.tflite", "absent"
    return [
        pytest.param(
            entry, id=entry["file"], marks=[pytest.mark.slow] * (entry["file"] not in quick)
        )
        for entry in entries
    ]


@pytest.mark.parametrize("entry", zoo_entries())
def test_the_zoo_gives_the_same_bytes_as_session(shared, run, entry):
    fixed = entry.get("constants", {})
    shapes = {
        name: tuple(shape) for name, shape in entry["input_shapes"].items() if name not in fixed
    }
    model = shared / "zoo" / "models" / entry["file"]
    program = nnconv.convert(model, input_shapes=shapes, constants=fixed)
    stored = np.load(shared / "zoo" / "inputs" / f"{entry['file']}.npz")
    names = [port.name for port in program.inputs]
    rows = zip(*(stored[name][:3] for name in shapes), strict=True)
    frames = [dict(zip(names, row, strict=True)) for row in rows]
    with nnconv.Session(program) as session:
        expected = [session.run(frame) for frame in frames]
    for name, actual in run(program, frames).items():
        assert actual.tobytes() == b"".join(each[name].tobytes() for each in expected)
