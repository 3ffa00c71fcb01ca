"""What format version 2 adds, in the C loader, and what its runs cost."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from nnconv import Session, convert, load
from nnconv.deploy.header import model_header
from nnconv.program.model import Port, Program, State
from nnconv.program.packed import Encoding, Numbers, Packed
from nnconv.program.steps import Reshape
from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.graph import OperandType
from tests.conftest import need_program
from tests.deploy.tools import HERE, STRICT, call, succeed, write_inputs
from tests.harness import onnx_model
from tests.program import samples, samples_2
from tests.program.samples import F32, f32
from tests.program.samples_2 import OFFSETS, X, Y, cut_inputs
from tests.program.test_version_2 import VERSION_2


@pytest.fixture
def run(runner, host_library, tmp_path):
    """Gives nnconv-run's result, and the outputs as flat arrays."""

    def run(program, frames, *flags, file=None):
        saved, *inputs = write_inputs(tmp_path, program, frames)
        flags = *flags, "--frames", len(frames), "--library", host_library
        result = call(runner, file or saved, *inputs, "-o", tmp_path / "out", *flags)
        ports = enumerate(() if result.returncode else program.outputs)
        return result, [np.fromfile(tmp_path / "out" / f"{n}.bin", p.dtype) for n, p in ports]

    return run


def test_the_entries_of_the_stored_file_share_their_state(run, tmp_path):
    entries, state = samples_2.everything().entries, ("--state", tmp_path / "state")
    _, (y,) = run(entries["add"], [{"x": X}] * 3, *state, file=VERSION_2)
    assert y.tolist() == Y[0].tolist() * 3
    sizes = (3, 2), (2, 1), (0, 2), (3, 1)
    frames = [cut_inputs(*each) for each in sizes]
    result, (parts,) = run(entries["cut"], frames, "--entry", "cut", *state, file=VERSION_2)
    assert result.stdout.splitlines() == [f"shape\t0\t{rows}\t{columns}" for rows, columns in sizes]
    expected = [
        (3 * 2**frame * Y.reshape(2, 3) + OFFSETS).T[:rows, :columns].ravel()
        for frame, (rows, columns) in enumerate(sizes)
    ]
    assert parts.tolist() == np.concatenate(expected).tolist()
    assert np.fromfile(state[1], F32).tolist() == [*(48 * Y.reshape(2, 3).T).ravel(), 3]


def test_errors_name_the_bound_and_the_entries(run):
    result, _ = run(samples_2.cutting(), [cut_inputs(1, 7)])
    assert "'kept columns' exceeds its bound of 2" in result.stderr
    result, _ = run(samples_2.adding(), [{"x": X}], "--entry", "ad", file=VERSION_2)
    assert "no entry 'ad'; there are: add, pair, cut, draw" in result.stderr


def test_noise_has_the_bytes_of_session_and_may_be_fed(run, tmp_path):
    program, frames, seed = samples_2.drawing(50_000), [{"gain": np.float32([1])}] * 2, 2**64 - 3
    session = Session(program, seed=seed)
    expected = [session.run(frame) for frame in frames]
    _, outputs = run(program, frames, "--seed", seed)
    for port, actual in zip(program.outputs, outputs, strict=True):
        assert actual.tobytes() == b"".join(each[port.name].tobytes() for each in expected)
    np.arange(50_000, dtype=F32).tofile(tmp_path / "noise")
    _, outputs = run(program, frames[:1], *("--noise", tmp_path / "noise") * 2)
    assert outputs[1].tolist() == list(range(50_000))


def packings():
    """Each with its weights, worked out here."""
    random = np.random.default_rng(0)
    for encoding in Encoding.UINT2, Encoding.UINT4, Encoding.UINT8, Encoding.UINT16:
        codes = random.integers(0, 2**encoding.bits, (3, 5, 7))
        scales, zeros = np.float32(random.normal(size=(3, 1, 7))), random.integers(0, 4, (3, 1, 7))
        arrays = Numbers.of(encoding, codes), 5, 7, Numbers.of(Encoding.FLOAT32, scales)
        yield Packed(*arrays, 2), np.float32(codes - 2) * scales
        yield Packed(*arrays, 0, Numbers.of(encoding, zeros)), np.float32(codes - zeros) * scales
        if encoding.bits <= 8:
            levels = np.float16(random.normal(size=2**encoding.bits))
            yield (
                Packed(*arrays, levels=Numbers.of(Encoding.FLOAT16, levels)),
                levels[codes] * scales,
            )
    values = np.float32(random.integers(-127, 127, (3, 5, 7)) / 64)
    for encoding in Encoding.FLOAT16, Encoding.BFLOAT16:
        yield Packed(Numbers.of(encoding, values)), values


