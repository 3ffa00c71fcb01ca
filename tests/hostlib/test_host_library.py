"""The host library as C sees it, and under clients that know nothing of nnconv."""

import ctypes as ct
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from nnconv import ExecutionError, InputError
from nnconv.backend_nnapi.api import open_api
from nnconv.hostlib import build
from nnconv.spec import capi
from nnconv.spec.capi_types import OperandTypeStruct, ctypes_type
from nnconv.spec.enums import Op
from nnconv.spec.enums import OperandCode as Code
from nnconv.spec.enums import ResultCode as Result
from nnconv.spec.graph import OperandType
from tests.conftest import need_module, need_program
from tests.program.samples import f32, i32
from tests.runtime.client import INT32, Client, fails

HERE = Path(__file__).parent


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def symbols(library):
    listing = output_of(need_program("nm"), "-D", "--defined-only", library)
    return {line.split()[-1] for line in listing.splitlines() if "ANeuralNetworks" in line}


def test_the_exported_symbols(host_library):
    found = symbols(host_library)
    found.remove("ANeuralNetworks_getSLDriverImpl")
    assert sum(name.startswith("ANeuralNetworks") for name in found) == 75
    assert sum(name.startswith("SL_ANeuralNetworksDiagnostic") for name in found) == 26
    assert found == {function.symbol for function in capi.FUNCTIONS.values()}


@pytest.mark.parametrize("function", capi.FUNCTIONS.values(), ids=capi.FUNCTIONS)
def test_every_function_survives_null_pointers(host_library, function):
    call = ct.CDLL(host_library)[function.symbol]
    call.restype = ctypes_type(function.c_result)
    result = call(*(ctypes_type(c_type)() for c_type in function.c_types))
    if not function.parameters:
        assert result > 0
    elif function.value or function.void:
        assert not result
    else:
        assert result == Result.UNEXPECTED_NULL


def test_the_table_leads_to_the_exported_functions(host_library):
    library = ct.CDLL(host_library)
    library.ANeuralNetworks_getSLDriverImpl.restype = ct.POINTER(ct.c_int64)
    level, *slots = library.ANeuralNetworks_getSLDriverImpl()[:107]
    assert level == 1000008
    assert slots == [
        ct.cast(library[each.symbol], ct.c_void_p).value for each in capi.SUPPORT_LIBRARY_TABLE
    ]


def test_bad_pointers_and_codes_are_logged(host_library, caplog):
    library, model, compilation = ct.CDLL(host_library), ct.c_void_p(), ct.c_void_p(1)
    library.ANeuralNetworksModel_create(ct.byref(model))
    for struct in OperandTypeStruct(99), OperandTypeStruct(Code.TENSOR_FLOAT32, 2):
        assert library.ANeuralNetworksModel_addOperand(model, ct.byref(struct)) == Result.BAD_DATA
    assert "ANeuralNetworksModel_addOperand: 99 is not an operand code" in caplog.text
    null_of_length = library.ANeuralNetworksModel_setOperandValue(model, 0, None, ct.c_size_t(4))
    assert null_of_length == Result.UNEXPECTED_NULL
    unfinished = library.ANeuralNetworksCompilation_create(model, ct.byref(compilation))
    assert (unfinished, compilation.value) == (Result.BAD_STATE, None)
    assert library.ANeuralNetworksCompilation_finish(model) == Result.BAD_DATA
    library.ANeuralNetworksModel_free(model)
    library.ANeuralNetworksModel_free(model)
    assert library.ANeuralNetworksModel_finish(model) == Result.BAD_DATA


@pytest.mark.parametrize(("level", "count"), [(27, 23), (28, 24), (29, 47), (30, 66)])
def test_an_old_library_has_only_its_functions(old_libraries, level, count):
    assert len(symbols(old_libraries[level])) == count
    assert open_api("nnapi", old_libraries[level]).feature_level == level


@pytest.mark.parametrize(
    ("needed", "code", "type_"),
    [
        (28, Op.SUB, f32(4)),
        (29, Op.ADD, OperandType(Code.TENSOR_FLOAT16, (4,))),
        (30, Op.ADD, i32(4)),
    ],
)
def test_an_old_library_refuses_newer_operations(old_libraries, needed, code, type_):
    def finish(level):
        with Client(open_api("nnapi", old_libraries[level])) as nn:
            model = nn.operands(type_, type_, INT32, type_)
            nn.Model_addOperation(model, code, [0, 1, 2], [3])
            nn.finished(model, [0, 1, 2])

    finish(needed)
    with fails(Result.BAD_DATA):
        finish(needed - 1)


