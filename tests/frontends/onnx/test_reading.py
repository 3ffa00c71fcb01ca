"""Models as people have them: their files, their graphs' oddities, and their functions."""

import gc
import weakref

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import nnconv
from nnconv.frontends.onnx import import_onnx, operator_table
from nnconv.frontends.options import ImportOptions
from tests.frontends.onnx.cases import model_and_inputs, weights
from tests.harness import Refused, assert_close, check, f32, open_session, run_source

X = f32(2, 40)


def dense():
    return model_and_inputs("p = MatMul(x, w) y = Relu(p)", x=X, w=weights(40, 30))


def assert_converts_like(source, model, inputs, **options):
    with open_session(nnconv.convert(source, **options)) as session:
        assert_close(session.run(inputs).values(), run_source(model, inputs))


def save_with_external_weights(path, location="weights.bin"):
    model, _ = dense()
    (tensor,) = model.graph.initializer
    (path.parent / "weights.bin").write_bytes(b"pad" + tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, location, 3, len(tensor.raw_data))
    tensor.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())
    return path


def test_external_weights_are_read(tmp_path):
    assert_converts_like(save_with_external_weights(tmp_path / "m.onnx"), *dense())


@pytest.mark.parametrize("weights_linked", [True, False])
def test_links_are_followed_as_in_the_hub_cache(tmp_path, weights_linked):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    (snapshot / "m.onnx").symlink_to(save_with_external_weights(blobs / "1f2e"))
    if weights_linked:
        (snapshot / "weights.bin").symlink_to((blobs / "weights.bin").rename(blobs / "3c4d"))
    assert_converts_like(snapshot / "m.onnx", *dense())


@pytest.mark.parametrize("form", ["../{name}/weights.bin", "{path}/weights.bin", "a\\..\\..\\b"])
def test_weights_outside_the_folder_are_refused(tmp_path, form):
    location = form.format(name=tmp_path.name, path=tmp_path)
    with pytest.raises(nnconv.ModelError) as caught:
        nnconv.convert(save_with_external_weights(tmp_path / "m.onnx", location))
    assert f"'{location}'" in str(caught.value)


def test_missing_or_short_weights_are_named(tmp_path):
    path = save_with_external_weights(tmp_path / "m.onnx")
    with pytest.raises(nnconv.ModelError, match=r"'weights\.bin'.*by its path"):
        nnconv.convert(path.read_bytes())
    (tmp_path / "weights.bin").write_bytes(b"short")
    with pytest.raises(nnconv.ModelError, match=r"^the external weights 'weights\.bin' are cut"):
        nnconv.convert(path)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(nnconv.ModelError, match=r"^the external weights 'weights\.bin' are miss"):
        nnconv.convert(path)


@pytest.mark.parametrize("kept", [0.5, 0.999])
def test_a_file_that_is_cut_short_is_named(kept):
    data = dense()[0].SerializeToString()
    with pytest.raises(nnconv.ModelError, match="cut short"):
        nnconv.convert(data[: int(len(data) * kept)])


def test_the_callers_proto_is_left_alone():
    model, _ = dense()
    before = model.SerializeToString()
    nnconv.convert(model)
    assert model.SerializeToString() == before


def test_the_source_is_dropped_without_waiting_for_the_collector(monkeypatch):
    from nnconv.frontends.onnx import model as module

    graphs, read_graph = [], module.read_graph

    def remembering(proto):
        graph = read_graph(proto)
        graphs.append(weakref.ref(graph))
        return graph

    monkeypatch.setattr(module, "read_graph", remembering)
    gc.disable()
    try:
        graph = import_onnx(dense()[0].SerializeToString(), ImportOptions())
        assert graph.nodes and graphs[0]() is None
    finally:
        gc.enable()


def test_an_initializer_listed_as_an_input_is_a_constant_that_can_be_replaced():
    model, inputs = dense()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [40, 30]))
    assert [port.name for port in check(model, inputs).inputs] == ["x"]
    program = nnconv.convert(model, constants={"w": np.ones((40, 30))})
    expected = np.maximum(X @ np.ones((40, 30), np.float32), 0)
    assert_close(open_session(program).run(inputs).values(), [expected])


def test_a_sparse_initializer():
    model, inputs = model_and_inputs("y = Add(x, w)", x=X)
    values = numpy_helper.from_array(np.float32([5, 6]), "w")
    places = numpy_helper.from_array(np.array([3, 41]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 40]))
    check(model, inputs)


