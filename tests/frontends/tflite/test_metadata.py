"""The labels and the normalization that TFLite's metadata describes."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import nnconv
from tests.frontends.tflite.test_reading import with_archive
from tests.harness import assert_close, f32, ints, open_session
from tests.tflite_models import Model, Tensor, result

PIXELS = ints(1, 4, 5, 3, low=0, high=255, dtype=np.uint8)
VOCABULARY, AXIS_LABELS = 5, 2


def written(builder, item):
    """A dict is a table by field numbers. Its integers are bytes."""
    if isinstance(item, str):
        return builder.CreateString(item)
    if isinstance(item, np.ndarray):
        return builder.CreateNumpyVector(item)
    if isinstance(item, list):
        offsets = [written(builder, each) for each in item]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    offsets = {field: written(builder, x) for field, x in item.items() if not isinstance(x, int)}
    builder.StartObject(max(item, default=0) + 1)
    for field, x in item.items():
        if field in offsets:
            builder.PrependUOffsetTRelativeSlot(field, offsets[field], 0)
        else:
            builder.PrependUint8Slot(field, x, 0)
    return builder.EndObject()


def described(mean, std, image=None, cut=None):
    """A model that gives its second input's real values."""
    model, builder = Model(), flatbuffers.Builder()
    model.input(f32(2), "unused")
    x = model.input(image or f32(1, 4, 5, 3), "image")
    model.output(
        model.op("DEQUANTIZE", x) if image else model.op("MUL", x, np.float32(1), out=result())
    )
    normalization = {0: 1, 1: {0: np.float32(mean), 1: np.float32(std)}}
    files = [{0: "words", 2: VOCABULARY}, {0: "en", 2: AXIS_LABELS}, {0: "fr", 2: AXIS_LABELS}]
    subgraph = {2: [{}, {4: [normalization]}], 3: [{6: files}]}
    builder.Finish(written(builder, {3: [subgraph]}), b"M001")
    model.root.metadata = [
        schema.MetadataT("TFLITE_METADATA", model.buffer(builder.Output()[:cut]))
    ]
    return with_archive(model.pack(), words="a", fr="chat\nchien", en="\ufeffcat\r\ndog")


def seen(source, **options):
    program = nnconv.convert(source, camera=True, **options)
    assert nnconv.verify(source, program).ok
    with open_session(program) as session:
        return list(session.run({"unused": f32(2), "image": PIXELS}).values())


def test_the_first_file_of_labels_is_the_programs_unless_the_user_gives_one():
    source = described([0], [1])
    assert nnconv.convert(source).metadata["labels.txt"] == b"cat\ndog\n"
    assert nnconv.convert(source, labels=["x"]).metadata["labels.txt"] == b"x\n"


@pytest.mark.parametrize(("mean", "std"), [([127.5], [127.5]), ([120, 110, 100], [50, 60, 70])])
def test_a_camera_takes_the_models_mean_and_std(mean, std):
    assert_close(seen(described(mean, std)), [np.float32((PIXELS - np.array(mean)) / std)])


def test_a_quantized_input_is_normalized_and_then_quantized():
    image = Tensor(np.zeros(PIXELS.shape, np.int8), 1 / 32, 10)
    expected = (np.rint((PIXELS - 101.0) / 100 * 32)) / 32
    assert_close(seen(described([101], [100], image)), [np.float32(expected)])


def test_a_normalization_that_undoes_the_grid_leaves_each_pixel_its_code():
    image = Tensor(np.zeros(PIXELS.shape, np.uint8), 1 / 128, 128)
    assert_close(seen(described([127.5], [127.5], image)), [(np.float32(PIXELS) - 128) / 128])


def test_the_users_mean_and_std_come_first():
    assert_close(seen(described([9, 9], [0]), mean=1, std=2), [(np.float32(PIXELS) - 1) / 2])


@pytest.mark.parametrize(("mean", "std"), [([1, 2], [1]), ([0], [0]), ([np.nan], [1]), ([], [])])
def test_a_normalization_that_does_not_suit_is_an_error_only_for_a_camera(mean, std):
    assert nnconv.convert(described(mean, std)).inputs[1].dtype == np.float32
    with pytest.raises(nnconv.InputError, match=r"metadata gives 'image'.*--mean"):
        nnconv.convert(described(mean, std), camera=True)


def test_damaged_metadata_is_told_of():
    (notice,) = nnconv.convert(described([0], [1], cut=40)).notices
    assert "TFLITE_METADATA is damaged" in notice.text
