"""Each fault of an old Android is avoided up to its last level, and no longer than that."""

import numpy as np
import pytest

import nnconv
from nnconv.spec.checks import check_model
from nnconv.spec.enums import Op
from tests.frontends.tflite.streams import check_stream
from tests.harness import check, f32, ints, onnx_model, open_session, operations
from tests.tflite_models import RELU, Model, Tensor, i32, quantized, result, symmetric, variable


def from_onnx(text, level, inputs, constants=None, expect=None, outputs="y", **options):
    model = onnx_model(text, inputs, constants, outputs)
    return check(model, inputs, level, expect, **options)


def from_tflite(kind, level, live, *constants, out=None, steps=0, **options):
    model = Model()
    model.output(model.op(kind, *map(model.input, live), *constants, out=out, **options))
    return check(model.pack(), model.feed, level, steps=steps)


def codes(*shape, scale=0.02, zero_point=128):
    return Tensor(ints(*shape, low=0, high=255, dtype=np.uint8), scale, zero_point)


def inputs_of(program, op):
    model = program.model
    return [[model.operands[i] for i in o.inputs] for o in model.operations if o.code is op]


def has_floats(program):
    return any(o.type.is_tensor and o.type.dtype.kind == "f" for o in program.model.operands)


@pytest.mark.parametrize(("level", "both", "one_way"), [(29, 0, 2), (30, 1, 0)])
def test_a_bidirectional_lstm_is_two_layers_on_android_10(level, both, one_way):
    weights = {"w": f32(2, 12, 4), "r": f32(2, 12, 3)}
    text = 'y = LSTM<hidden_size=3, direction="bidirectional">(x, w, r)'
    program = from_onnx(text, level, {"x": f32(5, 2, 4)}, weights)
    assert len(inputs_of(program, Op.BIDIRECTIONAL_SEQUENCE_LSTM)) == both
    assert len(inputs_of(program, Op.UNIDIRECTIONAL_SEQUENCE_LSTM)) == one_way
    assert program.api_level == check_model(program.model) == level


@pytest.mark.parametrize(
    ("level", "size", "picked", "expect"),
    [
        (29, 48_000, (1, 48_000, 1), "STRIDED_SLICE"),
        (28, 48_000, (0, 48_000, 2), "STRIDED_SLICE"),
        (28, 48_000, (47_999, -48_001, -1), "STRIDED_SLICE"),
        (28, 48_000, (40_000, 47_000, 1), "STRIDED_SLICE"),
        (29, 100_000, (32_000, 33_000, 1), "SLICE"),
        (29, 100_000, (40_000, 50_000, 3), "GATHER"),
        (29, 100_000, (5, 100_000, 40_000), "GATHER"),
        (28, 100_000, (32_000, 33_000, 1), "EMBEDDING_LOOKUP"),
    ],
)
def test_a_strided_slice_has_indices_of_16_bits(level, size, picked, expect):
    bounds = {name: [number] for name, number in zip("abs", picked, strict=True)}
    program = from_onnx("y = Slice(x, a, b, n, s)", level, {"x": f32(size)}, bounds | {"n": [0]})
    assert operations(program) == expect
    for _, *parameters in inputs_of(program, Op.STRIDED_SLICE):
        assert all(-(2**15) <= each.value.item() < 2**15 for each in parameters)


def test_android_12_takes_any_strided_slice():
    bounds = {"a": [40_000], "b": [50_000], "n": [0], "s": [3]}
    from_onnx("y = Slice(x, a, b, n, s)", 31, {"x": f32(100_000)}, bounds, "STRIDED_SLICE")


@pytest.mark.parametrize("level", [27, 28, 29, 30])
@pytest.mark.parametrize("shape", [(6, 9), (1, 6, 1, 9)])
def test_l2_normalization_keeps_its_epsilon(level, shape):
    rows = f32(6, 9) * np.float32([[0], [1e-9], [1e-7], [1e-6], [1], [1e6]])
    program = from_tflite("L2_NORMALIZATION", level, [rows.reshape(shape)])
    assert bool(inputs_of(program, Op.L2_NORMALIZATION)) == (level >= 30)


def test_instance_normalization_is_spelled_out():
    constants = {"s": np.ones(2, np.float32), "b": np.zeros(2, np.float32)}
    program = from_onnx("y = InstanceNormalization(x, s, b)", 29, {"x": f32(1, 2, 3, 3)}, constants)
    assert not inputs_of(program, Op.INSTANCE_NORMALIZATION)


SLIDING = {"stride_w": 1, "stride_h": 1}


