"""`Session`, on every runtime."""

import dataclasses
import gc
import json
import subprocess
import sys
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnconv
from nnconv import ExecutionError, InputError, Session
from nnconv.backend_nnapi.api import is_bundled
from nnconv.backend_nnapi.binding import Binding
from nnconv.backend_nnapi.calls import describe_calls
from nnconv.runtime import api as runtime_api
from nnconv.runtime.devices.base import DeviceError
from nnconv.runtime.devices.reference import ReferenceDevice
from nnconv.spec.diagnostics import CompilationRecord, ExecutionMode
from nnconv.spec.enums import Op, Preference, Priority, ResultCode
from tests.program import samples
from tests.program.samples import WEIGHTS, branch_and_loop, dense, running_total

X = np.arange(8, dtype=np.float32).reshape(1, 8)
Y = np.maximum(X @ WEIGHTS.T, 0)
ONES = {"x": np.ones(3, np.float32)}


def saved(program, folder):
    program.save(folder / "model.nnapi")
    return nnconv.load(folder / "model.nnapi")


@pytest.fixture
def calls(monkeypatch):
    """The name and arguments of each call that is made on a library."""
    made, call = [], Binding._call

    def record(self, function, pointer, *values):
        made.append((function.name, *values))
        return call(self, function, pointer, *values)

    monkeypatch.setattr(Binding, "_call", record)
    return made


def counted(calls):
    return Counter(name for name, *_ in calls)


@pytest.mark.parametrize("from_file", [False, True])
def test_everything_that_a_program_can_hold(runtime, tmp_path, from_file):
    program = saved(samples.everything(), tmp_path) if from_file else samples.everything()
    with Session(program, **runtime) as session:
        results = [session.run(samples.EVERYTHING_INPUTS) for _ in range(2)]
    for run, outputs in enumerate(results, 1):
        expected = samples.everything_outputs(run)
        assert list(outputs) == list(expected)
        for name, array in expected.items():
            np.testing.assert_array_equal(outputs[name], array, strict=True)


@pytest.mark.parametrize(("flag", "factor"), [(True, 3), (False, -1)])
def test_if_and_while(runtime, flag, factor):
    outputs = Session(branch_and_loop(), **runtime).run({"x": [1, 2], "flag": flag, "times": 4})
    assert outputs["y"].tolist() == [16 * factor, 32 * factor]


def test_constants_that_are_not_contiguous(runtime):
    session = Session(dense(np.asfortranarray(WEIGHTS)), **runtime)
    gc.collect()
    assert (session.run({"x": X})["y"] == Y).all()


def test_state_is_kept_until_reset_and_results_stay_as_they_were(runtime):
    session = Session(running_total(), **runtime)
    results = [session.run(ONES), session.run(ONES)]
    with pytest.raises(InputError):
        session.run({"x": np.ones(4, np.float32)})
    results.append(session.run(ONES))
    session.reset()
    results.append(session.run(ONES))
    assert [result["y"][0] for result in results] == [11, 12, 13, 11]


def test_threads_take_turns():
    session = Session(running_total())
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: session.run(ONES)["y"][0], range(200))
    assert sorted(totals) == list(range(11, 211))


@pytest.mark.parametrize(
    ("level", "compute", "executions"),
    [
        (27, "startCompute", 2),
        (28, "startCompute", 2),
        (29, "burstCompute", 2),
        (30, "burstCompute", 2),
        (31, "burstCompute", 1),
    ],
)
def test_each_level_gets_its_own_calls_and_all_is_freed(
    old_libraries, tmp_path, calls, caplog, level, compute, executions
):
    options = {"priority": "high", "timeout": 60, "cache_dir": tmp_path, "relax_float16": True}
    with Session(saved(dense(), tmp_path), library=old_libraries[level], **options) as session:
        for _ in range(2):
            assert (session.run({"x": X})["y"] == Y).all()
    count = counted(calls)
    assert (count[f"Execution_{compute}"], count["Execution_create"]) == (2, executions)
    assert count["Memory_createFromFd"] == count["Model_setOperandValueFromMemory"] == (level > 30)
    assert count["Event_free"] == count["Execution_startCompute"]
    for kind in "Memory", "Model", "Compilation", "Burst", "Execution":
        made = sum(count[name] for name in count if name.startswith(f"{kind}_create"))
        assert count[f"{kind}_free"] == made
    needs = {"priority": 30, "timeout": 30, "cache_dir": 29, "relax_float16": 28}
    ignored = {message.split()[0] for message in caplog.messages}
    assert ignored == {option for option in needs if needs[option] > level}


def test_what_an_old_runtime_cannot_do(old_libraries):
    with pytest.raises(ExecutionError, match="needs API level 30, and this runtime has 29"):
        Session(branch_and_loop(), library=old_libraries[29])
    with pytest.raises(ExecutionError, match="that needs API level 29"):
        Session(dense(), library=old_libraries[28], device="npu")
    with pytest.raises(ExecutionError, match="has no diagnostics"):
        Session(dense(), library=old_libraries[30], diagnostics=True)


