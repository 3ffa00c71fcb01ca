"""Transformers from the Hugging Face hub, at API level 29."""

import numpy as np
import onnxruntime
import pytest

import nnconv
from tests.conftest import need_module
from tests.harness import f32, ints, open_session

pytestmark = pytest.mark.slow


def worst_errors(path, inputs):
    """For each output, the largest error and the full scale."""
    shapes = {name: x.shape for name, x in inputs.items()}
    with open_session(nnconv.convert(path, api_level=29, input_shapes=shapes)) as session:
        actual = session.run(inputs).values()
    expected = onnxruntime.InferenceSession(path).run(None, inputs)
    pairs = zip(actual, expected, strict=True)
    return [(np.abs(got - want).max(), np.abs(want).max()) for got, want in pairs]


def test_minilm_with_padding():
    hub = need_module("huggingface_hub")
    path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    mask = (np.arange(128) < 40).astype(np.int64)[None]
    tokens = ints(1, 128, low=1000, high=30000) * mask
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": mask * 0}
    ((error, _),) = worst_errors(path, inputs)
    assert error <= 1e-3


@pytest.mark.parametrize(
    ("name", "load", "inputs"),
    [
        (
            "distilbert/distilgpt2",
            lambda hub, name: hub.AutoModelForCausalLM.from_pretrained(name, use_cache=False),
            {"input_ids": ints(1, 32, low=0, high=50000)},
        ),
        (
            "facebook/dinov2-small",
            lambda hub, name: hub.AutoModel.from_pretrained(name),
            {"pixel_values": f32(1, 3, 224, 224)},
        ),
        (
            "openai/whisper-tiny",
            lambda hub, name: hub.AutoModel.from_pretrained(name).encoder,
            {"input_features": f32(1, 80, 3000, low=-1, high=1)},
        ),
    ],
    ids=["distilgpt2", "dinov2", "whisper"],
)
def test_a_default_torch_export(name, load, inputs, tmp_path):
    torch, module = need_module("torch"), load(need_module("transformers"), name).eval()
    path = tmp_path / "model.onnx"
    torch.onnx.export(module, (), path, kwargs={k: torch.from_numpy(x) for k, x in inputs.items()})
    for error, full_scale in worst_errors(path, inputs):
        assert error <= 1e-3 * full_scale
