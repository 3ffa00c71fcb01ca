"""`nnconv hostlib`, `devices` and `bench`."""

import json

import numpy as np
import pytest

from nnconv.cli import main
from tests.program.samples import branch_and_loop, everything


@pytest.fixture
def nnconv(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        with pytest.raises(SystemExit) as ended:
            main(command.split())
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed.err if status else printed.out

    return run


def test_devices_of_the_bundled_executor(nnconv):
    header, first, *_ = nnconv("devices").splitlines()
    assert header.split() == ["name", "type", "feature", "level", "version"]
    assert first.split()[:3] == ["nnconv-reference", "cpu", "1000008"]


def test_devices_of_a_library(nnconv, old_libraries):
    assert nnconv("hostlib -o new/folder --api-level 29") == "new/folder/libneuralnetworks.so\n"
    first, *_ = json.loads(nnconv("devices --library new/folder --json"))
    assert (first["name"], first["feature_level"]) == ("nnconv-reference", 29)
    assert "Below API level 29" in nnconv(f"devices --library {old_libraries[28]}")
    assert "cannot load the NNAPI library" in nnconv("devices --library nowhere.so", status=1)


def test_hostlib_reports_as_json(nnconv):
    report = json.loads(nnconv("hostlib -o host --api-level 32 --simulate armnn --json"))
    assert report == {
        "file": "host/libneuralnetworks.so",
        "api_level": 31,
        "simulated_devices": ["simulated:armnn"],
    }
    assert "simulated:armnn" in nnconv(f"devices --library {report['file']}")


def test_a_project_reports_as_json(nnconv, tmp_path):
    nnconv("deploy model.nnapi --project app")
    (tmp_path / "app" / "run.c").write_text("mine")
    report = json.loads(nnconv("deploy model.nnapi --project app --json"))
    assert report == {"project": "app", "kept_edits": ["run.c"]}


def test_a_project_says_that_it_does_not_normalize(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["deploy", "model.nnapi", "--project", "app", "--mean", "127.5"])
    assert "convert --camera" in capsys.readouterr().err


def test_run_shows_diagnostics(nnconv):
    report = json.loads(nnconv("run model.nnapi -i samples.npz --each --diagnostics --json"))
    compilation, *runs = report["diagnostics"]
    assert (compilation["input_data_class"], len(runs)) == ("FLOAT32", 16)
    assert "execution_mode=SYNC" in nnconv("run model.nnapi --random --no-burst --diagnostics")


def test_bench(nnconv):
    everything().save("m.nnapi")
    report = json.loads(nnconv("bench m.nnapi --runs 5 --warmup 2 --json"))
    assert (report["device"], len(report["warmup_ms"])) == ("nnconv-reference", 2)
    hardware, driver, run = (report[f"{key}_ms"] for key in ("on_hardware", "in_driver", "run"))
    assert 0 < hardware["median"] <= driver["median"] <= run["median"] <= run["q3"] <= run["max"]
    assert hardware["count"] == run["count"] == 5
    labels = [line[:12].strip() for line in nnconv("bench m.nnapi --runs 1").splitlines()]
    assert labels == ["device", "compile", "warm-up", "run", "in driver", "on hardware"]


def test_bench_takes_inputs_and_options(nnconv):
    branch_and_loop().save("m.nnapi")
    np.savez("in.npz", x=np.float32([1, 2]), flag=True, times=2**30)
    assert "MISSED_DEADLINE" in nnconv("bench m.nnapi -i in.npz --loop-timeout 0.01", status=1)
    assert "there is no device 'npu'" in nnconv("bench m.nnapi --device npu", status=1)
