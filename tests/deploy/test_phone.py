"""The commands that use a phone, through the real adb and a stand-in daemon."""

import json
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import onnx.parser
import pytest

import nnconv
from nnconv import hostlib
from nnconv.cli import main
from nnconv.deploy.phone import connect
from nnconv.program.model import Layer, Provenance
from nnconv.spec.drivers import load_driver
from nnconv.spec.enums import Op
from tests.deploy.adb_server import adb_server
from tests.deploy.tools import succeed
from tests.drivers.profiles import only, written
from tests.program import samples, samples_2
from tests.program.samples import AWKWARD_NAME


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def plug(tmp_path_factory, monkeypatch, echo_library):
    with adb_server(tmp_path_factory, monkeypatch) as plug:
        yield lambda library=echo_library, **options: plug(library, **options)


@pytest.fixture
def command(capsys, runner):
    """Gives the exit status, stdout and stderr."""

    def command(*arguments, runner=runner):
        with pytest.raises(SystemExit) as end:
            main([*map(str, arguments), "--runner", str(runner)])
        return end.value.code, *capsys.readouterr()

    return command


@pytest.fixture
def saved(tmp_path):
    def saved(program):
        program.save(tmp_path / "it's $(a) model.nnapi")
        return tmp_path / "it's $(a) model.nnapi"

    return saved


@pytest.fixture
def failure(command, saved):
    def failure(*flags, **options):
        status, output, errors = command("deploy", saved(samples.dense()), *flags, **options)
        assert (status, output) == (1, "")
        assert "fault in nnconv" not in errors
        return errors

    return failure


def relu(tmp_path):
    """One operation, which the echo library gets right for inputs from 0 up."""
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[1,4] x) => (float[1,4] y) {y = Relu(x)}'
    )
    onnx.save(model, tmp_path / "relu.onnx")
    return nnconv.convert(model)


def test_deploy_reports_each_device(plug, host_library, command, saved):
    pytest.importorskip("ai_edge_litert")
    daemon, program = plug(host_library), samples.everything()
    layers = (Layer(AWKWARD_NAME, "Loop"), *program.provenance[program.model].layers[1:])
    program = replace(program, provenance={program.model: Provenance(layers)})
    status, output, _ = command("deploy", saved(program), "--runs", 3, "--json")
    report = json.loads(output)
    reference, fast, chosen = report["devices"]
    assert (status, report["phone"]) == (0, "Stand-in (arm64-v8a, API level 33)")
    assert (reference["device"]["name"], reference["refused"]) == ("nnconv-reference", [])
    assert reference["errors"] == chosen["errors"] == {"total": 0, "mixed": 0, "same": 0}
    assert reference["timing"]["run_ms"]["count"] == 3 and reference["timing"]["compile_ms"] > 0
    assert {"layer": AWKWARD_NAME, "operator": "Loop", "operation": "WHILE", "count": 1} in fast[
        "refused"
    ]
    assert fast["timing"] is None and chosen["device"] is None
    assert not list(daemon.storage.iterdir())

    status, output, _ = command("deploy", saved(program), "--device", "nnconv-xnnpack")
    assert status == 1
    assert f"{AWKWARD_NAME!r}  Loop  WHILE" in output and "did not run" in output


def test_deploy_says_when_there_is_only_the_reference(plug, command, saved, tmp_path):
    plug()
    status, output, _ = command("deploy", saved(relu(tmp_path)))
    assert status == 0
    assert "only nnapi-reference" in output and "on hardware  median 1.000 ms" in output


def test_a_phone_that_names_no_devices(plug, command, saved, tmp_path):
    plug(hostlib.build(tmp_path, api_level=27)).properties["ro.build.version.sdk"] = "27"
    status, output, _ = command("deploy", saved(samples.dense()))
    assert status == 0 and "NNAPI's own choice" in output and "0 of full scale" in output
    status, output, _ = command("deploy", saved(samples.branch_and_loop()))
    assert status == 1 and "the program needs API level 30" in output


