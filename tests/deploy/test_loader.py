"""The C loader by itself: where it opens programs from, its boundary steps, and bad files."""

import ctypes
import re
from itertools import product

import numpy as np
import pytest

from nnconv import InputError, Session, load
from nnconv.deploy.project import TEMPLATE
from nnconv.program.boundary import from_operand, to_operand
from nnconv.program.layout import ELEMENT_TYPES
from nnconv.program.model import Port, Program
from nnconv.program.steps import Cast, Dequantize, Quantize, Reshape, Shift, Transpose
from nnconv.spec import capi
from nnconv.spec.enums import FeatureLevel, Op
from nnconv.spec.graph import DTYPES, TENSOR_CODES, OperandType
from tests.conftest import need_program
from tests.deploy.loader import Loader, LoaderError
from tests.deploy.tools import HERE, STRICT, build_echo_library, read_outputs, succeed, write_inputs
from tests.program import samples, samples_2
from tests.program.damage import DAMAGED
from tests.program.samples import F32, I8, I32, U8

F16, F64 = np.dtype(np.float16), np.dtype(np.float64)
CODES = {DTYPES[code]: code for code in sorted(TENSOR_CODES)}
CPUS = {"aarch64-linux-gnu": "qemu-aarch64", "arm-linux-gnueabihf": "qemu-arm"}


@pytest.fixture(scope="module")
def shared_loader(tmp_path_factory):
    path = tmp_path_factory.mktemp("loader") / "libnnconv.so"
    flags = "-O2", "-s", "-shared", "-fPIC"
    succeed(need_program("cc"), *STRICT, *flags, TEMPLATE / "nnconv.c", "-ldl", "-o", path)
    return path


@pytest.fixture
def loader(shared_loader, echo_library):
    return Loader(shared_loader, echo_library)


def through(source, operand, result):
    """A program whose operand comes back as it went in, between the two ports."""
    graph, type_ = samples.Graph(), OperandType(CODES[operand.dtype], operand.shape)
    model = graph.model(graph.apply(Op.ABS, [graph.input(type_)], type_))
    return Program(model, FeatureLevel.FL1, (source,), (result,))


@pytest.fixture
def agree(loader, tmp_path):
    """Check that C and Python make the same bytes of each array, or both refuse it."""

    def agree(arrays, inward, operand, outward, result):
        source = Port("x", arrays[0].shape, arrays[0].dtype, steps=inward)
        program = through(source, operand, Port("y", result.shape, result.dtype, steps=outward))
        program.save(tmp_path / "m.nnapi")
        for array in arrays:
            opened = loader.open_path(tmp_path / "m.nnapi")
            try:
                expected = from_operand(program.outputs[0], to_operand(source, array))
            except InputError:
                with pytest.raises(LoaderError, match="does not fit"):
                    loader.run_once(opened, program, [array])
            else:
                (actual,) = loader.run_once(opened, program, [array])
                assert actual.tobytes() == expected.tobytes(), (array, actual, expected)

    return agree


def edge_values(dtype):
    powers = [2**bits for bits in (0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64)]
    whole = {sign * (power + step) for power in powers for step in (-1, 0, 1) for sign in (1, -1)}
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.array(
                [*whole, -0.0, 0.5, -1.5, 65519.99, 65520, 1e39, np.inf, np.nan], float
            ).astype(dtype)
    limits = range(2) if dtype.kind == "b" else range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
    return np.array([value for value in sorted(whole) if value in limits], dtype)


@pytest.mark.parametrize("outer", ELEMENT_TYPES, ids=str)
def test_casts_agree_with_python_at_every_edge(agree, outer):
    for inner, bounds in product((I32, F32, F16, U8, np.dtype(bool)), (None, (-128, 2**24))):
        one, operand = np.empty(1, outer), np.empty(1, inner)
        agree(edge_values(outer)[:, None], (Cast(inner, bounds),), operand, (), operand)
        agree(edge_values(inner)[:, None], (), operand, (Cast(outer, bounds),), one)


def test_float16_rounds_as_numpy_does(agree):
    halves = np.arange(2**16, dtype=np.uint16).view(F16)
    halves = halves[np.isfinite(halves)]
    agree([halves], (), halves, (Cast(F32),), halves.astype(F32))
    ordered = np.sort(halves).astype(F64)
    ties = (ordered[1:] + ordered[:-1]) / 2
    near = np.concatenate([ties, np.nextafter(ties, 1e9), np.nextafter(ties, -1e9), [1e-300]])
    agree([near], (Cast(F16),), near.astype(F16), (), near.astype(F16))


