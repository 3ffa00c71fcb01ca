"""Arrays and images as people really save them."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import nnconv as library
from tests.cli.command import nnconv
from tests.examples import images, onnx_example, pictures, tflite_example
from tests.harness import assert_close, f32, onnx_model, run_source

EXIF_ORIENTATION, ROTATED_CLOCKWISE = 0x0112, 6


def run(*arguments, program="model.nnapi"):
    nnconv("run", program, *arguments, "-o", "out.npz").succeeded()
    with np.load("out.npz") as saved:
        return dict(saved)


def expected(image):
    return run_source(onnx_example(), {"image": np.ascontiguousarray(image, np.float32)})


@pytest.mark.parametrize(
    "save",
    [
        lambda file, x: np.save(file, np.asfortranarray(x)),
        lambda file, x: np.save(file, x.astype(">f4")),
        lambda file, x: np.savez(file, image=np.asfortranarray(x.astype(">f4")), label=3),
        lambda file, x: np.savez_compressed(file, x),
    ],
)
def test_arrays_in_any_order_under_any_name(save):
    with Path("input.DAT").open("wb") as file:
        save(file, images(1))
    assert_close(run("-i", "input.DAT").values(), expected(images(1)))


def test_names_with_colons_slashes_and_equals_signs():
    model = onnx_model("y = Sub(a, b) z = Mul(y, c)", dict.fromkeys("abc", f32(2)), outputs="y z")
    names = {"a": "x:0", "b": "x:0=b/c", "c": "k=1", "y": "file", "z": "/out/z:0"}
    for info in (*model.graph.input, *model.graph.output):
        info.name = names[info.name]
    for node in model.graph.node:
        node.input[:], node.output[:] = ([names[n] for n in x] for x in (node.input, node.output))
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "n"
    onnx.save(model, "m.onnx")
    np.save("a=1.npy", np.float32([5, 7]))
    np.save("b.npy", np.float32([1, 2]))
    nnconv("convert", "m.onnx", "--input-shape", "x:0=b/c=2", "--constant", "k=1=2,3").succeeded()
    outputs = run("-i", "x:0=a=1.npy", "-i", "x:0=b/c=b.npy", program="m.nnapi")
    assert {k: v.tolist() for k, v in outputs.items()} == {"file": [4, 5], "/out/z:0": [8, 15]}


@pytest.mark.parametrize(
    "typed",
    [
        "image=2x3x32x32",
        "image=[2, 3, 32, 32]",
        "image=(2,3,32,32)",
        "image:2X3X32X32",
        "2,3,32,32",
    ],
)
def test_shapes_as_typed(typed):
    summary = json.loads(nnconv("convert", "model.onnx", "--input-shape", typed, "--json").out)
    assert summary["inputs"][0]["shape"] == [2, 3, 32, 32]


def test_a_shape_that_is_none():
    nnconv("convert", "model.onnx", "--input-shape", "image=1,3,H,W").failed("1,3,H,W", status=2)


def save_rotated(picture, path):
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = ROTATED_CLOCKWISE
    Image.fromarray(np.rot90(picture)).save(path, "PNG", exif=exif)


@pytest.mark.parametrize(
    "save",
    [
        lambda picture, path: Image.fromarray(picture).save(path, "BMP"),
        lambda picture, path: Image.fromarray(picture).convert("RGBA").save(path, "PNG"),
        save_rotated,
    ],
)
def test_an_image_is_fitted_to_the_input(save):
    save(pictures(1)[0], "PHOTO.JPG")
    assert_close(run("-i", "PHOTO.JPG").values(), expected(images(1)))


@pytest.mark.parametrize("grey", [np.uint8(51), np.uint16(51 * 257)])
def test_a_grey_image_of_another_size(grey):
    Image.fromarray(np.full((70, 50), grey)).save("grey.png")
    assert_close(run("-i", "grey.png").values(), expected(np.full((1, 3, 32, 32), 0.2)))


def test_mean_std_and_channel_order():
    outputs = run("-i", "photo.png", "--mean", "100,110,120", "--std", "50", "--bgr")
    image = (pictures(1)[..., ::-1] - [100, 110, 120]) / 50
    assert_close(outputs.values(), expected(image.transpose(0, 3, 1, 2)))


def test_a_mean_for_pixels_up_to_1_is_questioned():
    outcome = nnconv("run", "model.nnapi", "-i", "photo.png", "--mean", "0.5", "--std", "0.2")
    outcome.failed("give mean 127.5 and std 51")


def test_an_image_for_an_int8_input():
    library.convert(tflite_example()).save("int8.nnapi")
    codes = (pictures(1).astype(int) - 128).astype(np.int8)
    wanted = run_source(tflite_example(), {"image": codes})
    assert_close(run("-i", "photo.png", program="int8.nnapi").values(), wanted, steps=2)
    outcome = nnconv("verify", "model.tflite", "int8.nnapi", "-i", "photo.png").succeeded()
    assert "on 1 input " in outcome.out


def test_a_folder_runs_in_natural_order_past_stray_files():
    Path("photos/.DS_Store").write_bytes(b"\0\0\0\1Bud1")
    Path("photos/notes.txt").write_text("holiday")
    outcome = nnconv("run", "model.nnapi", "-i", "photos", "--each", "-o", "out.npy").succeeded()
    assert ".DS_Store, notes.txt" in outcome.err
    assert_close([np.load("out.npy")[:, 0]], expected(images(16)))


class Explosive:
    def __reduce__(self):
        return Path.touch, (Path("exploded"),)


BAD_INPUTS = {
    "shape": (lambda: np.save("x.npy", images(1)[..., :9]), "must be float32[1, 3, 32, 32]"),
    "batch": (lambda: np.save("x.npy", images(2)), "--each"),
    "dtype": (lambda: np.save("x.npy", images(1).astype(float)), "but is float64"),
    "pickle": (lambda: np.save("x.npy", np.array([Explosive()])), "pickled"),
    "empty": (lambda: Path("x.npy").touch(), "empty"),
    "text": (lambda: Path("x.npy").write_text("1, 2"), "no .npy file"),
    "missing": (lambda: None, "No such file"),
    "cut": (lambda: Path("x.npy").write_bytes(Path("image.npy").read_bytes()[:999]), "cut short"),
    "cut npz": (lambda: Path("x.npy").write_bytes(Path("samples.npz").read_bytes()[:999]), "cut"),
    "cut png": (lambda: Path("x.npy").write_bytes(Path("photo.png").read_bytes()[:99]), "image"),
}


@pytest.mark.parametrize("kind", BAD_INPUTS)
def test_a_bad_input(kind):
    write, cause = BAD_INPUTS[kind]
    write()
    Path("out.npz").write_text("earlier")
    nnconv("run", "model.nnapi", "-i", "image=x.npy", "-o", "out.npz").failed(cause)
    assert Path("out.npz").read_text() == "earlier"
    assert not Path("exploded").exists()


def test_a_wrong_or_missing_name():
    takes = "takes 'image': float32[1, 3, 32, 32]"
    np.savez("other.npz", picture=images(1))
    nnconv("run", "model.nnapi", "-i", "x=image.npy").failed("no input 'x'", takes)
    nnconv("run", "model.nnapi", "-i", "other.npz").failed("'picture'", takes)
    nnconv("run", "model.nnapi").failed(takes)
