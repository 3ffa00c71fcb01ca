"""What format version 2 adds, saved, read and run by `Session`."""

import math
import pickle
import random
import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import nnconv
from nnconv import ExecutionError, InputError, Session
from nnconv.program.model import Count, Notice, Trim
from nnconv.program.noise import draw
from tests.program import samples, samples_2
from tests.program.damage import sealed
from tests.program.samples_2 import OFFSETS, X, Y, cut_inputs, cutting, drawing, everything

# Written from samples_2.everything() by the first release with this version. Never write it again.
VERSION_2 = Path(__file__).with_name("version-2.nnapi")
GAIN = {"gain": np.ones(1, np.float32)}


def saved(program, folder):
    program.save(folder / "m.nnapi")
    return (folder / "m.nnapi").read_bytes()


def assert_is_everything(program, **runtime):
    for name, entry in everything().entries.items():
        for field in "inputs", "outputs", "noise", "counts", "options", "hybrid_layers":
            assert getattr(program.entries[name], field) == getattr(entry, field)
    with Session(program, **runtime) as session:
        for _ in range(3):
            np.testing.assert_array_equal(session.run({"x": X})["y"], Y, strict=True)
        assert session.run({"x": X.repeat(2, 0)})["y"].tolist() == Y.repeat(2, 0).tolist()
        for factor, (rows, columns) in (3, (3, 2)), (6, (2, 1)), (12, (0, 2)):
            expected = (factor * Y.reshape(2, 3) + OFFSETS).T[:rows, :columns]
            part = session.run(cut_inputs(rows, columns))["part"]
            np.testing.assert_array_equal(part, expected, strict=True)
        session.run({"x": X}, entry="add")
        state = session.get_state()
        assert state["total"].tolist() == (25 * Y.reshape(2, 3).T).tolist()
        assert state["calls"].tolist() == [4]


def test_a_file_of_version_2_opens_whole_and_runs(runtime):
    assert_is_everything(nnconv.load(VERSION_2), **runtime)


def test_all_survives_saving_and_pickling(tmp_path):
    content = saved(everything(), tmp_path)
    loaded = nnconv.load(tmp_path / "m.nnapi")
    for program in everything(), loaded, pickle.loads(pickle.dumps(loaded)):
        assert_is_everything(program)
    assert saved(loaded, tmp_path) == content


def test_only_what_is_new_needs_version_2(tmp_path):
    plain = replace(samples_2.adding("main"), packed={})
    for program, version in (samples.everything(), 1), (plain, 1), (samples_2.adding("main"), 2):
        assert saved(program, tmp_path)[8] == program.summary()["format_version"] == version
    assert Session(nnconv.load(saved(plain, tmp_path))).get_state()["total"].shape == (3, 2)


def test_facts_are_fields_and_old_files_give_them(tmp_path):
    facts = {"carries_integers": True, "hybrid_layers": ("a",), "approximated_layers": ("b", "c")}
    loaded = nnconv.load(saved(replace(samples.dense(), **facts), tmp_path))
    assert {name: getattr(loaded, name) for name in facts} == facts
    told = Notice("hybrid", "", ("a",)), Notice("approximation", "", ("b", "c"))
    old = nnconv.load(saved(replace(samples.dense(), notices=told), tmp_path))
    assert (old.hybrid_layers, old.approximated_layers) == (("a",), ("b", "c"))


def test_a_bound_that_is_exceeded_is_an_error_and_leaves_the_state():
    session = Session(everything())
    session.run({"x": X})
    with pytest.raises(ExecutionError, match=r"'kept columns' exceeds its bound of 2.*at least 7"):
        session.run(cut_inputs(1, 7))
    with pytest.raises(ExecutionError, match="'kept rows' has the size -1"):
        session.run(cut_inputs(-1, 1))
    assert session.get_state()["total"].tolist() == Y.reshape(2, 3).T.tolist()
    assert str(cutting().outputs[0]) == "'part': float32[<=3, <=2]"


def test_an_empty_input_is_still_checked():
    with pytest.raises(InputError, match=r"'past' must be float32\[1, 0\]"):
        Session(cutting()).run({**cut_inputs(1, 1), "past": np.zeros((1, 1), np.float32)})