def test_weights_are_widened_alike(run, tmp_path):
    graph, packed, expected = samples.Graph(), {}, []
    x, results = graph.input(f32(1)), []
    for (form, weights), code in product(packings(), ("TENSOR_FLOAT32", "TENSOR_FLOAT16")):
        type_ = OperandType(OperandCode[code], weights.shape)
        with np.errstate(over="ignore"):
            expected.append(weights.astype(type_.dtype).ravel())
        index = graph.constant(type_, np.zeros(weights.shape))
        packed[graph.operands[index]] = form
        flat = graph.constant(samples.i32(1), [weights.size])
        results.append(
            graph.apply(Op.RESHAPE, [index, flat], type_._replace(shape=(weights.size,)))
        )
    outputs = tuple(Port(str(n), each.shape, each.dtype) for n, each in enumerate(expected))
    model = graph.model(*results, graph.apply(Op.FLOOR, [x], f32(1)))
    ports = (Port("x", (1,), F32),), (*outputs, Port("y", (1,), F32))
    _, in_c = run(Program(model, FeatureLevel.FL3, *ports, packed=packed), [{"x": np.float32([1])}])
    in_python = Session(load(tmp_path / "m.nnapi")).run({"x": [1]}).values()
    for wanted, *found in zip(expected, in_c, in_python, strict=False):
        assert wanted.tobytes() == found[0].tobytes() == found[1].tobytes()


def calls_of(runner, echo_library, tmp_path, *flags, **settings):
    arguments = write_inputs(tmp_path, samples.dense(), [{"x": X}])
    flags = *flags, "-o", tmp_path / "out", "--library", echo_library
    return succeed(runner, *arguments, *flags, TRACE_NNAPI=1, **settings)


@pytest.mark.parametrize("level", [27, 28, 29, 30, 31])
def test_no_descriptor_reaches_nnapi_below_level_31(runner, echo_library, tmp_path, level):
    calls = calls_of(runner, echo_library, tmp_path, ECHO_LEVEL=level)
    assert ("Memory_createFromFd" in calls) == ("FromMemory" in calls) == (level == 31)


def test_several_devices_are_compiled_for_in_their_order(runner, echo_library, tmp_path):
    flags = "--device", "npu", "--device", "nnapi-reference", "--device", "npu"
    calls = calls_of(runner, echo_library, tmp_path, *flags, ECHO_DEVICES=3)
    assert "on 2: npu to nnapi-reference" in calls
    assert "ForDevices" not in calls_of(runner, echo_library, tmp_path, ECHO_DEVICES=3)


def test_a_run_allocates_nothing_and_copies_only_what_it_must(echo_library, tmp_path):
    graph = samples.Graph()
    x, total = graph.input(f32(256)), graph.input(f32(256))
    model = graph.model(*(graph.arithmetic(Op.ADD, x, total) for _ in range(2)))
    port = Port("x", (16, 16), F32, steps=(Reshape((256,)),))
    ports = (port,), (replace(port, steps=(Reshape((16, 16)),)),)
    program = Program(model, FeatureLevel.FL1, *ports, (State("total", np.zeros(256, F32)),))
    program.save(tmp_path / "m.nnapi")
    succeed(need_program("cc"), *STRICT, HERE / "counting.c", "-ldl", "-o", tmp_path / "counting")
    settings = {"LD_LIBRARY_PATH": echo_library.parent, "TRACE_NNAPI": 1}
    output = succeed(tmp_path / "counting", tmp_path / "m.nnapi", **settings)
    counts = [line for line in output.splitlines() if line[0].islower() and line != "then"]
    assert counts == [*["steady 0 0"] * 6, "moved 0 1024", "shared 0 2048", "pinned 0 3072"]
    assert output.partition("then")[0].count("Execution_create") == 2


def test_a_converted_model_with_a_bound_and_an_empty_input(run):
    inputs = {"past": np.zeros((2, 0), F32), "x": np.float32([[3, -1, 4, 1], [5, 9, -2, 6]])}
    text = "c = Concat<axis=1>(past, x) y = Compress<axis=1>(c, mask)"
    model = onnx_model(text, inputs | {"mask": np.ones(4, bool)})
    program = convert(model, input_shapes={"past": (2, 0)}, bounds={"y": 3})
    _, (y,) = run(program, [inputs | {"mask": np.array([True, False, True, False])}])
    assert y.tolist() == [3, 4, 5, -2]
    result, _ = run(program, [inputs | {"mask": np.ones(4, bool)}])
    assert "'y' exceeds its bound of 3" in result.stderr


def test_the_header_has_each_entry():
    lines = model_header(samples_2.everything()).splitlines()
    assert '#define MODEL_ENTRY_1_PAIR_NAME "pair"' in lines
    assert "#define MODEL_ENTRY_1_PAIR_INPUT_X_COUNT 16" in lines
    assert "#define MODEL_INPUT_X_COUNT 8" in lines