@pytest.mark.parametrize(
    ("level", "channels", "multiplier", "widths"),
    [
        (27, 1024, 1, [1024]),
        (27, 1152, 1, [576, 576]),
        (27, 3, 400, [800, 400]),
        (28, 2048, 1, [2048]),
        (28, 2050, 1, [1040, 1010]),
        (29, 4832, 1, [4832]),
        (29, 4833, 1, [2432, 2401]),
        (30, 4833, 1, [4833]),
    ],
)
def test_a_wide_float_depthwise_convolution_is_split(level, channels, multiplier, widths):
    constants = f32(1, 2, 2, channels * multiplier), f32(channels * multiplier)
    options = SLIDING | {"depth_multiplier": multiplier, "fused_activation_function": RELU}
    x = f32(1, 2, 3, channels)
    program = from_tflite("DEPTHWISE_CONV_2D", level, [x], *constants, **options)
    assert [call[1].type.shape[3] for call in inputs_of(program, Op.DEPTHWISE_CONV_2D)] == widths


@pytest.mark.parametrize(
    ("level", "channels", "count"), [(27, 1152, 2), (28, 2048, 1), (29, 2049, 2), (30, 2049, 1)]
)
def test_a_wide_8_bit_depthwise_convolution_is_split_in_8_bits(level, channels, count):
    constants = codes(1, 2, 2, channels), quantized(f32(channels), np.int32, 0.02 * 0.02)
    options = SLIDING | {"depth_multiplier": 1, "out": result(np.uint8, 0.1, 128), "steps": 1}
    x = codes(1, 2, 3, channels)
    program = from_tflite("DEPTHWISE_CONV_2D", level, [x], *constants, **options)
    assert len(inputs_of(program, Op.DEPTHWISE_CONV_2D)) == count and not has_floats(program)


@pytest.mark.parametrize("kind", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
@pytest.mark.parametrize("level", [27, 28, 29])
def test_a_wide_8_bit_pool_does_not_overrun_the_stack(kind, level):
    options = SLIDING | {"filter_width": 2, "filter_height": 2, "out": result(np.uint8, 0.02, 128)}
    program = from_tflite(kind, level, [codes(1, 2, 3, 2100)], **options)
    widths = [call[0].type.shape[3] for call in inputs_of(program, Op[kind])]
    assert widths == ([2100] if level >= 29 else [1056, 1044]) and not has_floats(program)


@pytest.mark.parametrize("level", [27, 29])
@pytest.mark.parametrize(
    ("kind", "scales", "shapes"),
    [
        ("ADD", (3e-35, 1e-35), [(2, 8), (2, 8)]),
        ("ADD", (1e-6, 2e-6), [(2, 1), (1, 8)]),
        ("ADD", (0.02, 1e-12), [(2, 8), (2, 8)]),
        ("ADD", (1e-12, 0.02), [(2, 8), (1, 8)]),
        ("SUB", (1e-12, 0.02), [(2, 8), (2, 8)]),
        ("MUL", (1e-6, 1e-7), [(2, 8), (1, 8)]),
    ],
)
def test_dead_branches_get_multipliers_that_fit(level, kind, scales, shapes):
    x, y = (codes(*shape, scale=scale) for shape, scale in zip(shapes, scales, strict=True))
    model = Model()
    model.output(model.op(kind, model.input(x), model.input(y), out=result(np.uint8, 0.02, 128)))
    reals = [(each.array - 128.0) * each.scale for each in (x, y)]
    exact = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}[kind](*reals)
    program = nnconv.convert(model.pack(), api_level=level)
    with open_session(program) as session:
        (actual,) = session.run(model.feed).values()
    np.testing.assert_array_equal(actual, np.clip(np.rint(exact / 0.02) + 128, 0, 255))
    assert check_model(program.model) <= level and not has_floats(program)


@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_a_dead_channel_gets_a_multiplier_that_fits(kind):
    axis = 3 if kind == "DEPTHWISE_CONV_2D" else 0
    reals = f32(1, 2, 2, 3) if axis else f32(3, 2, 2, 3)
    np.moveaxis(reals, axis, 0)[1] *= 1e-14
    x, weights = quantized(f32(1, 3, 3, 3), np.int8), symmetric(reals, axis)
    bias = quantized(np.float32([1, 0, -1]), np.int32, x.scale * weights.scale)
    options = SLIDING | {"out": result(np.int8, 0.1, 0), "steps": 1}
    options |= {"depth_multiplier": 1} if axis else {}
    program = from_tflite(kind, 29, [x], weights, bias, **options)
    ((data, filters, *_),) = inputs_of(program, Op[kind])
    assert data.type.scale * min(filters.type.channel_scales) / 0.1 >= 2**-31
    assert not has_floats(program)