def test_noise_follows_its_seed_and_may_be_fed():
    session = Session(drawing(), seed=7)
    first, second = session.run(GAIN), session.run(GAIN)
    session.reset()
    fed = session.run({**GAIN, "n": [1, 2, 3, 4, 5]})
    assert fed["normal"].tolist() == [1, 2, 3, 4, 5]
    assert fed["uniform"].tolist() == first["uniform"].tolist()
    other = Session(drawing(), seed=8).run(GAIN)
    assert len({run[name].tobytes() for run in (first, second, other) for name in run}) == 6


def test_noise_has_its_distribution():
    size = 200_000
    uniform, normal = (np.sort(draw(each, 0, 0, 0)) for each in drawing(size).noise)
    assert uniform[0] >= 0 and uniform[-1] < 1
    shares = np.arange(size)[::100] / size
    normal_shares = [(1 + math.erf(x / math.sqrt(2))) / 2 for x in normal[::100]]
    # Kolmogorov and Smirnov's limit for a chance of 1 in 1,000.
    for found in uniform[::100], normal_shares:
        assert np.abs(found - shares).max() < 1.95 / math.sqrt(size)
    assert np.mean(normal.astype(float) ** 4) == pytest.approx(3, abs=0.1)


def test_entries_are_chosen_by_name_or_by_shape():
    twice = replace(everything(), others=(samples_2.adding("again").first_entry,))
    with pytest.raises(InputError, match="fit several entries: 'add', 'again'"):
        Session(twice).run({"x": X})
    session = Session(everything())
    with pytest.raises(InputError, match="no entry 'ad'; the entries are 'add', 'pair', 'cut'"):
        session.run({"x": X}, entry="ad")
    with pytest.raises(InputError, match=r"(?s)'x': \[8\]\) fit no entry.*'pair' takes 'x'.*2, 8"):
        session.run({"x": X[0]})


def test_each_entry_is_compiled_on_first_use():
    session = Session(everything(), diagnostics=True)
    assert not session.diagnostics
    session.compile("add")
    assert len(session.diagnostics) == 1
    session.run({"x": X})
    assert len(session.diagnostics) == 2


def test_set_state_checks_all_before_it_changes_any():
    session, total = Session(everything()), np.arange(6, dtype=np.float32).reshape(3, 2)
    for wrong, message in (
        ({"calls": np.zeros(2, np.float32)}, r"state 'calls' must be float32\[1\]"),
        ({"cals": [0]}, "no state 'cals'; the model has 'total', 'calls'"),
    ):
        with pytest.raises(InputError, match=message):
            session.set_state({"total": total, **wrong})
    assert not session.get_state()["total"].any()
    session.set_state({"total": total})
    assert session.run(cut_inputs(3, 2))["part"].tolist() == (total + OFFSETS.T).tolist()


@pytest.mark.parametrize(
    "change",
    [
        {"counts": cutting().counts[:1] * 2},
        {"counts": (cutting().counts[0], Count(cutting().inputs[0], 1))},
        {"outputs": (replace(cutting().outputs[0], trims=(Trim(2, 0),)),)},
        {"inputs": tuple(replace(port, shape=port.shape and (1,)) for port in cutting().inputs)},
        {"constant_inputs": (OFFSETS.T,)},
        {"others": (cutting().first_entry,)},
    ],
)
def test_a_program_that_could_not_be_loaded_is_not_saved(tmp_path, change):
    with pytest.raises(nnconv.ModelError):
        saved(replace(cutting(), **change), tmp_path)


def test_mutated_files_load_or_are_refused(tmp_path):
    content, choose, loaded = saved(everything(), tmp_path), random.Random(0), 0
    for _ in range(1000):
        mutant = bytearray(content)
        value = choose.choice([0, 1, 2, 3, 4, 7, 64, 0x7FC00000, 2**32 - 1, choose.getrandbits(32)])
        struct.pack_into("<I", mutant, 4 * choose.randrange(len(content) // 4), value)
        with suppress(nnconv.ModelError):
            loaded += "<Program" in repr(nnconv.load(sealed(mutant)))
    assert 100 < loaded < 900
