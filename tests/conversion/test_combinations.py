"""Where features meet. Numbers come from onnxruntime, and a driver's verdict from its profile."""

import json
from collections import Counter

import numpy as np
import onnx
import pytest

import nnconv
from nnconv import InputError, Session, UnsupportedError
from nnconv.program.noise import draw as draw_noise
from nnconv.reports.outputs import describe_outputs
from nnconv.reports.page import write_page
from tests.cli.command import nnconv as command
from tests.conftest import need_module
from tests.conversion.combinations import draw
from tests.harness import f32, ints, onnx_model, run_source

SEEDS = range(40)
SHARES_OF_FULL_SCALE = {
    None: 1e-4,
    "float16": 0.02,
    "int8-weights": 0.04,
    "int8": 0.1,
    "uint8": 0.1,
}
FAIR_REFUSALS = ("needs API level", "is not computed in 8 bits", "does not implement", "no float16")
WEIGHTS = f32(16, 16, low=-0.3, high=0.3)


def real(port, array):
    return (np.float32(array) - port.zero_point) * port.scale if port.scale else array


def check_stream(drawn, program, device):
    """Three runs of the last entry. The state is taken out and put back between them."""
    entry = list(program.entries.values())[-1]
    share = SHARES_OF_FULL_SCALE[drawn.options.get("quantize")]
    old_names = {new: old for old, new in drawn.options.get("rename_outputs", {}).items()}
    state = {"h": np.zeros((1, 16), np.float32)} if "state" in drawn.parts else {}
    with Session(program, device=device) as session:
        for run, sample in enumerate(drawn.streams[-1][:3]):
            noise = {each.port.name: draw_noise(each, 0, run, 0) for each in entry.noise}
            names = [each.name for each in drawn.oracle.graph.output]
            results = run_source(drawn.oracle, sample | state | noise)
            expected = dict(zip(names, results, strict=True))
            actual = session.run(drawn.as_taken(sample, entry) | noise)
            for port in entry.outputs:
                wanted, given = expected[old_names.get(port.name, port.name)], actual[port.name]
                scale = max(np.abs(wanted).max(initial=0), np.abs(expected["y"]).max())
                assert given.shape == wanted.shape, drawn
                assert np.abs(real(port, given) - wanted).max(initial=0) <= share * scale, drawn
            state, kept = dict.fromkeys(state, expected.get("h_out")), session.get_state()
            session.reset()
            session.set_state(kept)


def check_combination(drawn, folder):
    converted = nnconv.convert(drawn.model, **drawn.options)
    converted.save(folder / "m.nnapi")
    program = nnconv.load(folder / "m.nnapi")
    assert json.loads(json.dumps(program.summary())) == converted.summary(), drawn
    cpu = ["nnconv-reference"] * drawn.options.get("allow_cpu", False)
    for device in [[f"simulated:{name}", *cpu] for name in drawn.options.get("driver", ())] or [
        None
    ]:
        check_stream(drawn, program, device)
    entries = zip(drawn.streams, program.entries.values(), strict=True)
    inputs = [drawn.as_taken(sample, entry) for stream, entry in entries for sample in stream[:3]]
    report = nnconv.verify(drawn.model, program, inputs, by_layer=True)
    assert report.ok, f"{drawn}\n{report}"
    write_page(folder / "m.html", program.entry(program.name), "m")


def test_options_drawn_together_are_right_or_refused_for_a_fair_reason(tmp_path):
    refusals = Counter()
    for drawn in map(draw, SEEDS):
        try:
            check_combination(drawn, tmp_path)
        except (InputError, UnsupportedError) as error:
            reasons = [each.rule for each in getattr(error, "blockers", ())] or [str(error)]
            assert all(any(fair in x for fair in FAIR_REFUSALS) for x in reasons), (drawn, error)
            refusals[reasons[0]] += 1
    assert refusals.total() <= 11, refusals


