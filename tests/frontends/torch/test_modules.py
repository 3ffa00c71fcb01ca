import copy
import random
import re
import runpy
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import nnconv
from tests.conftest import need_module
from tests.harness import open_session, operations
from tests.quantize.models import CLASSIFIER, layers_in, model_of, relative_error

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def torch():
    need_module("onnxscript")
    return need_module("torch")


@pytest.fixture
def models(torch):
    return import_module("tests.frontends.torch.models")


def outputs(program, images):
    with open_session(program) as session:
        return np.concatenate([session.run({"image": x[None].numpy()})["output"] for x in images])


def test_a_module_in_training_converts_and_is_left_as_it_was(torch, models, capfd):
    net, images = models.trained(models.new_net()), models.images(50)
    net.dropout.eval()
    dataset = torch.utils.data.TensorDataset(images, torch.arange(50))
    loader = torch.utils.data.DataLoader(dataset, batch_size=16, shuffle=True)
    before, modes = copy.deepcopy(net.state_dict()), [part.training for part in net.modules()]
    torch_state, python_state = torch.get_rng_state(), random.getstate()
    capfd.readouterr()

    program = nnconv.convert(
        net, example_inputs=(images[:1],), quantize="uint8", calibration=loader, keep_float=["head"]
    )

    assert capfd.readouterr() == ("", "")
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert random.getstate() == python_state
    assert [part.training for part in net.modules()] == modes
    assert all(torch.equal(before[name], x) for name, x in net.state_dict().items())
    layers = program.provenance[program.model].layers
    assert {layer.module for layer in layers if layer.name in layers_in(program)} == {"head"}
    assert relative_error(outputs(program, images), net.eval()(images).detach()) < 0.03


def test_ports_are_named_after_parameters_and_keys(torch):
    class Pair(torch.nn.Module):
        def forward(self, left, right, gain=1):
            return {"sum": (left + right) * gain, "gap": left - right}

    x = torch.ones(2)
    program = nnconv.convert(Pair(), {"right": x, "left": x, "gain": 3})
    with open_session(program) as session:
        found = session.run({"left": np.float32([5, 7]), "right": np.float32([1, 2])})
    assert {name: y.tolist() for name, y in found.items()} == {"sum": [18, 27], "gap": [4, 5]}


def test_script_modules_and_wrappers_convert(torch, models):
    net, images = models.new_net().eval(), models.images(2)
    program = nnconv.convert(torch.nn.DataParallel(torch.jit.script(net)), images[:1].numpy())
    assert relative_error(outputs(program, images), net(images).detach()) < 1e-5


def test_faults_of_the_module_are_named(torch, models):
    with pytest.raises(nnconv.InputError, match="needs example_inputs"):
        nnconv.convert(models.new_net())
    with pytest.raises(nnconv.InputError, match="fails on example_inputs: RuntimeError"):
        nnconv.convert(models.new_net(), (torch.zeros(1, 5),))


def assert_keeps_its_training(module, reference, models):
    images = models.images(16)
    program = nnconv.convert(module, (images[:1],))
    assert "QUANTIZE" not in operations(program)
    assert not layers_in(program)
    float_bytes = 4 * sum(x.numel() for x in models.new_net().parameters())
    assert program.summary()["weight_bytes"] <= 0.4 * float_bytes
    step = program.model.operands[program.model.outputs[0]].type.scale
    steps = np.abs(outputs(program, images) - reference(images).detach().numpy()) / step
    assert np.rint(steps).max() <= 3


@pytest.mark.parametrize("backend", ["x86", "qnnpack"])
def test_an_eager_model_after_convert(torch, models, backend, monkeypatch):
    if backend not in torch.backends.quantized.supported_engines:
        pytest.skip(f"torch has no {backend} engine on this processor")
    monkeypatch.setattr(torch.backends.quantized, "engine", backend)
    module = models.converted_eagerly(backend)
    assert_keeps_its_training(module, module, models)


@pytest.mark.parametrize("backend", ["x86", "qnnpack"])
def test_fused_fake_quantizers_in_training(torch, models, backend):
    module = models.with_fake_quantizers(backend)
    reference = copy.deepcopy(module).eval().apply(models.eager.disable_observer)
    assert_keeps_its_training(module, reference, models)
    quantizer = module.quant.activation_post_process
    assert type(quantizer).__name__ == "FusedMovingAvgObsFakeQuantize"
    assert quantizer.observer_enabled.item() and module.training


def test_pt2e_before_and_after_its_convert(models):
    need_module("torchao")
    prepared = models.prepared_by_pt2e()
    converted = models.converted_by_pt2e(copy.deepcopy(prepared))
    for module in (prepared, converted):
        assert_keeps_its_training(module, converted, models)


def test_the_example_keeps_its_accuracy(torch, capsys):
    need_module("sklearn")
    runpy.run_path(Path(__file__).parents[3] / "examples/digits.py", run_name="__main__")
    source, plain, small = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().out))
    assert source == plain > 95
    assert small >= source - 1.5


def test_a_float_conversion_loads_neither_torch_nor_the_quantizer(tmp_path):
    (tmp_path / "m.onnx").write_bytes(model_of(CLASSIFIER).SerializeToString())
    code = "import sys, nnconv; nnconv.convert('m.onnx'); print(*sys.modules)"
    ran = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True
    )
    assert {b"torch", b"nnconv.quantize", b"nnconv.runtime"}.isdisjoint(ran.stdout.split())
