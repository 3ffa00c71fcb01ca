import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnconv
from tests.harness import open_session, operations, run_source
from tests.quantize.models import (
    CLASSIFIER,
    STEM,
    WEIGHTS,
    error_of,
    float_reasons,
    layers_in,
    model_of,
    normal,
    quantized,
    relative_error,
    samples,
)

SAME = "pads=[1,1,1,1]"
NUMBERS = {
    "half": np.float32(0.5),
    "zero": np.float32(0),
    "six": np.float32(6),
    "margins": np.array([0, 0, 1, 2, 0, 0, 2, 1]),
    "twice": np.array([1, 1, 2, 2], np.float32),
    "space": np.array([2, 3]),
    "grouped": normal(8, 4, 3, 3, scale=0.2),
    "table": normal(1, 8, 8, 8),
}
# What follows the stem, and the lowest level at which all of it is in 8 bits.
BLOCKS = {
    "depthwise": (f"d = Conv<group=8, {SAME}>(r, dw, b2) y = Clip(d, zero, six)", 27),
    "grouped": (f"y = Conv<group=2, {SAME}>(r, grouped)", 28),
    "dilated": ("y = Conv<dilations=[2,2], pads=[2,2,2,2]>(r, w2)", 27),
    "transposed": ("y = ConvTranspose<strides=[2,2]>(r, w2, b2)", 28),
    "concat": (f"d = Conv<{SAME}>(r, w2) j = Concat<axis=1>(d, r, x) y = Relu(j)", 27),
    "swish": ("s = Sigmoid(c) y = Mul(c, s)", 27),
    "hard swish": ("y = HardSwish(c)", 27),
    "tanh": ("y = Tanh(c)", 29),
    "leaky": ("y = LeakyRelu(c)", 27),
    "absolute": ("y = Abs(c)", 27),
    "difference": ("y = Sub(r, table)", 27),
    "bounded": ("y = Clip(c, half, six)", 27),
    "gate": ("m = GlobalAveragePool(r) g = HardSigmoid(m) y = Mul(r, g)", 27),
    "affine": ("m = Mul(r, per_channel) a = Add(m, per_channel) y = Relu(a)", 27),
    "halved": ("y = Div(r, six)", 27),
    "pool": (f"y = AveragePool<kernel_shape=[3,3], {SAME}>(r)", 27),
    "sum": ("y = ReduceSum(r, space)", 27),
    "pad": ("y = Pad(r, margins)", 27),
    "filled pad": ("a = Pad(r, margins, six) y = Concat<axis=1>(a, a)", 27),
    "resize": (
        'y = Resize<mode="linear", coordinate_transformation_mode="asymmetric">(r, "", twice)',
        29,
    ),
    "softmax": ("y = Softmax<axis=1>(c)", 27),
}


@pytest.mark.parametrize("level", [27, 28, 29, 30])
@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_is_all_in_8_bits(block, level):
    text, lowest = BLOCKS[block]
    model, data = model_of(STEM + text, **NUMBERS), samples(4)
    program = quantized(model, data, level, "int8")
    assert error_of(program, model, data) < 0.04
    if level >= lowest:
        assert "QUANTIZE" not in operations(program)
        assert not layers_in(program)


@pytest.mark.parametrize(("level", "quantize"), [(27, "uint8"), (29, "uint8"), (30, "int8")])
def test_a_classifier_keeps_its_boundary_and_a_quarter_of_its_size(level, quantize):
    model = model_of(CLASSIFIER)
    program, plain = quantized(model, samples(64), level, quantize), nnconv.convert(model)
    assert error_of(program, model, samples(seed=1)) < 0.03
    assert [str(p) for p in program.inputs + program.outputs] == [
        str(p) for p in plain.inputs + plain.outputs
    ]
    assert program.summary()["weight_bytes"] < 0.3 * plain.summary()["weight_bytes"]
    codes = {operand.type.code.name for operand in program.model.operands}
    assert ("TENSOR_QUANT8_SYMM_PER_CHANNEL" in codes) == (level >= 29)
    assert ("TENSOR_QUANT8_ASYMM_SIGNED" in codes) == (quantize == "int8")
    assert ("FULLY_CONNECTED" in operations(program)) == (level < 29)


