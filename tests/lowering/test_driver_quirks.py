"""No host run shows these faults of drivers, so each is checked on the emitted graph."""

import numpy as np
import pytest

import nnconv
from nnconv.spec.checks import bind, check_model
from nnconv.spec.enums import Op, PaddingCode
from tests.harness import LEVELS, check, f32, onnx_model
from tests.random_graphs import RandomGraph

IMAGE = {"x": f32(1, 3, 8, 8)}


def emitted(program, op):
    """The arguments of each such operation, by the spec's names."""
    model = program.model
    found = [o for o in model.operations if o.code is op]
    return [bind(op, [model.operands[i] for i in operation.inputs]) for operation in found]


def convert(text, level, constants=None, inputs=IMAGE, **options):
    return check(onnx_model(text, inputs, constants), inputs, level, **options)


@pytest.mark.parametrize("level", LEVELS)
def test_a_product_with_constant_weights_is_fully_connected_on_a_matrix(level):
    program = convert("t = Tanh(x) y = MatMul(t, w)", level, {"w": f32(8, 2)})
    (dense,) = emitted(program, Op.FULLY_CONNECTED)
    assert dense.x.shape == (24, 8)
    assert dense.value("weights") is not None
    assert not emitted(program, Op.BATCH_MATMUL)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("attributes", "padding", "operands"),
    [
        ("pads=[1,1,1,1]", PaddingCode.SAME, 7),
        ("pads=[0,0,1,1], strides=[2,2]", PaddingCode.SAME, 7),
        ("dilations=[1,1]", PaddingCode.VALID, 7),
        ("pads=[1,1,1,1], strides=[2,2]", None, 10),
    ],
)
def test_a_convolution_is_nhwc_and_has_no_operand_it_can_do_without(
    level, attributes, padding, operands
):
    program = convert(f"y = Conv<{attributes}>(x, w)", level, {"w": f32(4, 3, 3, 3)})
    (conv,) = emitted(program, Op.CONV_2D)
    assert (conv.x.shape, conv.padding, len(conv.inputs)) == ((1, 8, 8, 3), padding, operands)


def test_weights_that_the_graph_computes_are_constant():
    program = convert("v = Transpose(w) u = Mul(v, v) y = Conv(x, u)", 29, {"w": f32(3, 3, 3, 4)})
    assert emitted(program, Op.CONV_2D)[0].value("filter") is not None


@pytest.mark.parametrize(
    ("level", "size", "count"), [(27, 12, 0), (28, 12, 0), (27, 16, 1), (29, 12, 1)]
)
def test_bilinear_resizing_is_square_on_old_runtimes(level, size, count):
    text = 'y = Resize<mode="linear", coordinate_transformation_mode="asymmetric">(x, , , s)'
    resizes = emitted(convert(text, level, {"s": [1, 3, 16, size]}), Op.RESIZE_BILINEAR)
    assert all(a.width == a.height for a in resizes if level < 29)
    assert len(resizes) >= count


QDQ = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) {} y = QuantizeLinear(r, t, z)"


@pytest.mark.parametrize("level", [27, 29])
@pytest.mark.parametrize("pads", [0, 2])
def test_an_8_bit_average_covers_at_most_256_cells(level, pads):
    text = QDQ.format(f"r = AveragePool<kernel_shape=[17,17], pads={[pads] * 4}>(d)")
    grid = {"s": np.float32(0.01), "t": np.float32(0.01), "z": np.uint8(3)}
    program = convert(text, level, grid, {"x": f32(1, 2, 19, 19, low=2, high=2.5)}, steps=1)
    assert all(
        a.filter_width * a.filter_height <= 256 for a in emitted(program, Op.AVERAGE_POOL_2D)
    )
    assert "DEQUANTIZE" not in program.summary()["operations"]


@pytest.mark.parametrize("level", [27, 28])
def test_a_result_is_coarser_than_data_times_weights_on_old_runtimes(level):
    text = QDQ.format("v = DequantizeLinear(w, s, z) r = MatMul(d, v)")
    constants = {"s": np.float32(0.5), "t": np.float32(0.125), "z": np.uint8(100)}
    constants["w"] = np.uint8([[101, 99]] * 8)
    model = convert(text, level, constants, {"x": f32(4, 8)}, steps=1).model
    dense = next(o for o in model.operations if o.code is Op.FULLY_CONNECTED)
    x, weights, y = (model.operands[i].type.scale for i in (*dense.inputs[:2], *dense.outputs))
    assert x * weights < y


@pytest.mark.parametrize(("level", "count"), [(27, 0), (28, 3)])
def test_the_first_runtime_gets_no_lstm_with_omitted_tensors(level, count):
    weights = {"w": f32(1, 8, 4), "r": f32(1, 8, 2)}
    program = convert("y = LSTM<hidden_size=2>(x, w, r)", level, weights, {"x": f32(3, 1, 4)})
    assert len(emitted(program, Op.LSTM)) == count
    assert not any(operand.omitted for operand in program.model.operands) or level > 27


@pytest.mark.parametrize("seed", range(30))
def test_shapes_are_static_and_spelled_out(seed):
    graph = RandomGraph(seed)
    program = check(graph.model, graph.inputs, 29, tolerance=1e-4)
    tensors = [o.type for o in program.model.operands if o.type.is_tensor and not o.omitted]
    assert all(1 <= type.rank <= 4 and 0 not in type.shape for type in tensors)
    assert all(-1 not in a.shape for a in emitted(program, Op.RESHAPE))
    assert not emitted(program, Op.SQUEEZE)
    assert check_model(program.model) == program.feature_level


CONSTANT_BRANCH = """y = If<then_branch = a () => (t) { t = Neg(x) },
                             else_branch = b () => (f) { f = Identity(k) }>(c)"""


@pytest.mark.parametrize("condition", [True, False])
def test_a_branch_of_constants_compiles_for_a_named_device(condition):
    inputs = {"c": np.array(condition), "x": f32(3)}
    program = convert(CONSTANT_BRANCH, 30, {"k": f32(3) + 1}, inputs)
    with nnconv.Session(program, device="nnconv-reference") as session:
        assert (session.run(inputs)["y"] == (-f32(3) if condition else f32(3) + 1)).all()


def test_the_executor_refuses_a_step_with_no_input_as_android_does(monkeypatch):
    monkeypatch.setattr("nnconv.lowering.emitter.starts_on_constants", lambda *_: False)
    model = onnx_model(CONSTANT_BRANCH, {"c": np.array(True), "x": f32(3)}, {"k": f32(3)})
    with pytest.raises(nnconv.ExecutionError, match="constants alone"):
        nnconv.Session(nnconv.convert(model, api_level=30), device="nnconv-reference")
