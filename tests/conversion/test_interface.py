import numpy as np
import pytest

import nnconv
from tests.harness import assert_close, open_session, operations, run_source
from tests.quantize.models import (
    CLASSIFIER,
    STEM,
    WEIGHTS,
    error_of,
    layers_in,
    model_of,
    quantized,
    relative_error,
    samples,
)

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 1, 8, 8, 3), np.uint8)
IMAGENET = {"mean": (123.675, 116.28, 103.53), "std": (58.395, 57.12, 57.375)}


def as_source_takes(pixels, mean=0, std=255, bgr=False, layout=(0, 3, 1, 2)):
    reals = ((pixels[..., ::-1] if bgr else pixels) - np.float32(mean)) / np.float32(std)
    return {"x": reals.transpose(layout)}


def run(program, x):
    with open_session(program) as session:
        return list(session.run({"x": x}).values())


@pytest.mark.parametrize("level", [27, 29])
@pytest.mark.parametrize(
    "options", [{}, {"mean": 127.5, "std": 127.5}, IMAGENET, {**IMAGENET, "bgr": True}]
)
@pytest.mark.parametrize(
    ("text", "layout"),
    [
        (CLASSIFIER, (0, 3, 1, 2)),
        ("t = Transpose<perm=[0,3,1,2]>(x) y = Conv(t, w1, b1)", (0, 1, 2, 3)),
        ("y = Sigmoid(x)", (0, 3, 1, 2)),
    ],
    ids=["padded", "channels last", "no layer"],
)
def test_a_camera_input_equals_normalizing_by_hand(text, layout, options, level):
    inputs = as_source_takes(PIXELS[0], **options, layout=layout)
    model = model_of(text, [inputs])
    program = nnconv.convert(model, api_level=level, camera=True, **options)
    assert str(program.inputs[0]) == "'x': uint8[1, 8, 8, 3]"
    assert_close(run(program, PIXELS[0]), run_source(model, inputs))


def test_normalization_and_order_are_folded_into_the_first_layer():
    model = model_of("y = Conv(x, w1, b1)")
    options = {"camera": True, "bgr": True, **IMAGENET}
    assert operations(nnconv.convert(model, **options)) == "DEQUANTIZE CONV_2D"
    assert operations(quantized(model, list(PIXELS), **options)) == "CONV_2D"


@pytest.mark.parametrize("level", [27, 30])
@pytest.mark.parametrize("as_pixels", [False, True])
def test_a_camera_is_calibrated_on_pixels_or_on_the_source_s_inputs(as_pixels, level, caplog):
    model, options = model_of(CLASSIFIER), {**IMAGENET, "bgr": True}
    inputs = [as_source_takes(pixels, **options) for pixels in PIXELS]
    data = list(PIXELS) if as_pixels else inputs
    program = quantized(model, data, level, "int8", camera=True, **options)
    assert not layers_in(program)
    got, want = [run(program, x) for x in PIXELS], [run_source(model, x) for x in inputs]
    assert relative_error(got, want) < 0.03
    assert "mean and std" not in caplog.text
    assert nnconv.verify(model, program, list(PIXELS)).ok


def test_samples_that_no_camera_could_give_are_pointed_out(caplog):
    quantized(model_of(CLASSIFIER), camera=True)
    assert "check mean and std" in caplog.text


def test_a_camera_feeds_a_model_that_takes_int8():
    codes = (PIXELS[0].astype(int) - 128).astype(np.int8).transpose(0, 3, 1, 2)
    model = model_of(
        "d = DequantizeLinear(x, step, zero) y = Conv(d, w1)",
        [{"x": codes}],
        step=np.float32(0.02),
        zero=np.int8(-5),
    )
    program = nnconv.convert(model, camera=True)
    assert_close(run(program, PIXELS[0]), run_source(model, {"x": codes}))


@pytest.mark.parametrize("options", [{"mean": 127.5, "std": 64}, {**IMAGENET, "bgr": True}])
def test_a_quantized_model_stays_all_in_8_bits_behind_a_camera(options):
    text = "q = QuantizeLinear(x, step, zero) d = DequantizeLinear(q, step, zero) y = Relu(d)"
    model = model_of(text, step=np.float32(0.02), zero=np.uint8(120))
    program = nnconv.convert(model, api_level=27, camera=True, allow_float=False, **options)
    (got,), (want,) = (
        run(program, PIXELS[0]),
        run_source(model, as_source_takes(PIXELS[0], **options)),
    )
    assert np.rint(np.abs(got - want) / 0.02).max() <= 1


@pytest.mark.parametrize(("level", "dtype"), [(29, "uint8"), (29, "int8"), (30, "int8")])
def test_inputs_and_outputs_can_stay_quantized(level, dtype, tmp_path):
    model, x = model_of(STEM + "y = Conv(r, w2)"), samples()[0]["x"]
    path = tmp_path / "m.nnapi"
    quantized(model, None, level, dtype, quantized_inputs=True, quantized_outputs=True).save(path)
    program = nnconv.load(path)
    (entry,), (result,) = program.inputs, program.outputs
    (codes,) = run(program, (np.rint(x / entry.scale) + entry.zero_point).astype(dtype))
    assert codes.dtype == dtype
    reals = (codes.astype(int) - result.zero_point) * result.scale
    assert relative_error(reals, run_source(model, {"x": x})[0]) < 0.03


def test_outputs_are_renamed_in_their_order():
    model = model_of(CLASSIFIER, outputs="y r")
    program = nnconv.convert(model, rename_outputs={"y": "r", "r": "features"})
    assert [port.name for port in program.outputs] == ["r", "features"]
    assert error_of(program, model) < 1e-5


def test_labels_and_metadata_travel_in_the_file(tmp_path):
    (tmp_path / "labels").write_bytes("\ufeffcat\r\n\r\nélan\r\n\r\n".encode())
    for labels in (["cat", "", "élan"], tmp_path / "labels"):
        files = {"epoch": "7", "blob": b"\0\xff"}
        nnconv.convert(model_of(CLASSIFIER), labels=labels, metadata=files).save(tmp_path / "m")
        assert dict(nnconv.load(tmp_path / "m").metadata) == {
            "labels.txt": "cat\n\nélan\n".encode(),
            "epoch": b"7",
            "blob": b"\0\xff",
        }


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"mean": 127}, "need camera=True"),
        ({"camera": True, "mean": (1, 2)}, "2 values, for 3 channels"),
        ({"camera": True, "std": 0.229}, "pixels from 0 to 255"),
        ({"camera": True, "std": "wide"}, "std must be a number"),
        ({"camera": True, "inputs": ["f"], "outputs": ["y"]}, "no input is an image"),
        ({"quantized_outputs": True}, "'y' is not computed in 8 bits"),
        ({"rename_outputs": {"z": "a"}}, "no output named 'z'"),
        ({"rename_outputs": {"y": "r"}}, "a name of its own"),
        ({"labels": "absent.txt"}, "cannot read absent.txt"),
        ({"labels": ["a\nb"]}, "one line"),
        ({"metadata": {"weights": WEIGHTS["b1"]}}, "text or bytes"),
    ],
)
def test_wrong_options_are_named(options, text):
    with pytest.raises(nnconv.InputError, match=text):
        nnconv.convert(model_of(CLASSIFIER, outputs="y r"), **options)