def test_inputs_after_an_empty_one_keep_their_own_grids():
    inputs = {"past": f32(1, 16), "a": f32(1, 16), "b": f32(1, 16) * 50}
    text = "rows = Concat <axis = 0> (past, a)  y = MatMul(rows, w)  z = MatMul(b, w)"
    model = onnx_model(text, inputs, {"w": WEIGHTS}, "y z")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "seen"
    inputs["past"] = f32(0, 16)
    options = {"quantize": "uint8", "calibration": inputs, "quantized_inputs": True}
    past, *ports = nnconv.convert(model, dims={"seen": 0}, **options).inputs
    assert (past.name, past.shape) == ("past", (0, 16))
    spans = [np.ptp(inputs[name]) / 255 for name in "ab"]
    assert [port.scale for port in ports] == pytest.approx(spans, rel=0.1)


def test_an_output_of_codes_is_trimmed_too():
    inputs = {"x": f32(8, 16), "n": np.int64([3])}
    text = "p = MatMul(x, w)  few = Slice(p, zero, n)  y = MatMul(few, w)"
    model = onnx_model(text, inputs, {"w": WEIGHTS, "zero": np.int64([0])})
    program = nnconv.convert(model, quantize="int8", calibration=inputs, quantized_outputs=True)
    codes, (expected,) = Session(program).run(inputs)["y"], run_source(model, inputs)
    assert (codes.dtype, codes.shape) == (np.int8, (3, 16))
    np.testing.assert_allclose(real(program.outputs[0], codes), expected, atol=0.05)


@pytest.mark.parametrize("level", [27, 29, 30])
def test_quantized_entries_share_their_state(level):
    text = "p = MatMul(x, w)  q = MatMul(h, w)  y = Add(p, q)  next = Relu(y)"
    inputs = {"x": f32(1, 16), "h": np.zeros((1, 16), np.float32)}
    model = onnx_model(text, inputs, {"w": WEIGHTS}, "y next")
    data = {"soft": f32(24, 16), "loud": f32(24, 16) * 2}
    options = {"state": {"next": "h"}, "quantize": "uint8", "calibration": data}
    session = Session(nnconv.convert(dict.fromkeys(data, model), api_level=level, **options))
    for entry in ("soft", "loud", "loud"):
        inputs["x"] = data[entry][:1]
        expected, inputs["h"] = run_source(model, inputs)
        actual = session.run({"x": inputs["x"]}, entry)["y"]
        np.testing.assert_allclose(actual, expected, atol=0.1)


@pytest.mark.parametrize("level", [27, 30])
def test_quantized_entries_that_only_write_or_only_read_the_state(level):
    """Calibration shows the reader nothing but the initial zeros."""
    x, constants = f32(1, 16), {"w": WEIGHTS}
    models = {
        "write": onnx_model("next = MatMul(x, w)", {"x": x}, constants, "next"),
        "read": onnx_model("p = MatMul(h, w)  y = Mul(p, x)", {"x": x, "h": x}, constants),
    }
    options = {"state": {"next": "h"}, "quantize": "uint8", "calibration": [x, f32(15, 16)]}
    session = Session(nnconv.convert(models, api_level=level, **options))
    session.run({"x": x}, "write")
    actual = session.run({"x": x}, "read")["y"]
    np.testing.assert_allclose(actual, x @ WEIGHTS @ WEIGHTS * x, atol=0.05)


def test_the_commands_take_a_subfolder_of_samples_for_each_entry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx_model("y = MatMul(x, w)", {"x": f32(1, 1, 16)}, {"w": WEIGHTS})
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "n"
    onnx.save(model, "m.onnx")
    for n in (2, 3):
        (tmp_path / "samples" / f"n={n}").mkdir(parents=True)
        np.save(f"samples/n={n}/x.npy", f32(5, n, 16))
    flags = "--dim", "n=2,3", "--quantize", "int8", "--calibration", "samples", "--verify"
    assert "on 10 inputs" in command("convert", "m.onnx", "-o", "m.nnapi", *flags).succeeded().out
    verified = command("verify", "m.onnx", "m.nnapi", "--input", "samples").succeeded()
    assert "on 10 inputs" in verified.out


def test_run_takes_the_entry_of_the_very_batch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx_model("y = Neg(x)", {"x": f32(1, 3)})
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    nnconv.convert(model, dims={"batch": [1, 2]}).save("m.nnapi")
    np.save("x.npy", f32(2, 3))
    command("run", "m.nnapi", "--input", "x.npy", "-o", "y.npy").succeeded()
    np.testing.assert_array_equal(np.load("y.npy"), -f32(2, 3))


