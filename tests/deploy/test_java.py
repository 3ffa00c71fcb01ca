"""The Android module's classes on a desktop JDK, against the host library."""

import json
from dataclasses import replace

import numpy as np
import pytest

import nnconv
from nnconv import hostlib
from tests.conftest import need_program
from tests.deploy.tools import HERE, succeed
from tests.program import samples, samples_2


@pytest.fixture(scope="module")
def found(project, host_library, tmp_path_factory):
    javac, java, folder = (
        need_program("javac"),
        need_program("java"),
        tmp_path_factory.mktemp("java"),
    )
    sources = [*(project / "android").rglob("*.java"), *(HERE / "java").rglob("*.java")]
    succeed(javac, "-Xlint:all", "-Werror", "-d", folder, *sources)
    samples.everything().save(folder / "everything.nnapi")
    (folder / "app.apk").write_bytes(bytes(4100) + (folder / "everything.nnapi").read_bytes())
    samples.dense().save(folder / "dense.nnapi")
    samples_2.everything().save(folder / "entries.nnapi")
    hostlib.build(folder / "old", api_level=29)
    loop = samples.branch_and_loop()
    named = replace(loop.inputs[0], name=samples.AWKWARD_NAME)
    replace(loop, inputs=(named, *loop.inputs[1:])).save(folder / "loop.nnapi")
    flags = "-Xcheck:jni", "--add-opens=java.base/java.io=ALL-UNNAMED", "-cp", folder
    libraries = f"{host_library.parent}:{project / 'build'}"
    output = succeed(java, *flags, "Client", folder, LD_LIBRARY_PATH=libraries)
    assert "WARNING in native method" not in output
    lines = (line.split(" ", 2) for line in output.splitlines() if line.startswith("found "))
    return {name: json.loads(value) for _, name, value in lines}


def test_arrays_get_the_results_of_session(found):
    with nnconv.Session(samples.everything()) as session:
        first, second = (session.run(samples.EVERYTHING_INPUTS) for _ in range(2))
    for name, expected in samples.everything_outputs(2).items():
        assert found[name] == second[name].ravel().tolist() == expected.ravel().tolist()
    assert found["after-reset"] == first["total"].tolist()
    assert found["branch"] == [6, 12]


def test_buffers_and_assets(found):
    assert found["direct"] == [12, -16, 1]
    assert found["heap"] == found["mapped"] == found["compressed"] == [*range(-20, 20)] * 4


def test_devices_ports_and_metadata(found):
    assert found["device"] == "nnconv-reference (CPU, feature level 1000008)"
    assert np.int8(found["name"]).tobytes().decode() == samples.AWKWARD_NAME
    assert found["shape"] == [1, 2, 2, 3]
    assert bytes(found["labels"]) == b"cat\ndog\n"


def test_entries_state_sizes_and_noise(found):
    assert found["entries"] == "[add, pair, cut, draw]"
    drawn = nnconv.Session(samples_2.drawing(), seed=7).run({"gain": [1]})["normal"]
    assert np.float32(found["drawn"]).tolist() == drawn.tolist()
    assert found["fed"] == [2, 4, 6, 8, 10]
    assert (found["added"], found["pair"]) == (samples_2.Y[0].tolist(), [0] * 12)
    assert found["state"] == samples_2.Y.reshape(2, 3).T.ravel().tolist()
    assert (found["part"], found["part-shape"], found["varies"]) == ([0, 102], [2, 1], True)


def test_options_that_the_runtime_is_too_old_for(found):
    assert found["ignored"] == "[priority]"


@pytest.mark.parametrize(
    ("case", "start", "words"),
    [
        ("wrong-type", "BAD_INPUT 0", "needs a float[2]"),
        ("wrong-order", "BAD_INPUT 0", "native byte order"),
        ("wrong-name", "BAD_INPUT 0", "the inputs are ['x': FLOAT32[2],"),
        ("misfit", "BAD_INPUT 0", "'times' has the value 1099511627776"),
        ("timeout", "NNAPI_FAILED 10", "MISSED_DEADLINE_TRANSIENT"),
        ("missing", "SYSTEM_FAILED 0", "No such file"),
        ("no-program", "BAD_PROGRAM 0", "not a .nnapi file"),
        ("wrong-state", "BAD_INPUT 0", "'calls': FLOAT32[1] needs a float[1]"),
        ("exceeded", "BAD_INPUT 0", "'kept rows' exceeds its bound of 3"),
        ("no-entry", "BAD_INPUT 0", "no entry 'ad'; the entries are [add, pair, cut, draw]"),
        ("no-fit", "BAD_INPUT 0", "pair takes ['x': FLOAT32[2, 8]]"),
        ("closed", "the session", "is closed"),
    ],
)
def test_exceptions_give_the_reason(found, case, start, words):
    assert found[case].startswith(start) and words in found[case]
