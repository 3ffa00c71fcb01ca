import tracemalloc

import numpy as np
import pytest

import nnconv
from nnconv.data.batches import samples_of
from nnconv.program.model import Port
from tests.quantize.models import CLASSIFIER, STEM, model_of, normal, samples

FLOAT = np.dtype(np.float32)
X, IDS = Port("x", (1, 3, 2), FLOAT), Port("ids", (1, 4), np.dtype(np.int64))
ROWS, TOKENS, LABELS = normal(5, 3, 2), np.arange(20).reshape(5, 4), np.arange(5)


@pytest.mark.parametrize(
    "data",
    [
        ROWS,
        ROWS.astype(">f8"),
        ROWS[:, None],
        {"x": ROWS},
        list(ROWS),
        [row[None].tolist() for row in ROWS],
        [ROWS[:3], ROWS[3:]],
        [(ROWS[:3], LABELS[:3]), [ROWS[3:], LABELS[3:]]],
        list(zip(ROWS, LABELS.tolist(), strict=True)),
        [{"x": ROWS, "label": LABELS}],
        [{"image": ROWS, "label": LABELS, "file": ["a"] * 5}],
    ],
)
def test_each_form_of_batch_gives_the_same_samples(data):
    found = [sample["x"] for sample in samples_of(data, [X])]
    np.testing.assert_array_equal(found, ROWS[:, None], strict=True)


@pytest.mark.parametrize(
    "batch",
    [
        (ROWS, TOKENS, LABELS),
        ((ROWS, TOKENS), LABELS),
        ({"ids": TOKENS, "x": ROWS}, LABELS),
        {"ids": TOKENS.astype(np.int32), "x": ROWS},
    ],
)
def test_several_inputs_come_by_place_or_by_name(batch):
    found = list(samples_of([batch], [X, IDS]))
    np.testing.assert_array_equal([s["x"][0] for s in found], ROWS)
    np.testing.assert_array_equal([s["ids"][0] for s in found], TOKENS, strict=True)


def test_rows_are_regrouped_for_a_model_with_a_batch_of_its_own():
    found = [s["x"] for s in samples_of([ROWS[:1], ROWS[1:]], [Port("x", (2, 3, 2), FLOAT)])]
    np.testing.assert_array_equal(found, ROWS[[[0, 1], [2, 3], [4, 4]]])


def spoiled(value):
    return [*samples(2), {"x": value}]


@pytest.mark.parametrize(
    ("data", "text"),
    [
        ([], "holds no samples"),
        (np.zeros((0, 3, 8, 8)), "holds no samples"),
        (7, "not from a int"),
        ("absent.npz", "absent.npz"),
        (spoiled(np.zeros((1, 8, 8, 3))), r"sample 2: input 'x' must have shape \[1, 3, 8, 8\]"),
        (spoiled(np.full((3, 8, 8), np.nan)), "sample 2: input 'x' has a value that is not finite"),
        (spoiled(np.full((3, 8, 8), 1e300)), "sample 2: input 'x' has a value that is not finite"),
        (spoiled(np.full((3, 8, 8), "a")), "sample 2: input 'x' must hold numbers"),
        (spoiled([[1], [2, 3]]), "sample 2: input 'x' is no array"),
        ([{"image": np.zeros(3)}], "sample 0: the input 'x' is missing"),
    ],
)
def test_bad_data_is_named(data, text):
    with pytest.raises(nnconv.InputError, match=text):
        nnconv.convert(model_of(CLASSIFIER), quantize="uint8", calibration=data)


def test_a_file_serves_as_its_arrays_do(tmp_path):
    model, data = model_of(CLASSIFIER), normal(6, 3, 8, 8)
    np.savez(tmp_path / "data.npz", x=data)
    for name, calibration in ("a", tmp_path / "data.npz"), ("b", data):
        nnconv.convert(model, quantize="uint8", calibration=calibration).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_every_sample_counts_and_is_reported_though_its_buffer_is_reused():
    def stream():
        buffer = np.zeros((1, 3, 8, 8), np.float32)
        for index in range(200):
            buffer[...] = 51 if index == 133 else 1
            yield buffer

    steps = []
    program = nnconv.convert(
        model_of(CLASSIFIER),
        quantize="uint8",
        calibration=stream(),
        range_method="min-max",
        quantized_inputs=True,
        progress=lambda *step: steps.append(step),
    )
    assert program.inputs[0].scale == pytest.approx(51 / 255)
    assert ("Calibrating", 200, None) in steps


def test_memory_does_not_grow_with_the_samples():
    shape = (1, 3, 32, 32)
    model = model_of(STEM + "y = GlobalAveragePool(r)", samples(1, shape))

    def peak(count):
        tracemalloc.start()
        data = (normal(*shape, seed=n) for n in range(count))
        nnconv.convert(model, quantize="uint8", calibration=data)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)
    assert peak(400) - peak(50) < 0.1 * 350 * 4 * np.prod(shape)
