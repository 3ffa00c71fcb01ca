"""The example models of `models/`, and files of inputs for them."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[1]


@cache
def _builder(name):
    return runpy.run_path(str(ROOT / "models" / f"{name}_example.py"))["build"]


def onnx_example():
    return _builder("onnx")()


def tflite_example():
    return bytes(_builder("tflite")())


def pictures(count, seed=0):
    """Blocks of colour with some grain, as uint8[count, 32, 32, 3]."""
    random = np.random.default_rng(seed)
    blocks = random.integers(0, 216, (count, 4, 4, 3)).repeat(8, 1).repeat(8, 2)
    return (blocks + random.integers(0, 40, blocks.shape)).astype(np.uint8)


def images(count, seed=0):
    """The same, as inputs of the ONNX example."""
    return np.ascontiguousarray(pictures(count, seed).transpose(0, 3, 1, 2) / np.float32(255))


def fill(folder):
    """Write the files that the docs' examples start from."""
    from PIL import Image

    onnx.save(onnx_example(), folder / "model.onnx")
    (folder / "model.tflite").write_bytes(tflite_example())
    np.save(folder / "image.npy", images(1))
    np.savez(folder / "samples.npz", image=images(16))
    Image.fromarray(pictures(1)[0]).save(folder / "photo.png")
    (folder / "photos").mkdir()
    for number, picture in enumerate(pictures(16)):
        Image.fromarray(picture).save(folder / "photos" / f"{number}.png")
