"""With no tolerance given, every published model's program passes, on any inputs."""

import json

import numpy as np
import pytest

import nnconv
from tests.conftest import SHARED
from tests.verification.test_verdicts import altered_tflite

MANIFEST = SHARED / "zoo" / "manifest.json"
ENTRIES = json.loads(MANIFEST.read_text()) if MANIFEST.exists() else []
QUICK = (
    "dtln_2_hybrid.tflite",
    "dtln_noise_suppression_int8.tflite",
    "micro_wake_word_okay_nabu.tflite",
    "mlperf_resnet8_cifar10_int8.tflite",
    "silero_vad.onnx",
    "sinian_cifar10_qdq.onnx",
)


@pytest.mark.parametrize(
    "entry",
    [
        pytest.param(each, id=each["file"], marks=() if each["file"] in QUICK else pytest.mark.slow)
        for each in ENTRIES
    ],
)
def test_a_published_model(shared, entry):
    model, fixed = shared / "zoo/models" / entry["file"], entry.get("constants", {})
    shapes = {name: shape for name, shape in entry["input_shapes"].items() if name not in fixed}
    program = nnconv.convert(model, input_shapes=shapes, constants=fixed)
    for inputs in (None, shared / "zoo/inputs" / f"{entry['file']}.npz"):
        report = nnconv.verify(model, program, inputs)
        assert report.ok, str(report)


@pytest.mark.parametrize("name", ["mlperf_resnet8_cifar10_int8", "mobilenet_v1_025_128_uint8"])
def test_a_published_8_bit_model_with_one_layer_shuffled(shared, name):
    content = (shared / "zoo/models" / f"{name}.tflite").read_bytes()
    altered, layer = altered_tflite(content, 5, np.random.default_rng(0).permutation)
    report = nnconv.verify(content, nnconv.convert(altered))
    assert not report.ok and report.layers[0].name == layer