def test_options_reach_the_runtime(host_library, tmp_path, calls):
    options = {"compile_timeout": 90, "timeout": 60, "loop_timeout": 0.5, "burst": False}
    options |= {"preference": "Low-Power", "priority": "LOW", "cache_dir": tmp_path / "new"}
    Session(dense(), library=host_library.parent, **options).run({"x": X})
    given = {name: values[1:] for name, *values in calls}
    assert given["Compilation_setPreference"] == [Preference.LOW_POWER]
    assert given["Compilation_setPriority"] == [Priority.LOW]
    assert given["Compilation_setTimeout"] == [90 * 10**9]
    assert given["Execution_setTimeout"] == [60 * 10**9]
    assert given["Execution_setLoopTimeout"] == [5 * 10**8]
    assert given["Compilation_setCaching"][0] == str(tmp_path / "new")
    assert {"Execution_compute", "Model_free"} <= given.keys()
    assert (tmp_path / "new").is_dir()


def test_the_cache_token_follows_the_weights(host_library, tmp_path, calls):
    for weights, relax in (WEIGHTS, False), (WEIGHTS, False), (-WEIGHTS, False), (WEIGHTS, True):
        Session(dense(weights), library=host_library, cache_dir=tmp_path, relax_float16=relax)
    tokens = [call[-1] for call in calls if call[0] == "Compilation_setCaching"]
    assert tokens[0] == tokens[1]
    assert len(set(tokens)) == 3


def test_a_support_library(host_library, tmp_path, calls):
    (tmp_path / "vendor.c").write_text(
        "#include <dlfcn.h>\n"
        "void *ANeuralNetworks_getSLDriverImpl(void) {\n"
        f"  void *real = dlopen({json.dumps(str(host_library))}, RTLD_NOW);\n"
        "  return ((void *(*)(void))dlsym(real, __func__))();\n"
        "}\n"
    )
    command = ["cc", "-shared", "-fPIC", "vendor.c", "-o", "vendor.so", "-ldl"]
    subprocess.run(command, cwd=tmp_path, check=True)
    session = Session(dense(), library=tmp_path / "vendor.so", diagnostics=True)
    assert (session.run({"x": X})["y"] == Y).all()
    assert len(session.diagnostics) == 2
    assert "Compilation_create" not in counted(calls)


def test_each_session_gets_its_own_records(our_runtime):
    first = Session(dense(), diagnostics=True, measure_timing=True, **our_runtime)
    second = Session(running_total(), diagnostics=True, **our_runtime)
    first.run({"x": X})
    compiled, ran = first.diagnostics
    assert isinstance(compiled, CompilationRecord)
    assert ran.execution_mode is ExecutionMode.BURST
    assert first.durations == (ran.hardware_time_ns / 1e9, ran.driver_time_ns / 1e9)
    assert (len(second.diagnostics), second.durations) == (1, None)


def test_weights_are_not_copied_to_build_the_model(tmp_path, monkeypatch):
    program = saved(dense(np.ones((1000, 1000), np.float32)), tmp_path)
    monkeypatch.setattr(ReferenceDevice, "prepare", lambda _, model, options: model)
    tracemalloc.start()
    Session(program)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_000_000


class Accelerator(ReferenceDevice):
    name = "npu"

    def supported_operations(self, model):
        return [operation.code != Op.RELU for operation in model.operations]

    def prepare(self, model, options):
        raise DeviceError(ResultCode.DEAD_OBJECT, f"crashed on {options.threads} threads")


def test_a_failing_device_is_named_with_the_others(monkeypatch):
    monkeypatch.setattr(
        runtime_api, "available_devices", lambda: [ReferenceDevice(), Accelerator()]
    )
    with pytest.raises(ExecutionError, match=r"npu failed.*RELU in 'gate'.*--device.*reference"):
        Session(dense(), device="npu")
    with pytest.raises(ExecutionError, match=r"npu failed.*on 3 threads \(DEAD_OBJECT\).*--device"):
        Session(running_total(), device="NPU", threads=3)


def test_several_devices_are_compiled_for_and_no_other(host_library, calls, monkeypatch):
    Session(dense(), library=host_library, device=["nnconv-reference", "NNCONV-reference"])
    assert [len(call[2]) for call in calls if call[0] == "Compilation_createForDevices"] == [1]
    devices = [Accelerator(), ReferenceDevice(), type("Gpu", (Accelerator,), {"name": "gpu"})()]
    monkeypatch.setattr(Accelerator, "prepare", ReferenceDevice.prepare)
    monkeypatch.setattr(runtime_api, "available_devices", lambda: devices)
    session = Session(dense(), device=["npu", "nnconv-reference"])
    assert session.device is None and (session.run({"x": X})["y"] == Y).all()
    with pytest.raises(ExecutionError, match=r"devices npu and gpu failed.*they cannot run RELU"):
        Session(dense(), device=["npu", "gpu"])


