"""With no tolerance given, no published model's program fails, and no corrupted one passes."""

import json

import numpy as np
import pytest

import nnconv
from nnconv.verification import comparison
from nnconv.verification.samples import given_samples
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
# LiteRT's own kernels differ on these by 43% and 18% of full scale.
UNSTEADY = ("movenet_lightning_int8.tflite", "yolox_nano_hybrid.tflite")


def shifted_session(name, shift):
    """Only the program's own outputs are off, so that the layers give no warning."""

    class Shifted(nnconv.Session):
        def run(self, inputs):
            outputs = super().run(inputs)
            if name in outputs:
                outputs[name] = (outputs[name] + shift).astype(outputs[name].dtype)
            return outputs

    return Shifted


@pytest.mark.parametrize(
    "entry",
    [
        pytest.param(each, id=each["file"], marks=() if each["file"] in QUICK else pytest.mark.slow)
        for each in ENTRIES
    ],
)
def test_a_published_model(shared, entry, monkeypatch):
    model, fixed = shared / "zoo/models" / entry["file"], entry.get("constants", {})
    shapes = {name: shape for name, shape in entry["input_shapes"].items() if name not in fixed}
    program = nnconv.convert(model, input_shapes=shapes, constants=fixed)
    stored = shared / "zoo/inputs" / f"{entry['file']}.npz"
    report = nnconv.verify(model, program, stored)
    if entry["file"] in UNSTEADY:
        assert report.verdict == "inconclusive" and "differs from itself" in " ".join(report.notes)
    else:
        assert report.ok, str(report)
    assert nnconv.verify(model, program).verdict != "failed"

    port = program.outputs[0]
    with nnconv.Session(program) as session:
        values = [session.run(x)[port.name] for x in given_samples(stored, program, None)]
    tenth = np.ptp(np.float64(values)) / 10
    shift = tenth if port.dtype.kind == "f" else np.ceil(tenth)
    monkeypatch.setattr(comparison, "Session", shifted_session(port.name, shift))
    assert not nnconv.verify(model, program, stored).ok


@pytest.mark.parametrize("name", ["mlperf_resnet8_cifar10_int8", "mobilenet_v1_025_128_uint8"])
def test_a_published_8_bit_model_with_one_layer_shuffled(shared, name):
    content = (shared / "zoo/models" / f"{name}.tflite").read_bytes()
    altered, layer = altered_tflite(content, 5, np.random.default_rng(0).permutation)
    report = nnconv.verify(content, nnconv.convert(altered))
    assert not report.ok and report.layers[0].name == layer
