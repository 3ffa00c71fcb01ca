"""Noise, which the caller need not give, and empty inputs, which the graph does not take."""

import numpy as np
import pytest

import nnconv
from tests.cli.command import nnconv as command
from tests.conftest import need_module
from tests.frontends.onnx.cases import model_and_inputs
from tests.harness import assert_close, f32, ints, onnx_model, open_session, run_source
from tests.tflite_models import Model

X = f32(40, 50)


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormalLike<mean=3.0, scale=2.0>(x)", 3, 2),
        ("RandomNormal<shape=[40, 50]>()", 0, 1),
        ("RandomUniformLike<low=-1.0, high=5.0>(x)", 2, 6 / 12**0.5),
        ("RandomUniform<shape=[40, 50]>()", 0.5, 1 / 12**0.5),
    ],
    ids=["normal like", "normal", "uniform like", "uniform"],
)
def test_noise_has_its_distribution_and_verifies(node, mean, deviation):
    model, inputs = model_and_inputs(f"r = {node} y = Add(x, r)", x=X)
    program = nnconv.convert(model)
    assert [port.name for port in program.inputs] == ["x"]
    assert [notice.layers for notice in program.notices if notice.kind == "noise"] == [("r",)]
    with open_session(program) as session:
        noise = session.run(inputs)["y"] - X
    assert (noise.mean(), noise.std()) == pytest.approx((mean, deviation), abs=0.08 * deviation)
    assert nnconv.verify(model, program, by_layer=True).ok


def test_noise_may_be_fed():
    model, _ = model_and_inputs("r = RandomNormalLike<scale=2.0>(x) y = Add(x, r)", x=X)
    with open_session(nnconv.convert(model)) as session:
        assert_close(session.run({"x": X, "r": X}).values(), [3 * X])


def test_verify_tells_one_distribution_from_another():
    text = "r = RandomNormalLike<scale={}>(x) y = Add(x, r)"
    ours, other = (model_and_inputs(text.format(scale), x=X)[0] for scale in (2.0, 2.1))
    assert nnconv.verify(other, nnconv.convert(ours)).verdict == "failed"


def test_verify_compares_trimmed_outputs_and_their_sizes():
    text = "c = Greater(x, t) p = Compress(x, c) r = RandomUniformLike(p) y = Add(p, r)"
    ours, other, never = (model_and_inputs(text, x=f32(30), t=t)[0] for t in (0.5, 0.4, 9.0))
    assert nnconv.verify(ours, nnconv.convert(ours), by_layer=True).ok
    assert nnconv.verify(other, nnconv.convert(ours)).verdict == "failed"
    assert nnconv.verify(never, nnconv.convert(never)).verdict == "inconclusive"
    with pytest.raises(nnconv.ExecutionError, match="inputs were generated"):
        nnconv.verify(ours, nnconv.convert(ours, bounds={"p": 1}))


def with_cache():
    inputs = {"past": f32(1, 0, 2), "x": f32(1, 3, 2)}
    model = onnx_model("c = Concat<axis=1>(past, x) y = Tanh(c)", inputs)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "steps"
    return model, inputs


@pytest.mark.parametrize("option", [{"dims": {"steps": 0}}, {"input_shapes": {"past": (1, 0, 2)}}])
def test_an_empty_input_stays_at_the_boundary(option):
    model, inputs = with_cache()
    program = nnconv.convert(model, **option)
    assert [port.shape for port in program.inputs] == [(1, 0, 2), (1, 3, 2)]
    assert len(program.model.inputs) == 1
    with open_session(program) as session:
        assert_close(session.run(inputs).values(), run_source(model, inputs))
    assert nnconv.verify(model, program, by_layer=True).ok
    assert nnconv.verify(model, program, [inputs]).ok
    assert nnconv.convert(model, quantize="uint8", calibration=[inputs], **option).inputs[0].dropped


def test_an_empty_input_of_a_tflite_model():
    model = Model()
    model.output(model.op("CONCATENATION", model.input(f32(0, 2)), model.input(f32(3, 2))))
    with open_session(nnconv.convert(model.pack())) as session:
        assert_close(session.run(model.feed).values(), [f32(3, 2)])


def test_an_empty_input_on_the_command_line(tmp_path):
    model, inputs = with_cache()
    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    np.save(tmp_path / "empty.npy", inputs["past"])
    np.savez(files := tmp_path / "inputs.npz", **inputs)
    command("convert", path, "--constant", f"past={tmp_path}/empty.npy", "--verify").succeeded()
    command("convert", path, "--input-shape", "past=1,0,2", "--verify").succeeded()
    command("run", tmp_path / "model.nnapi", "--input", files).succeeded()
    command("verify", path, tmp_path / "model.nnapi", "--input", files).succeeded()


@pytest.mark.slow
def test_a_voice_has_the_length_and_the_waveform_of_its_source():
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    path = need_module("huggingface_hub").hf_hub_download("rhasspy/piper-voices", name)
    phonemes = ints(1, 41, low=14, high=38) * (np.arange(41) % 2)
    inputs = {
        "input": phonemes,
        "input_lengths": np.int64([37]),
        "scales": np.float32([0.667, 1, 0.8]),
    }
    shapes = {"input": (1, 41), "input_lengths": (1,)}
    program = nnconv.convert(path, input_shapes=shapes, bounds={"output": 200 * 256})
    (waveform,) = nnconv.verify(path, program, [inputs], tolerance=1).outputs
    assert waveform.snr_db >= 40
