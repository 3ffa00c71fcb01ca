"""Partitions in a summary, and on the simulated device."""

import logging

import numpy as np
import pytest

import nnconv
from nnconv import hostlib
from nnconv.program.placement import with_drivers
from nnconv.reports.overview import overview_text
from nnconv.spec.drivers.partitions import partitions
from nnconv.spec.enums import Op
from nnconv.spec.graph import Model, Operand, Operation
from tests.cli.command import nnconv as command
from tests.drivers.profiles import driver, only, written
from tests.harness import f32, onnx_model
from tests.program.samples import branch_and_loop
from tests.spec import operands

X = np.linspace(-1, 1, 8, dtype=np.float32).reshape(2, 4)
W, V = np.arange(12, dtype=np.float32).reshape(4, 3) / 9, np.ones((3, 5), np.float32)
EXPECTED = np.sin(X @ W) @ V


@pytest.fixture(scope="module")
def program():
    text = "[first] a = MatMul(x, w) [wave] b = Sin(a) [last] y = MatMul(b, v)"
    return nnconv.convert(onnx_model(text, {"x": f32(2, 4)}, {"w": W, "v": V}))


@pytest.fixture
def device(tmp_path):
    return f"simulated:{written(tmp_path / 'npu.json', only('FULLY_CONNECTED'))}"


def placement(program, *names, **entries):
    [found] = with_drivers(program, [driver(*names, **entries)]).summary()["drivers"]
    return found


def test_a_saved_program_shows_its_partitions_without_the_profile(program, tmp_path):
    with_drivers(program, [driver("FULLY_CONNECTED")]).save(tmp_path / "p.nnapi")
    loaded = nnconv.load(tmp_path / "p.nnapi")
    [found] = loaded.summary()["drivers"]
    assert [(x["device"], x["first_layer"], x["multiply_adds"]) for x in found["partitions"]] == [
        ("driver", "first", 2 * 4 * 3),
        ("cpu", "wave", 0),
        ("driver", "last", 2 * 3 * 5),
    ]
    assert (found["whole"], found["crossing_bytes"]) == (False, 2 * 2 * 3 * 4)
    assert [x["rule"] for x in found["refused"]] == ["npu does not implement SIN"]
    line = "npu: 3 partitions, 100% of the multiply-adds on the driver, 48 B cross"
    assert line in overview_text(loaded, loaded.summary())


def test_the_share_and_the_level(program):
    small = {"rules": ["filter_within_128_bytes"], "max_rank": 2}
    assert placement(program, "SIN", FULLY_CONNECTED=small)["whole"]
    assert placement(program, "SIN")["multiply_add_share"] == 0
    [refusal] = placement(program, "SIN", "FULLY_CONNECTED", api_level=28)["refused"]
    assert refusal["rule"] == "npu takes SIN only up to API level 28"
    assert program.summary()["drivers"] == []


def test_bodies_are_cut_too_where_control_flow_is_refused():
    program = branch_and_loop()
    names = program.summary()["operations"].keys()
    assert placement(program, *names)["whole"]
    parts = placement(program, *names - {"IF", "WHILE"})["partitions"]
    assert {part["device"] for part in parts if part["in_body"]} == {"driver"}
    assert "interpreter" in {part["device"] for part in parts}
    # One refused operation in a body keeps its IF or WHILE from the driver.
    parts = placement(program, "IF", "WHILE")["partitions"]
    assert "driver" not in {part["device"] for part in parts}


def exp_of_a_constant_plus_input():
    vector = operands.f32(2)
    values = [Operand(vector, np.zeros(2, np.float32)), *map(operands.operand, [vector] * 3 + [0])]
    calls = Operation(Op.EXP, (0,), (2,)), Operation(Op.ADD, (1, 2, 4), (3,))
    return Model(tuple(values), calls, (1,), (3,))


def test_the_cpu_goes_first_even_if_it_reads_only_constants():
    first, second = partitions(exp_of_a_constant_plus_input(), [driver("ADD")])
    assert (first.on_driver, first.inputs, first.compiles) == (False, (), False)
    assert (second.inputs, second.outputs, second.compiles) == ((1, 2), (3,), True)


def test_a_step_with_no_input_fails_on_named_devices(program, tmp_path):
    port = nnconv.program.model.Port("x", (2,), np.dtype(np.float32))
    broken = nnconv.Program(exp_of_a_constant_plus_input(), program.feature_level, (port,), (port,))
    device = f"simulated:{written(tmp_path / 'npu.json', only('ADD'))}"
    with pytest.raises(nnconv.ExecutionError, match="no input or no output"):
        nnconv.Session(broken, device=[device, "nnconv-reference"])


def test_the_simulated_device_alone_does_not_fall_back(program, device):
    with pytest.raises(nnconv.ExecutionError, match="cannot run SIN in 'wave'"):
        nnconv.Session(program, device=device)
    with pytest.raises(nnconv.InputError, match="armnn, mediatek-neuron"):
        nnconv.Session(program, device="simulated:qualcomm")
    with nnconv.Session(program, device="simulated:armnn") as session:
        np.testing.assert_allclose(session.run({"x": X})["y"], EXPECTED, atol=1e-5)


@pytest.mark.parametrize("cpu", ["nnconv-reference", "nnconv-xnnpack"])
def test_the_simulated_device_runs_its_partitions(program, device, caplog, cpu):
    with caplog.at_level(logging.INFO), nnconv.Session(program, device=[cpu, device]) as session:
        np.testing.assert_allclose(session.run({"x": X})["y"], EXPECTED, atol=1e-5)
    assert [line.partition(" on ")[2] for line in caplog.messages] == [device, cpu, device]


def test_the_host_library_carries_its_profile(program, device, tmp_path, caplog):
    library = hostlib.build(tmp_path, simulate=tmp_path / "npu.json")
    (tmp_path / "npu.json").unlink()
    with pytest.raises(nnconv.ExecutionError, match="cannot run SIN"):
        nnconv.Session(program, library=library, device=device)
    caplog.clear()
    with caplog.at_level(logging.INFO), nnconv.Session(program, library=library) as session:
        np.testing.assert_allclose(session.run({"x": X})["y"], EXPECTED, atol=1e-5)
    assert f"partition 3 of 3: 1 operations on {device}" in caplog.messages


def test_the_commands(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program.save("p.nnapi")
    assert "vsi-npu" in command("drivers").succeeded().out
    (tmp_path / "my.json").write_text(command("drivers", "show", "mediatek-neuron").out)
    shown = command("inspect", "p.nnapi", "--driver", "my.json", "--driver", "armnn").succeeded()
    assert "mediatek-neuron does not implement SIN\n    Sin  'wave'" in shown.out
    assert "armnn: whole" in shown.out
    assert "simulated:my.json" in command("devices", "--simulate", "my.json").succeeded().out
    command("inspect", "p.nnapi", "--driver", "arm").failed("unknown driver 'arm'", "armnn")