def test_a_table_that_a_driver_takes_only_as_an_input_is_held_once(tmp_path):
    table = f32(200, 16)
    model = onnx_model("y = Gather(table, ids)", {"ids": ints(3, low=0)}, {"table": table})
    nnconv.convert(model, driver="vsi-npu", quantize="int8-weights").save(tmp_path / "m.nnapi")
    summary = nnconv.load(tmp_path / "m.nnapi").summary()
    assert table.nbytes <= summary["weight_bytes"] < 1.1 * table.nbytes
    assert summary["stored_weight_bytes"] < 1.1 * table.nbytes


def test_a_loop_on_a_driver_without_while_is_refused_for_that():
    text = """y = Loop(n, yes, x) <body = b (int64 i, bool go, float[16] u) =>
        (bool on, float[16] v) { on = Identity(go)  v = Relu(u) }>"""
    model = onnx_model(text, {"x": f32(16), "n": np.array(2)}, {"yes": np.array(True)})
    for driver in ("armnn", "vsi-sl"):
        with pytest.raises(UnsupportedError, match=f"{driver} does not implement WHILE"):
            nnconv.convert(model, driver=driver)


@pytest.mark.parametrize("driver", [None, "vsi-npu"])
def test_rows_that_a_mask_picks_are_not_paired_as_detections(driver):
    """The first column falls, as scores do. The second is so small that rounding swamps it."""
    row, weights, wanted = f32(64), f32(64, 64), np.float32([9.5, -1e-4] + [-9.5] * 62)
    weights += np.outer(row, wanted - row @ weights) / (row @ row)
    inputs = {"x": np.stack([row, -row]), "keep": np.arange(64) < 30}
    text = "p = MatMul(x, w)  y = Compress <axis = 1> (p, keep)"
    model = onnx_model(text, inputs, {"w": weights})
    program = nnconv.convert(model, quantize="int8-weights", driver=driver, bounds={"y": 30})
    report = nnconv.verify(model, program, inputs)
    assert report.ok and "detections" not in str(report)


def test_quantized_scores_that_tie_are_no_fault_of_the_layer_after_suppression(shared):
    path = shared / "edges" / "nms_padded_to_fixed_rows.onnx"
    data = tuple(np.load(f"{path}.npz").values())
    program = nnconv.convert(path, quantize="int8", api_level=30, calibration=[data])
    report = nnconv.verify(path, program, [data])
    assert report.ok and "changed places" in str(report), str(report)


@pytest.mark.parametrize("allow_cpu", [False, True])
def test_float16_on_a_driver_without_it_names_the_driver(allow_cpu):
    model = onnx_model("y = MatMul(x, w)", {"x": f32(1, 16)}, {"w": WEIGHTS})
    with pytest.raises(InputError, match="vsi-npu has no float16"):
        nnconv.convert(model, driver="vsi-npu", allow_cpu=allow_cpu, quantize="float16")


def test_entries_keep_their_own_labels():
    def classifier(labels):
        model = onnx_model("y = Softmax(x)", {"x": f32(1, 2)})
        model.metadata_props.add(key="labels.txt", value=labels)
        return model

    program = nnconv.convert({"pet": classifier("cat\ndog\n"), "sky": classifier("sun\nrain\n")})
    assert program.metadata == {"labels.txt": b"cat\ndog\n", "sky/labels.txt": b"sun\nrain\n"}
    assert any("sky/labels.txt" in notice.text for notice in program.notices)
    for name, label in ("pet", "dog"), ("sky", "rain"):
        (shown,) = describe_outputs(program.entry(name), {"y": np.float32([[0.1, 0.9]])})
        assert shown["largest"][0]["label"] == label


def test_a_module_with_an_empty_example_takes_an_empty_input():
    torch = need_module("torch")

    class Cached(torch.nn.Module):
        def forward(self, x, past):
            return torch.cat([past, x]).relu()

    program = nnconv.convert(Cached().eval(), (torch.ones(1, 2), torch.zeros(0, 2)))
    outputs = Session(program).run({"x": np.float32([[-1, 3]]), "past": f32(0, 2)})
    assert outputs["output"].tolist() == [[0, 3]]
    assert nnconv.verify(Cached().eval(), program).ok