@pytest.mark.parametrize("level", [27, 29, 30])
@pytest.mark.parametrize(
    "changes",
    [
        {"w1": WEIGHTS["w1"] * 0, "b1": WEIGHTS["b1"] * 0},
        {"b1": WEIGHTS["b1"] - 100},
        {"w1": WEIGHTS["w1"] * 1e-12},
        {"w1": WEIGHTS["w1"] * np.float32([0, 1e-20, 1, 1, 1, 1, 1, 1]).reshape(8, 1, 1, 1)},
        {"w1": WEIGHTS["w1"] * 1e6, "w2": WEIGHTS["w2"] * 1e-6},
    ],
    ids=["dead", "never active", "only bias", "dead channels", "large"],
)
def test_extreme_layers_get_valid_scales(changes, level):
    model = model_of(CLASSIFIER, **changes)
    program = quantized(model, level=level)
    assert not layers_in(program)
    assert error_of(program, model) < 0.03


@pytest.mark.parametrize("level", [27, 30])
def test_a_result_is_never_finer_than_the_products_that_make_it(level):
    data = [{"x": np.repeat(x, 2, axis=1)} for x in normal(16, 1, 1)]
    model = model_of("y = MatMul(x, w)", data, w=np.float32([[1, 1], [-0.9999, -0.9998]]))
    graph = quantized(model, data, level).model
    (layer,) = graph.operations
    x, weights, y = (graph.operands[i].type for i in (*layer.inputs[:2], *layer.outputs))
    assert x.scale * max(weights.channel_scales or [weights.scale]) < y.scale


@pytest.mark.parametrize("level", [28, 30])
@pytest.mark.parametrize("text", ["s = Sigmoid(c) y = Mul(c, s)", "y = HardSwish(c)"])
def test_no_codes_are_spent_where_a_swish_is_zero(text, level):
    far_below = np.float32([-500, 0, 0, 0, 0, 0, 0, 0])
    model = model_of("c = Conv(x, w1, b1) " + text, b1=far_below)
    assert error_of(quantized(model, level=level), model) < 0.04


def test_range_methods_differ_on_an_outlier():
    data = samples(64, (1, 64, 64))
    data[3]["x"][0, 0, 0] = 60
    model = model_of("y = MatMul(x, w)", data, w=normal(64, 4))

    def span(method):
        program = quantized(model, data, range_method=method, quantized_inputs=True)
        return 255 * program.inputs[0].scale

    lowest = min(sample["x"].min() for sample in data)
    assert span("min-max") == pytest.approx(60 - lowest)
    assert span("percentile") == pytest.approx(2 * 4.26, rel=0.1)  # a normal's 0.001% point
    assert span("percentile") < span("least-error") < span("min-max")


def test_equalization_saves_uneven_channels_and_verify_follows_it():
    gains = np.float32(2.0 ** np.arange(-4, 4))
    uneven = {
        "w1": WEIGHTS["w1"] * gains.reshape(8, 1, 1, 1),
        "b1": WEIGHTS["b1"] * gains,
        "w2": WEIGHTS["w2"] / gains.reshape(1, 8, 1, 1),
    }
    model = model_of(STEM + "y = Conv(r, w2, b2)", **uneven)
    program = quantized(model, level=28)
    assert error_of(program, model) < 0.025
    assert list(program.options["gains"].values()) == [["c", "r"]]
    report = nnconv.verify(model, program, samples(4), by_layer=True)
    assert min(layer.snr_db for layer in report.layers) > 25


def test_the_mean_of_the_output_survives_rounded_weights():
    data = [{"x": 5 + x} for x in normal(64, 1, 1300, scale=0.05)]
    weights = np.full((1300, 1), 0.003, np.float32)
    weights[:2, 0] = 1, -1  # beside these, all the others round to zero
    model = model_of("y = MatMul(x, w)", data, w=weights)
    assert error_of(quantized(model, data), model, data) < 0.01