@pytest.mark.parametrize("level", [27, 29])
def test_a_rescale_of_a_dead_branch_stays_in_8_bits(level):
    out = result(np.uint8, 0.02, 7)
    program = from_tflite("QUANTIZE", level, [codes(2, 8, scale=1e-9)], out=out)
    assert operations(program) == "MUL"


def test_android_9_gets_omitted_tensors_with_a_rank():
    weights = {"w": f32(1, 8, 4), "r": f32(1, 8, 2)}
    program = from_onnx("y = LSTM<hidden_size=2>(x, w, r)", 28, {"x": f32(3, 1, 4)}, weights)
    omitted = [x for call in inputs_of(program, Op.LSTM) for x in call if x.omitted]
    assert omitted and all(x.type.rank for x in omitted)


@pytest.mark.parametrize(("level", "rank"), [(28, 4), (29, 2)])
def test_android_9_pads_at_rank_4(level, rank):
    program = from_onnx("y = Pad(x, p)", level, {"x": f32(2, 3)}, {"p": [1, 0, 2, 3]})
    assert [call[0].type.rank for call in inputs_of(program, Op.PAD)] == [rank]


@pytest.mark.parametrize(("level", "keeps"), [(28, 1), (29, 0)])
def test_android_9_keeps_the_axes_in_a_mean_of_everything(level, keeps):
    text = "m = ReduceMean(x) k = Reshape(m, s) y = Concat<axis=0>(k, v)"
    program = from_onnx(text, level, {"x": f32(2, 3), "v": f32(2)}, {"s": [1]})
    assert [call[2].value for call in inputs_of(program, Op.MEAN)] == [keeps]


def test_android_9_gets_no_8_bit_mean():
    out = result(np.uint8, 0.02, 128)
    program = from_tflite("MEAN", 28, [codes(1, 4, 4, 3)], i32(1, 2), out=out, steps=1)
    assert not inputs_of(program, Op.MEAN) and not has_floats(program)


@pytest.mark.parametrize(
    ("level", "rows", "expect"),
    [(27, 4, "CONV_2D"), (27, 3, "FULLY_CONNECTED"), (28, 4, "FULLY_CONNECTED")],
)
def test_android_8_gets_no_dense_layer_on_a_square(level, rows, expect):
    from_onnx("y = MatMul(x, w)", level, {"x": f32(rows, 4)}, {"w": f32(4, 5)}, expect)


@pytest.mark.parametrize("level", [27, 28])
@pytest.mark.parametrize(("rank", "memory"), [(1, 3), (2, 4), (1, 1)])
def test_android_8_gets_no_svdf(level, rank, memory):
    model, filters = Model(), 3 * rank
    operands = f32(filters, 5), f32(filters, memory), f32(3), variable((2, filters * memory))
    model.output(model.op("SVDF", model.input(f32(2, 5)), *operands, rank=rank))
    assert bool(inputs_of(check_stream(model, level), Op.SVDF)) == (level > 27)


@pytest.mark.parametrize(("level", "count"), [(27, 3), (28, 2)])
def test_android_8_gets_no_output_that_is_also_read(level, count):
    program = from_onnx("y = Tanh(x) z = Relu(y)", level, {"x": f32(3)}, outputs="y z")
    model = program.model
    read = {index for operation in model.operations for index in operation.inputs}
    assert len(model.operations) == count and read.isdisjoint(model.outputs) == (level == 27)
    assert program.api_level == level


@pytest.mark.parametrize("level", [28, 33])
def test_the_windows_of_a_convolution_stay_below_2_gib(level):
    frame = np.broadcast_to(np.float32(0), (1, 64, 1080, 1920))
    model = onnx_model("y = Conv<pads=[1,1,1,1]>(x, w)", {"x": frame}, {"w": f32(3, 64, 3, 3)})
    program = nnconv.convert(model, api_level=level)
    assert [call[0].type.shape[1] for call in inputs_of(program, Op.CONV_2D)] == [
        271,
        272,
        272,
        271,
    ]


@pytest.mark.parametrize(
    "attributes",
    ["pads=[1,1,1,1]", "pads=[2,0,1,1], strides=[2,1]", "pads=[0,0,3,0], dilations=[2,2]"],
)
def test_strips_of_rows_give_the_whole_convolution(monkeypatch, attributes):
    monkeypatch.setattr("nnconv.spec.faults._window_bytes", lambda a: a.output.shape[1] << 29)
    constants = {"w": f32(3, 2, 3, 3), "b": f32(3)}
    program = from_onnx(f"y = Conv<{attributes}>(x, w, b)", 29, {"x": f32(2, 2, 11, 6)}, constants)
    assert len(inputs_of(program, Op.CONV_2D)) > 1