def test_a_phone_with_only_the_reference_device_gets_a_notice(monkeypatch, caplog):
    monkeypatch.setattr(ReferenceDevice, "name", "nnapi-reference")
    monkeypatch.setattr(runtime_api, "available_devices", lambda: [ReferenceDevice()])
    assert Session(dense()).device == "nnapi-reference"
    assert "the only NNAPI device here is nnapi-reference" in caplog.text


def test_among_a_phones_devices_a_timeout_needs_a_name(monkeypatch):
    monkeypatch.setattr(
        runtime_api, "available_devices", lambda: [Accelerator(), ReferenceDevice()]
    )
    with pytest.raises(InputError, match="choose from npu, nnconv-reference"):
        Session(dense(), timeout=1)


def test_a_loop_timeout(runtime):
    session = Session(branch_and_loop(), loop_timeout=0.05, **runtime)
    with pytest.raises(ExecutionError, match="MISSED_DEADLINE"):
        session.run({"x": [1, 2], "flag": True, "times": 2**30})


def test_android_is_detected(monkeypatch):
    assert is_bundled("auto", None)
    monkeypatch.setattr(sys, "getandroidapilevel", lambda: 24, raising=False)
    tried = []

    def refuse(name):
        tried.append(name)
        raise OSError("not found")

    monkeypatch.setattr("ctypes.CDLL", refuse)
    with pytest.raises(ExecutionError, match="cannot load the NNAPI library"):
        Session(dense())
    assert tried[0] == "libneuralnetworks.so"
    assert tried[1].startswith("/apex/com.android.neuralnetworks/lib")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"z": X}, r"no input 'z', the input 'x' is missing; the model takes 'x': float32\[1, 8\]"),
        (X, "inputs are a dict by name"),
        ({"x": X[0]}, r"must be float32\[1, 8\], but is float32\[8\]"),
        ({"x": X.astype(np.int32)}, r"must be float32\[1, 8\], but is int32"),
    ],
)
def test_bad_inputs(inputs, message):
    with pytest.raises(InputError, match=message):
        Session(dense()).run(inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "gpu"}, "one of auto, nnapi, bundled"),
        ({"backend": "bundled", "library": "x.so"}, "takes no library"),
        ({"device": "npu"}, "the devices are nnconv-reference"),
        ({"preference": "fast"}, "one of low-power, fast-single-answer, sustained-speed"),
        ({"timeout": float("nan")}, "positive number of seconds"),
        ({"threads": 0}, "from 1 up"),
        ({"cache_dir": __file__}, "as the cache folder"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        Session(dense(), **options)


def test_other_misuse():
    with pytest.raises(InputError, match="takes a Program"):
        Session("model.nnapi")
    with pytest.raises(ExecutionError, match="is not an NNAPI library"):
        Session(dense(), library=np.linalg._umath_linalg.__file__)
    carrier = dataclasses.replace(dense(), carries_integers=True)
    with pytest.raises(InputError, match="carries integers in float32"):
        Session(carrier, relax_float16=True)
    with Session(dense()) as session:
        pass
    with pytest.raises(ExecutionError, match="closed"):
        session.run({"x": X})


def test_the_calls_as_text():
    lines = [line.removeprefix("ANeuralNetworksModel_") for line in describe_calls(dense())]
    assert lines[:4] == [
        "create(&model0)",
        "addOperand(model0, TENSOR_FLOAT32[1, 8])  // operand 0",
        "addOperand(model0, TENSOR_FLOAT32[6, 8])  // operand 1",
        "setOperandValue(model0, 1, <192 bytes>)",
    ]
    assert lines[-3:] == [
        "addOperation(model0, RELU, {4}, {5})",
        "identifyInputsAndOutputs(model0, {0}, {5})",
        "finish(model0)",
    ]
    text = "\n".join(describe_calls(samples.everything()))
    assert "TENSOR_QUANT8_ASYMM[40] scale=0.5 zero_point=128)" in text
    assert "{0, {0.25, 0.5}})" in text
    assert text.count("setOperandValueFromModel(model2, ") == 2


def test_loading_and_running_import_only_numpy(tmp_path):
    dense().save(tmp_path / "model.nnapi")
    script = (
        "import sys; before = set(sys.modules); import nnconv; "
        "nnconv.Session(nnconv.load(sys.argv[1])).run({'x': [[0] * 8]}); "
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    )
    command = [sys.executable, "-c", script, tmp_path / "model.nnapi"]
    imported = set(subprocess.check_output(command, text=True).split())
    assert {name for name in imported - sys.stdlib_module_names if name[0] != "_"} == {
        "nnconv",
        "numpy",
    }