def test_deploy_measures_a_wrong_result(plug, command, saved, tmp_path):
    plug()
    np.save(tmp_path / "x.npy", np.float32([[-1, 4, 0, 2]]))
    flags = "--input", tmp_path / "x.npy", "--tolerance", 0.1
    status, output, _ = command("deploy", saved(relu(tmp_path)), *flags)
    assert status == 1
    assert "0.25 of full scale in 'y'" in output and "too large" in output


def test_devices_bench_and_verify(plug, command, saved, tmp_path):
    pytest.importorskip("onnxruntime")
    plug()
    status, output, errors = command("devices", "--json")
    assert json.loads(output) == [
        {"name": "nnapi-reference", "type": "cpu", "feature_level": 1000, "version": "echo"}
    ]
    assert "only NNAPI device" in errors
    program = saved(relu(tmp_path))
    status, output, _ = command("bench", program, "--phone", "--runs", 4, "--warmup", 2, "--json")
    report = json.loads(output)
    assert (len(report["warmup_ms"]), report["run_ms"]["count"]) == (2, 4)
    assert report["in_driver_ms"]["median"] == 2
    for first, expected in (1, 0), (-1, 1):
        np.save(tmp_path / "x.npy", np.float32([[first, 4, 0, 2]]))
        status, output, _ = command(
            "verify", tmp_path / "relu.onnx", program, "-i", tmp_path / "x.npy"
        )
        assert (status, "FAILED" in output) == (expected, bool(expected))


def test_an_option_that_the_phone_is_too_old_for_is_reported_once(plug, runner, tmp_path, caplog):
    daemon = plug(hostlib.build(tmp_path, api_level=29))
    with connect(runner=runner) as phone:
        session = phone.session(samples.dense(), priority="high")
        for _ in range(2):
            session.run({"x": np.zeros((1, 8), np.float32)})
    notice = f"on {daemon.serial}: priority is ignored: this NNAPI is too old for it"
    assert caplog.messages == [notice]


def test_a_session_keeps_state_and_checks_inputs(plug, host_library, runner):
    plug(host_library)
    x = {"x": np.float32([1, 2, 3]).astype(">f4")}
    with connect(runner=runner) as phone, phone.session(samples.running_total()) as session:
        assert [session.run(x)["y"].tolist() for _ in range(2)] == [[11, 22, 33], [12, 24, 36]]
        session.reset()
        assert session.run(x)["y"].tolist() == [11, 22, 33]
        with pytest.raises(nnconv.InputError, match=r"must be float32\[3\]"):
            session.run({"x": np.zeros(3)})
        with pytest.raises(nnconv.InputError, match="'x' is missing"):
            session.run({})


def test_names_stay_names_in_the_shell(plug, runner):
    plug()
    program, x = samples.dense(name=AWKWARD_NAME), np.arange(8, dtype=np.float32)[None]
    with connect(runner=runner) as phone:
        assert phone.session(program).run({AWKWARD_NAME: x})["y"].tolist() == x[:, :6].tolist()
        with pytest.raises(nnconv.ExecutionError) as error:
            phone.session(program, device=AWKWARD_NAME).run({AWKWARD_NAME: x})
    assert f"there is no device '{AWKWARD_NAME}'" in str(error.value)


def test_no_adb(failure, monkeypatch, tmp_path):
    for name in "PATH", "HOME", "ANDROID_HOME", "ANDROID_SDK_ROOT":
        monkeypatch.setenv(name, str(tmp_path))
    assert "adb was not found" in failure()


def test_choosing_among_devices(plug, failure, runner, monkeypatch):
    assert "no device is connected" in failure()
    first, second = plug(), plug()
    second.properties["ro.product.model"] = "Second"
    assert "several devices" in failure() and second.serial in failure()
    assert "device other is not connected" in failure("-s", "other")
    monkeypatch.setenv("ANDROID_SERIAL", second.serial)
    for serial, name in (None, "Second"), (first.serial, "Stand-in"):
        with connect(serial, runner) as phone:
            assert phone.name == name


def test_an_unauthorized_device(plug, failure):
    plug(authorized=False)
    assert "is unauthorized: unlock it" in failure()