def test_stale_shapes_and_nodes_out_of_order():
    model, inputs = dense()
    untidy, _ = model_and_inputs("y = Relu(p) p = MatMul(x, w)", x=X, w=weights(40, 30))
    untidy.graph.value_info.append(helper.make_tensor_value_info("p", TensorProto.FLOAT, [7]))
    untidy.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [9, 9]))
    assert_converts_like(untidy, model, inputs)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a = Add(x, y) y = Relu(a)", "cycle"),
        ("y = Add(x, ghost)", "nothing defines tensor 'ghost'"),
        ("y = Relu(x) y = Neg(x)", "'y' is defined twice"),
        ("y = Softmax <axis=5> (x)", "Softmax 'y' is not valid"),
        ("y = MaxPool(x)", "lacks the attribute 'kernel_shape'"),
        ("y = Softmax <axis=1.5> (x)", "attribute 'axis'"),
        ("y = Add(x)", "inputs"),
        ("y = Gather(x, x)", "indices must be integers"),
        ("y = Clip(x, x)", "each bound must be one number"),
        ("y = Det(x)", "square matrices"),
        ("y = DFT(x)", "a real number, or a complex one"),
        ("y = SequenceErase(x)", "not a sequence"),
        ("s = SequenceConstruct(x) y = Relu(s)", "input 0 is not a tensor"),
        ('y = Einsum <equation="ij->ii"> (x)', "does not suit ranks"),
        ("r = Constant <value_ints=[2]> () y = Tile(x, r)", "repeats"),
        ("y, z = Split <num_outputs=3> (x)", "2 outputs for 3 parts"),
        ("v = ReduceSum <keepdims=0> (x) y = Gemm(v, x)", "not those of matrices"),
        ("y = Scan <num_scan_inputs=2, body=g (a) => (c) { c = Neg(a) }> (x)", "cannot scan 2"),
    ],
)
def test_an_invalid_graph_is_named(text, cause):
    with pytest.raises(nnconv.ModelError, match=cause):
        nnconv.convert(model_and_inputs(text, x=X)[0])


def test_a_negative_size_and_a_name_that_is_not_text_are_named():
    model, _ = dense()
    with pytest.raises(nnconv.ModelError, match="not UTF-8"):
        nnconv.convert(model.SerializeToString().replace(b"\x01y", b"\x01\xff"))
    model.graph.initializer[0].dims[0] = -40
    with pytest.raises(nnconv.ModelError, match=r"has shape \[-40, 30\]"):
        nnconv.convert(model)


def test_a_model_laid_out_for_one_cpu_is_named():
    model, inputs = model_and_inputs("y = com.microsoft.nchwc.ReorderInput(x)", x=X)
    check(model, inputs, expect=Refused("ORT_ENABLE_EXTENDED"))


def test_a_newer_opset_is_named():
    check(*model_and_inputs("y = Relu(x)", x=X, opset=99), expect=Refused("opset 99"))


def test_broadcasting_before_opset_7():
    model, inputs = model_and_inputs(
        "y = Add <broadcast=1, axis=0> (x, c)", x=X, c=[1.0, 2.0], opset=6
    )
    actual = open_session(nnconv.convert(model)).run(inputs)
    assert_close(actual.values(), [X + np.float32([[1], [2]])])


def with_functions(text, *functions):
    model, inputs = model_and_inputs(text, x=X)
    header = '<domain: "custom", opset_import: ["": 20, "custom": 1]>'
    model.functions.extend(onnx.parser.parse_function(f"{header} {body}") for body in functions)
    return model, inputs


def test_local_functions_are_inlined_with_their_attributes():
    check(
        *with_functions(
            "a = custom.Outer <slope=0.3> (x) y = custom.Outer(a)",
            "Outer <slope: float = 0.7> (v) => (w) { n = Neg(v) w = custom.Inner <k=@slope> (n) }",
            "Inner <k> (v) => (w) { w = LeakyRelu <alpha: float = @k> (v) }",
        )
    )


def test_a_function_that_calls_itself_is_stopped():
    model, _ = with_functions("y = custom.F(x)", "F (v) => (w) { w = custom.F(v) }")
    with pytest.raises(nnconv.ModelError, match="nested more than") as caught:
        nnconv.convert(model)
    assert len(str(caught.value)) < 200


def test_functions_that_multiply_are_stopped(monkeypatch):
    monkeypatch.setattr("nnconv.frontends.onnx.walker.MAX_EXPANDED_NODES", 500)
    doubling = [
        f"F{i} (v) => (w) {{ u = custom.F{i + 1}(v) w = custom.F{i + 1}(u) }}" for i in range(25)
    ]
    model, inputs = with_functions("y = custom.F0(x)", *doubling, "F25 (v) => (w) { w = Neg(v) }")
    check(model, inputs, expect=Refused("expand to at most"))


@pytest.mark.parametrize(
    ("name", "scopes", "module"),
    [
        ("/layer1/layer1.0/conv1/Relu", None, "layer1.0.conv1"),
        ("/encoder/layer.0/output/Relu", None, "encoder.layer.0.output"),
        ("node_relu", "['', 'layer1', 'layer1.0', 'relu_3']", "layer1.0"),
        ("Relu_4", None, ""),
    ],
)
def test_the_torch_module_is_recorded(name, scopes, module):
    model, _ = model_and_inputs("y = Relu(x)", x=X)
    model.graph.node[0].name = name
    if scopes:
        model.graph.node[0].metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    assert import_onnx(model, ImportOptions()).nodes[0].origin == (name, "Relu", module)


def test_the_table_tells_versions_and_limits():
    table = {info.name: info for info in operator_table()}
    assert table["MaxRoiPool"].limits == "`rois` must be known at conversion."
    assert table["Reshape"].limits == "Takes sizes that depend on the data."
    assert table["Gelu"].versions == "20 and up"
    assert {"com.microsoft.QGemm", "AffineGrid"} <= table.keys()
    assert "StringSplit" not in table
