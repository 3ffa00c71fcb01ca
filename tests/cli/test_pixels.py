"""An image is read as a viewer shows it, or refused with the cause."""

import numpy as np
import pytest
from PIL import Image

import nnconv
from nnconv.data.images import Normalization, read_image
from nnconv.program.model import Port

INK = np.array([[0, 255], [128, 0]], np.uint8)


def grey(image, path, **options):
    image.save(path, **options)
    port = Port("x", (1, 2, 2, 1), np.dtype(np.uint8))
    return read_image(path, port, Normalization()).reshape(2, 2).tolist()


def inked(shade):
    return Image.fromarray(np.stack([np.full_like(INK, shade), INK], axis=-1))


def test_floats_go_from_black_at_0_to_white_at_1(tmp_path):
    image = Image.fromarray(np.float32([[0, 0.2], [0.6, 1]]))
    assert grey(image, tmp_path / "a.tif") == [[0, 51], [153, 255]]


@pytest.mark.parametrize("mode", ["LA", "RGBA"])
def test_dark_ink_lies_on_white(tmp_path, mode):
    assert grey(inked(0).convert(mode), tmp_path / "a.png") == [[255, 0], [127, 255]]


def test_a_transparent_colour_of_a_palette_is_white(tmp_path):
    image = Image.fromarray(np.uint8([[0, 9], [9, 0]])).convert("P")
    assert grey(image, tmp_path / "a.png", transparency=0) == [[255, 9], [9, 255]]


@pytest.mark.parametrize(
    "name, image, cause",
    [
        ("a.tif", Image.fromarray(INK.astype(np.int32)), "32-bit integers"),
        ("a.tif", Image.fromarray(INK.astype(np.float32)), "floats go from 0 to 255"),
        ("a.png", inked(255), "white on transparent"),
    ],
)
def test_what_has_no_one_look_is_refused(tmp_path, name, image, cause):
    with pytest.raises(nnconv.InputError, match=cause):
        grey(image, tmp_path / name)