@pytest.mark.parametrize("level", [29, 33])
def test_a_transformer_has_8_bit_layers_around_float_norms_and_masks(level):
    rng = np.random.default_rng(0)
    data = [
        {"ids": rng.integers(0, 300, (1, 12)), "mask": np.int64([np.arange(12) < 3 + n])}
        for n in range(8)
    ]
    weights = {
        name: normal(32, 32, scale=0.12, seed=n) for n, name in enumerate(("wq", "wk", "wv"))
    }
    model = model_of(
        """e = Gather(words, ids) n = LayerNormalization(e, gamma)
        q = MatMul(n, wq) k = MatMul(n, wk) v = MatMul(n, wv) t = Transpose<perm=[0,2,1]>(k)
        s = MatMul(q, t) f = Cast<to=1>(mask) h = Sub(one, f) m = Mul(h, lowest) z = Add(s, m)
        p = Softmax(z) a = MatMul(p, v) g = Gelu(a) y = MatMul(g, wq)""",
        data,
        words=normal(300, 32),
        gamma=np.ones(32, np.float32),
        one=np.float32(1),
        lowest=np.finfo(np.float32).min,
        **weights,
    )
    program = quantized(model, data, level, "int8")
    assert error_of(program, model, data) < 0.06
    assert layers_in(program).isdisjoint("qkvy")
    assert program.summary()["weight_bytes"] < 0.3 * 4 * (300 + 3 * 32) * 32
    assert {"n", "m", "z", "p"} <= layers_in(program) == set(float_reasons(program))


@pytest.mark.parametrize("quantize", ["uint8", "float16"])
def test_indices_that_pass_through_floats_stay_exact(quantize):
    data = [{"x": x, "at": np.float32([2049 + 2 * n])} for n, x in enumerate(normal(8, 1, 8))]
    model = model_of(
        "y = MatMul(x, w) a = Add(at, one) i = Cast<to=7>(a) f = Cast<to=1>(i) z = Mul(f, three)",
        data,
        outputs="y z",
        w=normal(8, 8),
        one=np.float32(2),
        three=np.float32(3),
    )
    program = quantized(model, data, quantize=quantize)
    assert "y" not in layers_in(program)
    with open_session(program) as session:
        assert [session.run(x)["z"].item() for x in data] == [3 * (2051 + 2 * n) for n in range(8)]


def test_a_spectrum_stays_in_float():
    data = [{"x": x * 10.0**-n} for n, x in enumerate(normal(4, 1, 16))]
    model = model_of(
        """re = MatMul(x, cosines) im = MatMul(x, sines) a = Mul(re, re) b = Mul(im, im)
        p = Add(a, b) l = Log(p) y = Gemm(l, w, b1)""",
        data,
        cosines=normal(16, 8),
        sines=normal(16, 8, seed=1),
        w=normal(8, 8),
    )
    program = quantized(model, data)
    assert "y" not in layers_in(program)
    assert error_of(program, model, data) < 0.02


def test_a_resize_of_small_values_is_not_left_to_truncate():
    image = np.abs(normal(1, 3, 32, 32, scale=0.6)).round()
    image[0, 0, 0, 0] = 255
    data = [{"x": image}]
    model = model_of('y = Resize<mode="linear">(x, "", twice)', data, **NUMBERS)
    with open_session(quantized(model, data, 30, "int8")) as session:
        drift = np.mean(session.run(data[0])["y"] - run_source(model, data[0])[0])
    assert abs(drift) < 0.05  # of a step


def test_boxes_and_scores_do_not_share_a_scale():
    model = model_of(
        STEM + "b = Mul(c, far) s = Sigmoid(c) y = Concat<axis=1>(b, s)", far=np.float32(300)
    )
    program, sample = quantized(model), samples()[0]
    with open_session(program) as session:
        scores = session.run(sample)["y"][:, 8:]
    assert np.abs(scores - run_source(model, sample)[0][:, 8:]).max() < 0.02
    assert "too far apart" in float_reasons(program)["y"]
    assert "c" not in layers_in(program)


