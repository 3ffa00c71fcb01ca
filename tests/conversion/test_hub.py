"""The sizes and agreement of real transformers. `make hub` runs them."""

import runpy
from itertools import islice

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import nnconv
from tests.conftest import need_module
from tests.deploy.conftest import project, runner  # noqa: F401
from tests.deploy.tools import read_outputs, succeed, write_inputs
from tests.examples import ROOT

pytestmark = pytest.mark.slow
MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = "hello", "The cat sat on the mat.", "How do I run a neural network on my phone?"


@pytest.fixture(scope="module")
def minilm():
    return need_module("huggingface_hub").hf_hub_download(MINILM, "onnx/model.onnx")


def encoded(text, length=64):
    path = need_module("huggingface_hub").hf_hub_download(MINILM, "tokenizer.json")
    tokenizer = need_module("tokenizers").Tokenizer.from_file(path)
    tokenizer.enable_padding(length=length)
    found = tokenizer.encode(text)
    rows = found.ids, found.attention_mask, found.type_ids
    names = "input_ids", "attention_mask", "token_type_ids"
    return {name: np.int64([row]) for name, row in zip(names, rows, strict=True)}


def saved(source, path, length=64, **options):
    nnconv.convert(source, dims={"batch_size": 1, "sequence_length": length}, **options).save(path)
    return nnconv.load(path), path.stat().st_size


def narrow(form, model, path):
    if form == "int8":
        from onnxruntime.quantization import quantize_dynamic

        quantize_dynamic(model, path, per_channel=True)
    elif form == "float16":
        from onnxruntime.transformers.float16 import convert_float_to_float16

        onnx.save(convert_float_to_float16(model, keep_io_types=True), path)
    else:
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
        quantizer.process()
        onnx.save(quantizer.model.model, path)


def with_weights_of(quantized, model):
    """The int8 file also rounds its data on each run, which no static graph does."""
    stored = {each.name: numpy_helper.to_array(each) for each in quantized.graph.initializer}
    for each in model.graph.initializer:
        if f"{each.name}_quantized" in stored:
            parts = (stored[f"{each.name}_{x}"] for x in ("quantized", "zero_point", "scale"))
            codes, zero_points, scales = (part.astype(np.float32) for part in parts)
            each.CopyFrom(numpy_helper.from_array((codes - zero_points) * scales, each.name))
    return model.SerializeToString()


@pytest.mark.parametrize("form", ["int8", "float16", "MatMulNBits"])
def test_minilm_stays_as_small_as_its_source(minilm, tmp_path, form):
    narrow(form, onnx.load(minilm), source := tmp_path / "m.onnx")
    program, size = saved(source, tmp_path / "m.nnapi")
    assert size <= 1.1 * source.stat().st_size
    if form == "int8":
        source = with_weights_of(onnx.load(source), onnx.load(minilm))
    for feed in map(encoded, SENTENCES):
        (expected,) = onnxruntime.InferenceSession(source).run(None, feed)
        error = np.abs(nnconv.Session(program).run(feed)["last_hidden_state"] - expected).max()
        assert error <= (5e-3 if form == "float16" else 1e-4) * np.abs(expected).max()


def test_minilm_with_int8_weights(minilm, tmp_path):
    program, size = saved(minilm, tmp_path / "m.nnapi", quantize="int8-weights")
    assert size <= 26e6
    session, source = nnconv.Session(program), onnxruntime.InferenceSession(minilm)
    for feed in map(encoded, SENTENCES):
        states = session.run(feed)["last_hidden_state"], source.run(None, feed)[0]
        a, b = (feed["attention_mask"][0] @ each[0] for each in states)
        assert a @ b / np.linalg.norm(a) / np.linalg.norm(b) >= 0.999


def test_minilm_for_two_lengths(minilm, runner, host_library, tmp_path):  # noqa: F811
    program, size = saved(minilm, tmp_path / "both.nnapi", length=[16, 64])
    assert size <= 1.05 * saved(minilm, tmp_path / "one.nnapi")[1]
    for name, entry in program.entries.items():
        feed = encoded(SENTENCES[1], entry.inputs[0].shape[1])
        _, *inputs = write_inputs(tmp_path, entry, [feed])
        flags = "--entry", name, "-o", tmp_path / "out", "--library", host_library
        succeed(runner, tmp_path / "both.nnapi", *inputs, *flags)
        (in_c,) = read_outputs(tmp_path / "out", entry).values()
        assert in_c.tobytes() == nnconv.Session(program).run(feed)["last_hidden_state"].tobytes()


@pytest.mark.parametrize("quantize", [None, "int8-weights"])
def test_smollm_reads_and_writes_with_one_file(tmp_path, quantize):
    torch, transformers = need_module("torch"), need_module("transformers")
    example = runpy.run_path(str(ROOT / "examples" / "generate.py"))
    model = example["load_model"](example["MODEL"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(example["MODEL"])
    prompt = example["prompt_tokens"](tokenizer, "What is gravity?")
    with torch.no_grad():
        text = model.generate(torch.tensor([prompt]), max_new_tokens=20, do_sample=False)
        expected = model(text).logits[0, len(prompt) - 1 : -1].numpy()
    tokens = text[0, len(prompt) :].tolist()
    example["convert"](model, 64, 128, quantize=quantize).save(tmp_path / "m.nnapi")
    del model
    program = nnconv.load(tmp_path / "m.nnapi")
    if quantize is None:
        assert list(islice(example["generate"](program, prompt), 20)) == tokens
        return
    assert (tmp_path / "m.nnapi").stat().st_size <= 150e6
    session, read = nnconv.Session(program), example["read"]
    logits = [read(session, "prefill", 64, prompt, 0)]
    logits += [read(session, "decode", 1, [x], at) for at, x in enumerate(tokens[:-1], len(prompt))]
    assert np.linalg.norm(logits - expected) <= 0.05 * np.linalg.norm(expected)