@pytest.mark.parametrize("dtype", [U8, I8, np.dtype(np.int16), np.dtype(np.uint16)], ids=str)
@pytest.mark.parametrize("scale", [0.5, 0.0123])
def test_quantizing_agrees_with_python(agree, dtype, scale):
    real = np.float32([*np.arange(-600, 600) * scale / 2, 1e30, -1e38, np.inf, -np.inf])
    inward, outward = (Quantize(dtype, scale, 3),), (Dequantize(scale, 3),)
    agree([real, real * np.nan], inward, np.empty(real.shape, dtype), outward, real)


def test_layout_steps_agree_with_python(agree):
    random = np.random.default_rng(0)
    for rank, dtype in product(range(10), (I8, F16, F32)):
        array = random.integers(-99, 99, random.integers(1, 4, rank)).astype(dtype)
        axes = tuple(random.permutation(rank).tolist())
        inward = Transpose(axes), Reshape((array.size,))
        outward = Reshape(array.shape), Transpose(axes), Transpose(axes)
        agree(
            [np.asarray(array)],
            inward,
            array.ravel(),
            outward,
            array.transpose(axes).transpose(axes),
        )
    codes = np.arange(-128, 128, dtype=I8)
    agree([codes], (Shift(U8),), codes.view(U8), (), codes.view(U8))
    empty, one = np.empty((0, 3), F32), np.empty(1, F32)
    agree([empty], (Reshape((1,)),), one, (), one)
    agree([np.ones(1, F32)], (), one, (Reshape((3, 0)), Transpose((1, 0))), empty)


@pytest.mark.parametrize("offset", [0, 4, 1, 16384 + 12, 65536 + 4])
def test_a_program_inside_another_file_or_in_memory(shared_loader, host_library, tmp_path, offset):
    loader, program = Loader(shared_loader, host_library), samples.dense()
    program.save(tmp_path / "m.nnapi")
    content = (tmp_path / "m.nnapi").read_bytes()
    (tmp_path / "app.apk").write_bytes(bytes(offset) + content + b"more")
    with (tmp_path / "app.apk").open("rb") as file:
        mapped = loader.open_descriptor(file.fileno(), offset, len(content))
        with pytest.raises(LoaderError, match="cut short"):
            loader.open_descriptor(file.fileno(), offset, len(content) + 2**20)
    memory = np.fromfile(tmp_path / "app.apk", U8)[offset:-4]
    x = np.arange(8, dtype=F32)[None]
    for opened in mapped, loader.open_memory(memory):
        (y,) = loader.run_once(opened, program, [x])
        np.testing.assert_array_equal(y, np.maximum(x @ samples.WEIGHTS.T, 0))


class HeapFigures(ctypes.Structure):
    _fields_ = (("figures", ctypes.c_size_t * 10),)


def heap_in_use():
    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc 2.33")
    mallinfo.restype = HeapFigures
    figures = mallinfo().figures
    return figures[4] + figures[7]  # in mapped blocks, and in the arena


def test_the_weights_are_not_copied_to_the_heap(loader, tmp_path):
    samples.dense(np.ones((1024, 2048), F32)).save(tmp_path / "m.nnapi")
    memory = np.fromfile(tmp_path / "m.nnapi", U8)
    before = heap_in_use()
    for opened in loader.open_path(tmp_path / "m.nnapi"), loader.open_memory(memory):
        session = loader.session(opened)
        assert heap_in_use() - before < memory.size / 100
        loader.c.nnconv_session_free(session)
        loader.c.nnconv_close(opened)


@pytest.mark.slow
def test_constants_past_four_gigabytes(runner, host_library, tmp_path):
    graph, shape = samples.Graph(), (2**16, 4200)
    row = graph.input(samples.i32(1))
    tables = [
        graph.constant(samples.f32(*shape), np.broadcast_to(F32.type(n), shape)) for n in range(5)
    ]
    rows = [graph.apply(Op.EMBEDDING_LOOKUP, [row, each], samples.f32(1, 4200)) for each in tables]
    outputs = tuple(Port(str(n), (1, 4200), F32) for n in range(5))
    program = Program(graph.model(*rows), FeatureLevel.FL1, (Port("row", (1,), I32),), outputs)
    last = {"row": np.int32([shape[0] - 1])}
    arguments = write_inputs(tmp_path, program, [last])
    try:
        succeed(runner, *arguments, "-o", tmp_path / "out", "--library", host_library)
        in_python = Session(load(arguments[0])).run(last)
    finally:
        arguments[0].unlink()
    for name, values in read_outputs(tmp_path / "out", program).items():
        assert (values == int(name)).all() and (in_python[name] == int(name)).all()


