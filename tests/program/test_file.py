import gc
import os
import pickle
import random
import struct
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import nnconv
from nnconv.program.model import Port, State
from nnconv.program.steps import Cast, Reshape
from nnconv.spec.enums import Op
from tests.program import samples
from tests.program.damage import DAMAGED, directory_entry, in_section, sealed
from tests.program.samples import F32, f32

# Written by the first release from samples.everything(). It must never be written again.
VERSION_1 = Path(__file__).with_name("version-1.nnapi")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.nnapi"


def bytes_of(program, path):
    program.save(path)
    return path.read_bytes()


def assert_is_everything(program):
    original = samples.everything()
    for field in "inputs", "outputs", "notices", "options", "metadata", "feature_level":
        assert getattr(program, field) == getattr(original, field)
    kept, known = program.provenance[program.model], original.provenance[original.model]
    assert (kept.layers, kept.tensors) == (known.layers, known.tensors)
    with nnconv.Session(program) as session:
        for run in 1, 2:
            actual = session.run(samples.EVERYTHING_INPUTS)
            for name, expected in samples.everything_outputs(run).items():
                np.testing.assert_array_equal(actual[name], expected, strict=True)


def test_a_file_of_version_1_opens_whole_and_runs():
    assert_is_everything(nnconv.load(VERSION_1))


@pytest.mark.parametrize("read", [Path, str, Path.read_bytes])
def test_all_survives_saving_and_pickling(path, read):
    content = bytes_of(samples.everything(), path)
    loaded = nnconv.load(read(path))
    for program in loaded, pickle.loads(pickle.dumps(loaded)):
        assert_is_everything(program)
        assert bytes_of(program, path) == content
    assert bytes_of(samples.everything(), path) == content


def test_weights_are_mapped_and_outlive_their_path(path):
    content = bytes_of(samples.dense(), path)
    program = nnconv.load(path)
    samples.dense(-samples.WEIGHTS).save(path)
    weights = program.model.operands[1].value
    offset = program.file.offset_of(weights)
    assert offset % 64 == 0 and not weights.flags.writeable
    assert weights.tobytes() == content[offset:][: weights.nbytes] == samples.WEIGHTS.tobytes()
    assert os.pread(program.file.descriptor, 1 << 16, 0) == content
    assert program.file.offset_of(weights.copy()) is None


def test_a_dropped_program_closes_its_file(path):
    samples.dense().save(path)
    descriptor = nnconv.load(path).file.descriptor
    gc.collect()
    with pytest.raises(OSError, match="Bad file descriptor"):
        os.fstat(descriptor)


def summing(*weights):
    graph = samples.Graph()
    total = graph.input(f32(*weights[0].shape))
    for each in weights:
        total = graph.arithmetic(Op.ADD, total, graph.constant(f32(*each.shape), each))
    ports = [(Port(name, weights[0].shape, F32),) for name in "xy"]
    return replace(samples.dense(), model=graph.model(total), inputs=ports[0], outputs=ports[1])


def test_one_array_is_stored_once_and_its_other_views_apart(path):
    weights = np.arange(10_000, dtype=F32).reshape(100, 100)
    views = (
        weights,
        weights[:],
        weights.T,
        weights.T,
        weights[::-1],
        np.broadcast_to(weights[0], (100, 100)),
    )
    program = summing(*views)
    assert len(bytes_of(program, path)) // weights.nbytes == 4
    loaded = nnconv.load(path)
    assert (
        loaded.summary()["weight_bytes"] == program.summary()["weight_bytes"] == 4 * weights.nbytes
    )
    stored = [x.value for x in loaded.model.operands if x.value is not None and x.type.is_tensor]
    np.testing.assert_array_equal(stored, views)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_saving_makes_no_copy_of_the_weights(path, axes):
    weights = np.arange(3_000_000, dtype=F32).reshape(2, 3, -1).transpose(axes)
    program = summing(weights)
    samples.dense().save(path)
    tracemalloc.start()
    program.save(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < weights.nbytes / 4
    assert np.array_equal(nnconv.load(path).model.operands[1].value, weights)


def test_an_unknown_optional_section_is_skipped(path):
    content = bytes_of(samples.everything(), path)
    at = directory_entry(content, b"NOTE")
    assert nnconv.load(sealed(content[:at] + b"NEXT" + content[at + 4 :])).notices == ()


@pytest.mark.parametrize("case", DAMAGED, ids=lambda case: case.name)
def test_a_damaged_file_is_refused(path, case):
    path.write_bytes(case.content(path.parent))
    with pytest.raises(nnconv.ModelError, match=f"m.nnapi: .*{case.message}"):
        nnconv.load(path)


@pytest.mark.parametrize("tag", [b"PROV", b"NOTE", b"OPTS", b"META"])
def test_a_damaged_optional_section_is_refused(path, tag):
    content = in_section(tag, 0, 2**31)(bytes_of(samples.everything(), path))
    with pytest.raises(nnconv.ModelError, match=tag.decode()):
        nnconv.load(content)


def test_mutated_files_load_or_are_refused(path):
    content, choose, loaded = bytes_of(samples.everything(), path), random.Random(0), 0
    for _ in range(1000):
        mutant = bytearray(content)
        value = choose.choice(
            [0, 1, 2, 3, 11, 15, 64, 0x7FC00000, 2**32 - 1, choose.getrandbits(32)]
        )
        struct.pack_into("<I", mutant, 4 * choose.randrange(len(content) // 4), value)
        with suppress(nnconv.ModelError):
            loaded += "<Program" in repr(nnconv.load(sealed(mutant)))
    assert 100 < loaded < 900


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x08\x08\x12\x07pytorch", "ONNX model.*nnconv convert"),
        (b"\x1c\0\0\0TFL3\0\0", "TFLite model.*nnconv convert"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_other_files_are_named(content, message):
    with pytest.raises(nnconv.ModelError, match=message):
        nnconv.load(content)


def test_paths_that_cannot_be_read(tmp_path):
    for path, message in (tmp_path / "missing", "No such file"), (tmp_path, "Is a directory"):
        with pytest.raises(nnconv.ModelError, match=message):
            nnconv.load(path)


@pytest.mark.parametrize(
    "change",
    [
        {"inputs": ()},
        {"inputs": (Port("x", (1, 3), F32),)},
        {"inputs": (Port("x", (4,), F32, steps=(Reshape((3,)),)),)},
        {"outputs": (Port("y", (3,), F32, steps=(Cast(samples.I32),)),)},
        {"states": (State("total", np.zeros(3)),)},
    ],
)
def test_a_program_that_could_not_be_loaded_is_not_saved(path, change):
    with pytest.raises(nnconv.ModelError):
        replace(samples.running_total(), **change).save(path)
    assert not path.exists()
