"""Several entry points from sizes, models and signatures, over shared weights and state."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from onnx import numpy_helper, parser

import nnconv
from nnconv import InputError, Session
from tests.cli.command import nnconv as command
from tests.harness import f32
from tests.tflite_models import Model, Tensor, result

WEIGHTS = f32(64, 64, low=-0.2, high=0.2)
RESOURCE = Tensor(np.zeros((), np.int32), fields={"type": 13})
STATE = {"new_kv": "kv"}


def model_of(signature, body, **constants):
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {signature} {{{body}}}')
    model.graph.initializer.extend(numpy_helper.from_array(x, n) for n, x in constants.items())
    return model


def encoder():
    signature = "(float[batch, length, 64] x) => (float[batch, length, 64] y)"
    return model_of(signature, "p = MatMul(x, w) y = Tanh(p)", w=WEIGHTS)


def prefill(width=64, gives=""):
    """It has no input for the state."""
    signature = f"(float[4, 64] prompt) => (float[1, {width}] new_kv{gives})"
    body = "p = MatMul(prompt, w) new_kv = ReduceSum(p, axes) first = Neg(prompt)"
    return model_of(signature, body, w=WEIGHTS[:, :width], axes=np.int64([0]))


def decode():
    signature = "(float[1, 64] x, float[1, 64] kv) => (float[1, 64] y, float[1, 64] new_kv)"
    return model_of(signature, "p = MatMul(x, w) new_kv = Add(kv, p) y = Tanh(new_kv)", w=WEIGHTS)


def peek():
    """It has no output for the state."""
    return model_of("(float[1] gain, float[1, 64] kv) => (float[1, 64] y)", "y = Mul(kv, gain)")


def by_onnxruntime(model, **feed):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)


def reloaded(program, folder):
    program.save(folder / "m.nnapi")
    return nnconv.load(folder / "m.nnapi")


def test_a_list_of_sizes_gives_an_entry_for_each_over_one_pool(runtime, tmp_path):
    program = reloaded(nnconv.convert(encoder(), dims={"batch": 1, "length": [2, 5]}), tmp_path)
    assert list(program.entries) == ["length=2", "length=5"]
    assert program.inputs[0].shape == (1, 2, 64)
    assert (tmp_path / "m.nnapi").stat().st_size < 1.2 * WEIGHTS.nbytes
    session = Session(program, **runtime)
    for x in f32(1, 5, 64), f32(1, 2, 64):
        (expected,) = by_onnxruntime(encoder(), x=x)
        np.testing.assert_allclose(session.run({"x": x})["y"], expected, atol=1e-5)


def test_several_lists_give_every_combination_and_one_size_gives_a_plain_program():
    program = nnconv.convert(encoder(), dims={"batch": (1, 2), "length": np.array([3, 4, 3])})
    assert list(program.entries) == [f"batch={b},length={n}" for b in (1, 2) for n in (3, 4)]
    assert nnconv.convert(encoder(), dims={"length": [3]}).summary()["format_version"] == 1
    mixed = nnconv.convert({"encode": encoder(), "decode": decode()}, dims={"length": [3, 4]})
    assert list(mixed.entries) == ["encode:length=3", "encode:length=4", "decode"]
    assert nnconv.verify({"encode": encoder(), "decode": decode()}, mixed).ok


@pytest.mark.parametrize("level", [27, 29])
def test_models_share_a_state_that_some_only_write_or_read(runtime, tmp_path, level):
    sources = {"prefill": prefill(), "decode": decode(), "peek": peek()}
    program = reloaded(nnconv.convert(sources, state=STATE, api_level=level), tmp_path)
    assert program.summary()["weight_bytes"] < 1.2 * WEIGHTS.nbytes
    session, prompt, x = Session(program, **runtime), f32(4, 64), f32(1, 64)
    assert session.run({"prompt": prompt}) == {}
    (kv,) = by_onnxruntime(prefill(), prompt=prompt)
    for _ in range(3):
        y, kv = by_onnxruntime(decode(), x=x, kv=kv)
        np.testing.assert_allclose(session.run({"x": x}, entry="decode")["y"], y, atol=1e-5)
        np.testing.assert_allclose(session.run({"gain": [2]})["y"], 2 * kv, atol=1e-4)
    np.testing.assert_allclose(session.get_state()["kv"], kv, atol=1e-4)


def test_verify_judges_each_entry_and_one_without_outputs_by_its_state():
    sources = {"prefill": prefill(), "decode": decode(), "peek": peek()}
    program = nnconv.convert(sources, state=STATE)
    report = nnconv.verify(sources, program, [{"x": f32(1, 64)}, {"prompt": f32(4, 64)}])
    assert report.ok
    assert [each.name for each in report.outputs] == ["prefill: new_kv", "decode: y", "peek: y"]
    wrong = prefill()
    wrong.graph.initializer[0].CopyFrom(numpy_helper.from_array(-WEIGHTS, "w"))
    report = nnconv.verify({**sources, "prefill": wrong}, program)
    assert not report.ok and "in entry 'prefill'" in report.reason
    assert nnconv.verify(decode(), program, entry="decode").ok
    with pytest.raises(InputError, match=r"entry 'prefill'.*not made from.*--entry"):
        nnconv.verify(decode(), program)


def test_options_may_name_what_only_one_model_has():
    sources = {"prefill": prefill(gives=", float[4, 64] first"), "peek": peek()}
    options = {"constants": {"gain": 3.0}, "rename_outputs": {"first": "negated"}}
    program = nnconv.convert(sources, state=STATE, **options)
    assert [port.name for port in program.outputs] == ["negated"]
    assert program.entries["peek"].inputs == ()
    assert nnconv.verify(sources, program).ok


def test_each_entry_is_calibrated_on_its_own_data():
    data = {f"length={n}": [{"x": f32(1, n, 64)}] for n in (2, 3)}
    options = {"dims": {"length": [2, 3]}, "quantize": "uint8"}
    assert nnconv.verify(encoder(), nnconv.convert(encoder(), calibration=data, **options), data).ok
    with pytest.raises(InputError, match=r"entry 'length=3': calibration.*its own data"):
        nnconv.convert(encoder(), calibration=data["length=2"], **options)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (
            {"prefill": prefill(width=32), "decode": decode()},
            {"state": STATE},
            r"state 'kv' is float32\[1, 32\] in entry 'prefill', but float32\[1, 64\] in 'decode'",
        ),
        ({"a": decode(), "b": peek()}, {"state": {"new": "kv"}}, "no output named 'new'"),
        ({"a": decode(), "b": peek()}, {"dims": {"n": [1, 2]}}, "no symbolic size named 'n'"),
        ({}, {}, "is empty"),
        ({1: decode()}, {}, "a name of its own, not 1"),
        (encoder(), {"dims": {"length": []}}, "a whole number or a list"),
        (encoder(), {"dims": {"length": [2, 2.5]}}, "a whole number or a list"),
        (encoder(), {"dims": {"length": range(1, 10**9)}}, "at most 1,024 entries"),
        (encoder(), {"signature": ["a", "a"]}, "a name of its own, not 'a'"),
    ],
)
def test_bad_requests(source, options, message):
    with pytest.raises(InputError, match=message):
        nnconv.convert(source, **options)


def counter():
    """`add` sums into a variable, `clear` only writes it, and `read` only reads it."""
    model = Model()
    graphs = {"add": model, "read": model.subgraph(), "clear": model.subgraph()}
    setup = model.subgraph()

    def handle(graph):
        return graph.op("VAR_HANDLE", out=RESOURCE, shared_name="total")

    setup.op("ASSIGN_VARIABLE", handle(setup), np.float32([1, 2, 3]), out=[])
    for key, graph in graphs.items():
        graph.op("CALL_ONCE", out=[], init_subgraph_index=setup.index)
        x = graph.input(f32(3), f"{key}_x")
        y = x
        if key != "clear":
            y = graph.op("ADD", graph.op("READ_VARIABLE", handle(graph), out=result(shape=(3,))), x)
        if key != "read":
            graph.op("ASSIGN_VARIABLE", handle(graph), y, out=[])
        graph.output(y := graph.op("NEG", y if key == "read" else x))
        model.signature(key, graph, {"x": x}, {"y": y})
    return model.pack()


def test_signatures_share_their_variables(runtime):
    program = nnconv.convert(counter(), signature=["add", "read", "clear"])
    session, source = Session(program, **runtime), Interpreter(model_content=counter())
    runners = {key: source.get_signature_runner(key) for key in program.entries}
    for step, key in enumerate(["read", "add", "add", "read", "clear", "read", "add", "read"]):
        x = np.float32([step, 1, -2])
        assert session.run({"x": x}, entry=key)["y"].tolist() == runners[key](x=x)["y"].tolist()
    assert session.get_state()["total"].tolist() == [10, 2, -4]
    assert nnconv.verify(counter(), program).ok


def test_with_no_signature_named_the_others_are_listed():
    (notice,) = nnconv.convert(counter()).notices
    assert "first signature, 'add'; for 'read' or 'clear'" in notice.text


def test_the_commands_know_entries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, model in {"prefill": prefill(), "step": decode(), "encoder": encoder()}.items():
        onnx.save(model, f"{name}.onnx")
    np.save("x.npy", f32(1, 5, 64))
    models = "prefill.onnx", "decode=step.onnx"
    command("convert", *models).failed("-o", status=2)
    made = command("convert", *models, "--state", "new_kv=kv", "-o", "lm.nnapi", "--verify")
    assert "'decode', of" in made.succeeded().out
    command("verify", "step.onnx", "lm.nnapi", "--entry", "decode").succeeded()
    command("convert", "encoder.onnx", "--dim", "length=2,5").succeeded()
    ran = command("run", "encoder.nnapi", "-i", "x.npy", "--json").succeeded()
    assert json.loads(ran.out)["outputs"][0]["shape"] == [1, 5, 64]
    command("run", "encoder.nnapi", "--random", "--entry", "5").failed("'length=2', 'length=5'")
    for name in "inspect", "bench":
        report = json.loads(command(name, "lm.nnapi", "--json").succeeded().out)
        assert list(report["entries"]) == ["prefill", "decode"]
    (tmp_path / "counter.tflite").write_bytes(counter())
    command("convert", "counter.tflite", "--signature", "read", "--signature", "add").succeeded()
    assert list(nnconv.load("counter.nnapi").entries) == ["read", "add"]