@pytest.mark.parametrize("case", DAMAGED, ids=lambda case: case.name)
def test_a_damaged_file_is_refused(loader, tmp_path, case):
    content = np.frombuffer(case.content(tmp_path), U8)
    with pytest.raises(LoaderError, match=r"damaged|newer|not a \.nnapi file"):
        loader.open_memory(content)


def test_its_functions_have_the_levels_and_slots_of_the_spec():
    rows = re.findall(r"^ +F\(_?(\w+), (\d+), (-?\d+),", (TEMPLATE / "nnconv.c").read_text(), re.M)
    slots = {function.name: slot for slot, function in enumerate(capi.SUPPORT_LIBRARY_TABLE)}
    assert len(rows) > 40
    for name, level, slot in rows:
        assert (int(level), int(slot)) == (capi.FUNCTIONS[name].level, slots.get(name, -1))


@pytest.fixture(scope="module")
def fuzzer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    sanitize = "-g", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"
    succeed(need_program("cc"), *STRICT, *sanitize, HERE / "fuzz.c", "-ldl", "-o", folder / "fuzz")
    samples.everything().save(folder / "a.nnapi")
    samples.branch_and_loop().save(folder / "b.nnapi")
    samples_2.everything().save(folder / "c.nnapi")
    return folder / "fuzz", *(folder / f"{name}.nnapi" for name in "abc")


@pytest.mark.parametrize("rounds", [5_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_mutated_files_upset_no_sanitizer(fuzzer, echo_library, rounds):
    fuzz, *programs = fuzzer
    output = succeed(fuzz, rounds, 1, *programs, LD_LIBRARY_PATH=echo_library.parent)
    refused, ran = map(int, output.split())
    assert refused > rounds / 5 and ran > rounds / 10


@pytest.mark.parametrize("compiler", ["cc", *(f"{target}-gcc" for target in CPUS)])
def test_it_is_small_as_a_shared_library(compiler, tmp_path):
    flags = "-O2", "-s", "-shared", "-fPIC", "-Wl,-z,max-page-size=16384,-z,noseparate-code"
    library = tmp_path / "libnnconv.so"
    succeed(need_program(compiler), *STRICT, *flags, TEMPLATE / "nnconv.c", "-ldl", "-o", library)
    assert library.stat().st_size < 64_000


@pytest.mark.parametrize("target", CPUS)
def test_arm_makes_the_same_calls_and_bytes(runner, echo_library, tmp_path, target):
    compiler, qemu = need_program(f"{target}-gcc"), need_program(CPUS[target])
    cross, sources = tmp_path / "nnconv-run", (TEMPLATE / "nnconv.c", TEMPLATE / "run.c")
    succeed(compiler, *STRICT, "-O2", *sources, "-ldl", "-o", cross)
    arguments = write_inputs(tmp_path, samples.everything(), [samples.EVERYTHING_INPUTS] * 2)
    arguments += ["--frames", 2, "--timeout", 9, "--cache-dir", "cache"]
    commands = {
        "host": [runner, "--library", echo_library],
        "arm": [
            qemu,
            "-L",
            f"/usr/{target}",
            cross,
            "--library",
            build_echo_library(compiler, tmp_path),
        ],
    }
    host, arm = (
        (
            succeed(*command, *arguments, "-o", tmp_path / name, TRACE_NNAPI=1),
            [path.read_bytes() for path in sorted((tmp_path / name).iterdir())],
        )
        for name, command in commands.items()
    )
    assert arm == host
    assert "Model_setOperandValueFromMemory" in host[0] and len(host[1]) == 3


@pytest.mark.parametrize("new_content", [b"", None])
def test_a_file_that_is_overwritten_gives_an_error(loader, tmp_path, new_content):
    samples.dense().save(tmp_path / "m.nnapi")
    samples.dense(-samples.WEIGHTS).save(tmp_path / "new.nnapi")
    opened = loader.open_path(tmp_path / "m.nnapi")
    session = loader.session(opened)
    content = (tmp_path / "new.nnapi").read_bytes() if new_content is None else new_content
    (tmp_path / "m.nnapi").write_bytes(content)
    with pytest.raises(LoaderError, match="overwritten while in use"):
        loader.run(session, [np.zeros(8, F32)], [np.zeros(6, F32)])
    loader.c.nnconv_session_free(session)
    loader.c.nnconv_close(opened)