@pytest.mark.parametrize("level", [28, 29])
@pytest.mark.parametrize("activation", ["Sigmoid", "Tanh"])
def test_state_is_calibrated_as_a_stream(activation, level):
    data = [{"x": x} for x in normal(24, 1, 8)]
    zeros = np.zeros((1, 8), np.float32)
    model = model_of(
        f"""a = MatMul(x, w) b = MatMul(h, u) s = Add(a, b)
        next = {activation}(s) y = MatMul(next, w)""",
        [{**data[0], "h": zeros}],
        outputs="y next",
        w=normal(8, 8, scale=0.3),
        u=normal(8, 8, scale=0.3, seed=1),
    )
    program, state, expected = quantized(model, data, level, state={"next": "h"}), zeros, []
    for sample in data:
        y, state = run_source(model, {**sample, "h": state})
        expected.append(y)
    with open_session(program) as session:
        assert relative_error([session.run(sample)["y"] for sample in data], expected) < 0.03
    assert "a" not in layers_in(program)
    assert not layers_in(program) or (activation, level) == ("Tanh", 28)


def test_control_flow_stays_in_float_between_8_bit_layers():
    model = model_of(
        STEM
        + """m = ReduceMean<keepdims=0>(x) up = Greater(m, zero)
        i = If(up) <then_branch = a () => (u) { u = Neg(r) },
                    else_branch = b () => (v) { v = Sqrt(r) }>
        y = Conv(i, w2)""",
        zero=np.float32(0),
    )
    program = quantized(model, level=30)
    assert layers_in(program).isdisjoint("cy")
    assert "inside an IF" in float_reasons(program)["v"]
    assert error_of(program, model) < 0.04


def test_the_scales_that_a_model_brings_are_kept():
    model = model_of(
        """c = Conv(x, w1, b1) t = DepthToSpace<blocksize=2>(c) q = QuantizeLinear(t, step, zero)
        y = DequantizeLinear(q, step, zero)""",
        step=np.float32(0.04),
        zero=np.uint8(128),
    )
    program = quantized(model, quantized_outputs=True)
    assert operations(program) == "CONV_2D DEPTH_TO_SPACE"
    assert (program.outputs[0].scale, program.outputs[0].zero_point) == (np.float32(0.04), 128)


def test_bytes_that_are_cast_to_float_need_no_quantize():
    data = [{"x": x} for x in np.random.default_rng(0).integers(0, 256, (4, 1, 3, 8, 8), np.uint8)]
    model = model_of("f = Cast<to=1>(x) y = Conv(f, w1, b1)", data)
    program = quantized(model, data, level=27)
    assert operations(program) == "CONV_2D"
    assert error_of(program, model, data) < 0.02


def test_conversions_are_independent_and_survive_pickling(tmp_path, capfd):
    model = model_of(CLASSIFIER)
    with ThreadPoolExecutor(2) as pool:
        programs = list(pool.map(lambda _: quantized(model), range(2)))
    programs[0].save(tmp_path / "a")
    pickle.loads(pickle.dumps(programs[1])).save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("level", [28, 30])
def test_a_trained_classifier_keeps_its_accuracy(shared, level):
    groups = json.loads((shared / "zoo/eval/eval.json").read_text())
    (digits,) = [np.load(shared / "zoo/eval" / g["file"]) for g in groups if "mnist" in g["file"]]
    calibration, images = (
        digits[key][:200, None, None].astype(np.float32) for key in ("calibration_images", "images")
    )
    program = quantized(shared / "zoo/models/mnist_cntk.onnx", list(calibration), level, "int8")
    with open_session(program) as session:
        found = [np.argmax(*session.run({"Input3": x}).values()) for x in images]
    assert np.mean(found == digits["labels"][:200]) >= 0.98


@pytest.mark.parametrize("highest", np.linspace(0.5, 7, 8, dtype=np.float32))
def test_a_score_far_below_zero_is_zero(highest):
    data = [{"x": np.float32([[-40, -20, 0, highest]])}]
    model = model_of("c = MatMul(x, w) y = Sigmoid(c)", data, w=np.eye(4, dtype=np.float32)[::-1])
    with open_session(quantized(model, data, allow_float=False)) as session:
        assert session.run(data[0])["y"][0, 2:].tolist() == [0, 0]
