import numpy as np
import onnx
import pytest

import nnconv
from tests.conftest import need_module
from tests.harness import open_session, run_source
from tests.quantize.models import CLASSIFIER, error_of, layers_in, model_of, normal, samples

HALF = "TENSOR_FLOAT16"


def test_a_network_is_all_in_float16_at_half_its_size():
    model = model_of(CLASSIFIER)
    program = nnconv.convert(model, quantize="float16", allow_float=False)
    assert not layers_in(program)
    assert program.inputs[0].dtype == program.outputs[0].dtype == np.float32
    assert (
        program.summary()["weight_bytes"] < 0.55 * nnconv.convert(model).summary()["weight_bytes"]
    )
    assert error_of(program, model) < 2e-3


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("n = LayerNormalization<epsilon=1e-12>(h, ones)", 1000),
        ("n = LayerNormalization<epsilon=1e-12>(h, ones)", 1e-3),
        ("n = LpNormalization(h)", 1000),
        ("m = Add(h, mask) n = Softmax(m)", 1),
        ("m = Add(h, all_masked) n = Softmax(m)", 1),
        ("m = Where(hidden, lowest, h) n = Softmax(m)", 1),
        ("e = Exp(h) s = ReduceSum(e) n = Div(e, s)", 8),
        ("m = Relu(h) e = Add(m, tiny) n = Log(e)", 1),
        ("n = Gelu(h)", 300),
    ],
)
def test_the_traps_of_float16_are_avoided(text, size):
    data = [{"x": x} for x in normal(4, 1, 16, scale=size)]
    lowest, hidden = np.finfo(np.float32).min, np.arange(16) % 2 == 0
    model = model_of(
        f"h = MatMul(x, w) {text} y = MatMul(n, w)",
        data,
        w=normal(16, 16, scale=0.25),
        ones=np.ones(16, np.float32),
        mask=np.where(hidden, lowest, 0).astype(np.float32),
        all_masked=np.full(16, lowest),
        hidden=hidden,
        lowest=lowest,
        tiny=np.float32(1e-10),
    )
    program = nnconv.convert(model, quantize="float16")
    assert {"h", "y"} <= layers_in(program, HALF)
    assert error_of(program, model, data) < 0.01


def test_samples_show_what_else_would_overflow():
    data = samples(4, (1, 16))
    weights = {"up": normal(16, 16, scale=400), "down": normal(16, 16, scale=2e-4)}
    text = "a = MatMul(x, up) b = MatMul(a, up) c = MatMul(b, down) y = MatMul(c, down)"
    model = model_of(text, data, **weights)
    program = nnconv.convert(model, quantize="float16", calibration=data)
    assert layers_in(program) == {"b", "c"}
    assert error_of(program, model, data) < 2e-3


def test_float16_needs_level_29():
    with pytest.raises(nnconv.UnsupportedError, match="api_level=29"):
        nnconv.convert(model_of(CLASSIFIER), quantize="float16", api_level=28)


@pytest.mark.slow
def test_minilm_in_float16():
    hub = need_module("huggingface_hub")
    path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    mask = np.int64([np.arange(128) < 40])
    ids = np.random.default_rng(0).integers(1000, 30000, (1, 128)) * mask
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * mask}
    shapes = dict.fromkeys(inputs, (1, 128))
    program = nnconv.convert(path, input_shapes=shapes, quantize="float16")
    graph = program.model
    products = [op for op in graph.operations if op.code.name == "FULLY_CONNECTED"]
    assert {graph.operands[op.inputs[0]].type.code.name for op in products} == {HALF}
    with open_session(program) as session:
        (got,), (want,) = session.run(inputs).values(), run_source(onnx.load(path), inputs)
    cosines = (got * want).sum(-1) / np.linalg.norm(got, axis=-1) / np.linalg.norm(want, axis=-1)
    assert cosines.min() >= 0.999