def test_an_offline_device(plug, failure):
    plug().unplug()
    eventually(lambda: "offline" in succeed("adb", "devices"))
    assert "is offline: plug it in again" in failure()


def test_a_phone_that_is_too_old(plug, failure):
    plug().properties["ro.build.version.sdk"] = "26"
    assert "API level 26, and NNAPI came with 27" in failure()


def test_a_full_phone(plug, failure):
    plug().full = True
    assert "cannot push nnconv-run" in failure() and "No space left" in failure()


@pytest.mark.parametrize("moment", ["getprop", "/nnconv-run,", "--devices", "--time", "/0.bin,"])
def test_a_pulled_cable(plug, command, saved, tmp_path, moment):
    plug().unplug_at = moment
    status, output, errors = command("deploy", saved(relu(tmp_path)))
    assert (status, output) == (1, "")
    assert "was lost" in errors


def test_a_runner_that_crashes_or_is_missing(plug, failure, tmp_path):
    plug()
    assert "is not a file" in failure(runner=tmp_path / "runner")
    (tmp_path / "runner").write_text("#!/bin/sh\nkill -SEGV $$\n")
    assert "nnconv-run was ended by signal 11" in failure(runner=tmp_path / "runner")


@pytest.mark.parametrize("cause", [signal.SIGINT, signal.SIGKILL])
def test_our_files_are_removed_however_we_end(plug, runner, cause):
    daemon = plug()
    script = (
        "import sys; from nnconv.deploy.phone import connect\n"
        f"with connect(runner={str(runner)!r}): print(flush=True); sys.stdin.read()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        process.stdout.readline()
        assert list(daemon.storage.glob("*/nnconv-run"))
        process.send_signal(cause)
    eventually(lambda: not list(daemon.storage.iterdir()))


def test_a_profile_is_probed_over_adb_and_mended_by_a_program(plug, command, saved, tmp_path):
    true = written(tmp_path / "npu.json", only(RELU={"max_rank": 1}, ADD={"variable": [0]}))
    plug(hostlib.build(tmp_path, simulate=true))
    mine, device = tmp_path / "my.json", f"simulated:{true}"
    status, _, errors = command("drivers", "probe", "--device", device, "-o", mine)
    assert status == 0, errors
    probed = load_driver(mine).operations
    assert (set(probed), probed[Op.ADD].variable) == ({Op.ADD, Op.RELU}, (0,))

    written(mine, {"name": device, **only("RELU")})
    status, output, _ = command("deploy", saved(relu(tmp_path)), "--driver", mine, "--runs", 1)
    assert status == 0 and "narrowed RELU" in output
    assert load_driver(mine).operations[Op.RELU].max_rank == 1
    assert command("deploy", saved(relu(tmp_path)), "--driver", "armnn")[0] == 2


def test_entries_sizes_and_noise_reach_the_phone(plug, runner, host_library):
    program, gain = samples_2.everything(), {"gain": np.float32([2])}
    feeds = {"x": samples_2.X}, gain, samples_2.cut_inputs(2, 1), gain
    plug(host_library)
    with connect(runner=runner) as phone:
        sessions = phone.session(program, seed=5), nnconv.Session(program, seed=5)
        for feed in feeds:
            there, here = ({k: v.tolist() for k, v in s.run(feed).items()} for s in sessions)
            assert there == here


def test_deploy_tries_an_entry_on_several_devices(plug, command, saved, host_library):
    plug(host_library)
    pair = samples_2.adding("pair", batch=2).first_entry
    path = saved(replace(samples_2.adding(), others=(pair,)))
    flags = "--device", "nnconv-xnnpack", "--device", "nnconv-reference", "--runs", 1, "--json"
    status, output, _ = command("deploy", path, *flags, "--entry", "pair")
    (tried,) = json.loads(output)["entries"].values()
    assert status == 0
    assert tried["devices"][-1]["among"] == ["nnconv-xnnpack", "nnconv-reference"]
    assert tried["devices"][-1]["errors"]["y"] < 1e-6