def test_an_old_library_passes_the_vectors_of_its_level(shared, old_libraries):
    replay = sys.executable, shared / "cts" / "replay.py", "--lib", old_libraries[28]
    files = sorted((shared / "cts" / "cases").glob("V1_[01]__*"))
    assert output_of(*replay, *files, "--max-level", "28").endswith(" passed, 0 failed\n")


def test_a_failed_build_keeps_the_earlier_library(tmp_path, monkeypatch):
    (tmp_path / "libneuralnetworks.so").write_text("earlier")
    with pytest.raises(InputError, match="begins with API level 27"):
        build(tmp_path, api_level=26)
    for compiler, message in ("no-such-cc", "cannot run the C compiler"), ("false", "false failed"):
        monkeypatch.setenv("CC", compiler)
        with pytest.raises(ExecutionError, match=message):
            build(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_c_program_runs_many_executions_in_constant_memory(host_library, tmp_path):
    program, rpath = tmp_path / "many", f"-Wl,-rpath,{host_library.parent}"
    output_of("cc", HERE / "many_executions.c", host_library, rpath, "-pthread", "-o", program)
    wrong, growth = map(int, output_of(program, env={}, cwd=tmp_path).split())
    assert wrong == 0
    # Under 100 bytes for each execution, so not one Python object with a dictionary.
    assert growth < 1_000_000


def test_a_python_without_nnconv_can_load_it(host_library, tmp_path):
    script = (
        "import ctypes, sys; count = ctypes.c_uint32(); "
        "print(ctypes.CDLL(sys.argv[1]).ANeuralNetworks_getDeviceCount(ctypes.byref(count)), "
        "count.value > 0)"
    )
    printed = output_of(sys.executable, "-IS", "-c", script, host_library, env={}, cwd=tmp_path)
    assert printed == "0 True\n"


def test_a_call_after_python_has_ended_is_harmless(host_library):
    script = (
        "import ctypes, sys; nn = ctypes.CDLL(sys.argv[1]); model = ctypes.c_void_p(); "
        "print(nn.ANeuralNetworksModel_create(ctypes.byref(model))); "
        "ctypes.CDLL(None).__cxa_atexit(nn.ANeuralNetworksModel_free, model, None)"
    )
    assert output_of(sys.executable, "-c", script, host_library) == "0\n"


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupted_callback_reports_failure(host_library, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    nn = Client(open_api("nnapi", host_library))
    assert nn.getDeviceCount() > 0
    monkeypatch.setattr("nnconv.hostlib.exports._Export.__call__", interrupted)
    with fails(Result.OP_FAILED):
        nn.getDeviceCount()


def test_pytorch_runs_unchanged(host_library):
    need_module("torch")
    environment = os.environ | {"LD_LIBRARY_PATH": str(host_library.parent)}
    printed = output_of(sys.executable, HERE / "torch_client.py", env=environment)
    float_error, quantized_error = map(float, printed.split())
    assert float_error < 1e-5
    assert quantized_error < 0.05


def write_sample(folder, target):
    """The last case of each file for each operation under test. Gives those operations."""
    operations, lines = set(), []
    for path in sorted(folder.glob("*.jsonl.gz")):
        with gzip.open(path, "rt") as file:
            cases = {json.loads(line)["main"]["operations"][-1]["op"]: line for line in file}
        operations.update(cases)
        lines += cases.values()
    with gzip.open(target, "wt", compresslevel=1) as file:
        file.writelines(lines)
    return operations


@pytest.fixture(scope="module")
def conformance_sample(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cts")
    assert write_sample(shared / "cts" / "cases", folder / "cases.jsonl.gz") == set(Op.__members__)
    return folder


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_sample_of_the_conformance_vectors(shared, host_library, conformance_sample, dynamic):
    replay = sys.executable, shared / "cts" / "replay.py", "--lib", host_library
    printed = output_of(*replay, conformance_sample, *["--dynamic-outputs"] * dynamic)
    assert printed.endswith(" passed, 0 failed\n")


def test_a_sample_of_the_invalid_graphs(shared, host_library):
    replay = sys.executable, shared / "cts" / "replay.py", "--lib", host_library
    assert (
        output_of(*replay, shared / "cts" / "invalid", "--every", "3") == "658 passed, 0 failed\n"
    )
