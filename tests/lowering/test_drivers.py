"""The forms that each driver gets. Numbers come from onnxruntime, and verdicts from the profile."""

import numpy as np
import pytest

import nnconv
from nnconv.spec.drivers import bundled_drivers, load_driver
from nnconv.spec.drivers.partitions import taken_operations
from nnconv.spec.enums import Op
from tests.cli.command import nnconv as command
from tests.harness import (
    assert_close,
    bools,
    check,
    f32,
    ints,
    onnx_model,
    open_session,
    operations,
    run_source,
)
from tests.lowering.random_profiles import write_profile

IMAGE = f32(1, 4, 6, 8)
SEQUENCE = {"w": f32(1, 12, 2), "r": f32(1, 12, 3)}
TIES = np.float32([[1, 2, 2, -np.inf, 2, 0], [-np.inf] * 3 + [5, -np.inf, 5]])
SIGNS = np.float32([-2, -1e-30, 0, 1e-30, 0.1, 3])


def whole(text, inputs, driver, constants=None, outputs="y", tolerance=1e-5, **options):
    arrays = {name: np.asarray(value) for name, value in (constants or {}).items()}
    arrays = {n: x.astype(np.float32) if x.dtype.kind == "f" else x for n, x in arrays.items()}
    model = onnx_model(text, inputs, arrays, outputs)
    program = nnconv.convert(model, driver=driver, **options)
    drivers = driver if isinstance(driver, list) else [driver]
    assert all(taken_operations(program.model, list(map(load_driver, drivers))))
    with open_session(program) as session:
        assert_close(session.run(inputs).values(), run_source(model, inputs), tolerance)
    return program


@pytest.fixture
def profile(tmp_path):
    """A driver that takes everything, but for the operations named."""

    def write(*missing, defaults=None, **limits):
        taken = {op.name: limits.get(op.name, {}) for op in Op if op.name not in missing}
        content = {"name": "mine", "api_level": 30, "defaults": defaults or {}, "operations": taken}
        return write_profile(tmp_path, content)

    return write


# fmt: off
CASES = {
    "nearest": ('y = Resize<mode="nearest">(x, , s)', {"x": IMAGE}, {"s": [1.0, 1, 2, 2]}),
    "constant first": ("y = Sub(k, x)", {"x": IMAGE}, {"k": f32(8)}),
    "channel padding": ("t = Conv(x, w) p = Pad(t, n) y = Conv(p, v)", {"x": IMAGE},
                        {"w": f32(2, 4, 1, 1), "n": [0, 1, 0, 0, 0, 2, 0, 0],
                         "v": f32(2, 5, 1, 1)}),
    "padding a matrix": ("y = Pad(x, n)", {"x": f32(3, 4)}, {"n": [1, 0, 2, 1]}),
    "slope by row": ("y = PRelu(x, k)", {"x": f32(3, 4)}, {"k": f32(3, 1)}),
    "gentle slope": ("y = LeakyRelu(x)", {"x": IMAGE}, {}),
    "moving the batch": ("t = Tanh(x) u = Transpose<perm=[3,1,0,2]>(t) y = Add(u, z)",
                         {"x": f32(2, 3, 4, 5), "z": f32(5, 3, 2, 4)}, {}),
    "cutting the batch": ("y = Slice(x, a, b, c)", {"x": f32(3, 3, 4, 5)},
                          {"a": [1, 1, 1, 1], "b": [3, 3, 3, 3], "c": [0, 1, 2, 3]}),
    "groups": ("y = Conv<group=2>(x, w)", {"x": IMAGE}, {"w": f32(6, 2, 3, 3)}),
    "reversing": ("y = Slice(x, a, b, c, d)", {"x": IMAGE},
                  {"a": [-1], "b": [-99], "c": [3], "d": [-2]}),
    "largest of all": ("y = ReduceMax(x)", {"x": IMAGE}, {}),
    "sum of all": ("y = ReduceSum(x)", {"x": IMAGE}, {}),
    "sum of integers": ("y = ReduceSum(x, a)", {"x": ints(41, 3)}, {"a": [0]}),
    "product": ("y = ReduceProd(x, a)", {"x": f32(7, 3)}, {"a": [0]}),
    "broadcast": ("y = Expand(x, s)", {"x": f32(3, 1)}, {"s": [3, 40]}),
    "one element": ("m = ReduceMean<keepdims=0>(x) y = Mul(x, m)", {"x": IMAGE}, {}),
    "table": ("y = Gather(k, x)", {"x": ints(5, low=0, high=3)}, {"k": f32(4, 3)}),
    "computed filter": ("y = Conv(x, w)", {"x": IMAGE, "w": f32(2, 4, 3, 3)}, {}),
    "computed depthwise": ("y = Conv<group=4>(x, w)", {"x": IMAGE, "w": f32(8, 1, 2, 2)}, {}),
    "batch of images": ("y = ConvTranspose<strides=[2,2]>(x, w)", {"x": f32(2, 4, 3, 3)},
                        {"w": f32(4, 2, 3, 3)}),
    "lstm": ("y = LSTM<hidden_size=3>(x, w, r)", {"x": f32(4, 1, 2)}, SEQUENCE),
    "threshold": ("c = Greater(x, k) y = Where(c, a, b)", {"x": SIGNS},
                  {"k": 0.0, "a": 2.0, "b": -3.0}),
    "bool output": ("y = LessOrEqual(x, k)", {"x": SIGNS}, {"k": 0.1}),
    "guarded root": ("c = Greater(x, k) r = Sqrt(x) y = Where(c, r, k)", {"x": SIGNS}, {"k": 0.0}),
    "counting": ("c = Equal(x, k) n = Cast<to=6>(c) y = ReduceSum(n)", {"x": ints(41)}, {"k": 3}),
    "logic": ("n = Not(x) a = And(n, z) y = Or(a, x)", {"x": bools(6, 1), "z": bools(6, 5)}, {}),
    "any": ("y = ReduceMax(x, a)", {"x": bools(6, 2)}, {"a": [1]}),
    "same twice": ("t = Tanh(x) y = Pow(t, t)", {"x": f32(5, low=0.1)}, {}),
    "normalizing": ("y = LRN<size=3>(x)", {"x": IMAGE}, {}),
}
# fmt: on


@pytest.mark.parametrize("driver", bundled_drivers())
@pytest.mark.parametrize("name", CASES)
def test_every_real_driver_has_a_form(name, driver):
    text, inputs, constants = CASES[name]
    whole(text, inputs, driver, constants)


@pytest.mark.parametrize("name", CASES)
def test_one_program_suits_several_drivers(name):
    text, inputs, constants = CASES[name]
    assert whole(text, inputs, ["vsi-npu", "vsi-sl", "armnn"], constants).api_level <= 30


@pytest.mark.parametrize("driver", ["vsi-npu", "vsi-sl", "armnn"])
@pytest.mark.parametrize("x", [TIES, np.tile(TIES, (40, 1))])
def test_top_k_keeps_the_order_of_ties(driver, x):
    whole("y, i = TopK(x, k)", {"x": x}, driver, {"k": [4]}, "y i")


POOL = "<kernel_shape=[3,2], strides=[2,1], pads=[1,0,1,1]>(x)"


@pytest.mark.parametrize(
    ("missing", "text", "constants"),
    [
        ("FULLY_CONNECTED", "y = MatMul(x, w)", {"w": f32(8, 3)}),
        ("CONV_2D", "y = Conv<strides=[2,1], pads=[1,1,0,0]>(x, w)", {"w": f32(3, 4, 2, 3)}),
        ("DEPTHWISE_CONV_2D", "y = Conv<group=4>(x, w)", {"w": f32(4, 1, 3, 3)}),
        ("AVERAGE_POOL_2D", f"y = AveragePool{POOL}", {}),
        ("MAX_POOL_2D", f"y = MaxPool{POOL}", {}),
        ("L2_POOL_2D", "y = LpPool<kernel_shape=[2,2]>(x)", {}),
        ("MEAN AVERAGE_POOL_2D", "y = ReduceMean(x, a)", {"a": [1, 3]}),
        ("MAXIMUM", "y = Max(x, k)", {"k": f32(8)}),
        ("MAXIMUM MINIMUM", "y = Min(x, k)", {"k": f32(8) * 1e30}),
        ("RELU RELU6", "r = Relu(x) y = Clip(x, a, b) z = Add(r, y)", {"a": 0.0, "b": 6.0}),
        ("LOGISTIC", "y = Sigmoid(x)", {}),
        ("LOGISTIC EXP POW", "y = Sigmoid(x)", {}),
        ("TANH", "y = Tanh(x)", {}),
        ("EXP", "y = Exp(x)", {}),
        ("SQRT RSQRT", "a = Abs(x) r = Sqrt(a) y = Reciprocal(r)", {}),
        ("SOFTMAX", "y = Softmax<axis=1>(x)", {}),
        ("LOG_SOFTMAX", "y = LogSoftmax(x)", {}),
        ("L2_NORMALIZATION", "y = LpNormalization(x)", {}),
        ("ARGMIN", "y = ArgMin<axis=3>(x)", {}),
        ("LESS", "y = Less(x, k)", {"k": 0.5}),
        ("CONCATENATION", "y = Concat<axis=2>(x, x)", {}),
        ("DEPTH_TO_SPACE", "y = DepthToSpace<blocksize=2>(x)", {}),
        ("SPACE_TO_DEPTH", "y = SpaceToDepth<blocksize=2>(x)", {}),
    ],
)
def test_an_unknown_driver_gets_another_form(profile, missing, text, constants):
    outputs = "z" if "z =" in text else "y"
    whole(text, {"x": IMAGE}, profile(*missing.split()), constants, outputs)


def test_dilation_needs_neither_its_operands_nor_the_batch_operations(profile):
    driver = profile("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", CONV_2D={"max_inputs": 9})
    program = whole("y = Conv<dilations=[2,3]>(x, w)", {"x": IMAGE}, driver, {"w": f32(2, 4, 2, 2)})
    assert "TRANSPOSE" in operations(program)


@pytest.mark.parametrize("groups", [1, 4])
def test_a_filter_that_is_too_large_is_cut_into_bands(profile, groups):
    driver = profile("FULLY_CONNECTED", defaults={"max_window": 9})
    weights = {"w": f32(4, 4 // groups, 5, 3)}
    program = whole(
        f"y = Conv<group={groups}, pads=[1,1,1,1]>(x, w)", {"x": IMAGE}, driver, weights
    )
    assert operations(program).count("CONV_2D") == 2


def test_a_large_8_bit_mean_takes_two_steps():
    inputs = {"x": f32(1, 2, 90, 90, low=0) + np.float32([0, 1]).reshape(2, 1, 1)}
    options = {"quantize": "uint8", "calibration": [inputs], "allow_float": False}
    program = whole("y = GlobalAveragePool(x)", inputs, "vsi-npu", tolerance=0.01, **options)
    assert operations(program).count("CONV_2D") == 2


def test_a_constant_that_must_be_an_input_is_fed_out_of_sight(tmp_path):
    program = whole("y = Sub(k, x)", {"x": f32(8)}, "vsi-npu", {"k": np.arange(8.0)})
    assert (operations(program), len(program.model.inputs)) == ("SUB", 2)
    program.save(tmp_path / "m.nnapi")
    with open_session(nnconv.load(tmp_path / "m.nnapi")) as session:
        assert session.run({"x": np.ones(8, np.float32)})["y"].tolist() == list(range(-1, 7))


def test_a_test_for_nan_is_refused_where_arithmetic_would_miss_it():
    model = onnx_model("c = IsNaN(x) y = Where(c, k, x)", {"x": SIGNS}, {"k": np.float32(0)})
    with pytest.raises(nnconv.UnsupportedError, match="armnn does not implement SELECT"):
        nnconv.convert(model, driver="armnn")


def test_nan_is_an_error_where_arithmetic_compares_it():
    text, inputs, constants = CASES["threshold"]
    program = whole(text, inputs, "armnn", constants)
    with (
        open_session(program) as session,
        pytest.raises(nnconv.InputError, match="nan, but only finite"),
    ):
        session.run({"x": np.float32([1, 2, np.nan, 4, 5, 6])})


def test_bools_that_are_only_outputs_need_no_arithmetic():
    x = np.float32([np.nan, 1, -1, np.inf])
    program = whole("c = Less(x, k) y = Not(c)", {"x": x}, "armnn", {"k": 0.0})
    assert operations(program) == "LESS LOGICAL_NOT"


class TestWithNoDriver:
    def test_no_operation_names_a_constant_twice(self):
        model = onnx_model("y = Conv(x, w)", {"x": IMAGE}, {"w": f32(2, 4, 1, 1)})
        (conv,) = check(model, {"x": IMAGE}).model.operations
        assert len(set(conv.inputs)) == len(conv.inputs)

    def test_an_omitted_tensor_has_a_shape(self):
        inputs = {"x": f32(4, 1, 2)}
        program = check(onnx_model("y = LSTM<hidden_size=3>(x, w, r)", inputs, SEQUENCE), inputs)
        assert {x.type.rank > 0 for x in program.model.operands if x.omitted} == {True}

    def test_a_slope_has_rank_1(self):
        constants = {"w": f32(4, 4, 1, 1), "k": f32(4, 1, 1)}
        model = onnx_model("c = Conv(x, w) y = PRelu(c, k)", {"x": IMAGE}, constants)
        emitted = check(model, {"x": IMAGE}, expect="CONV_2D PRELU").model
        assert emitted.operands[emitted.operations[1].inputs[1]].type.shape == (4,)


class TestQuantization:
    TEXT, WEIGHTS = "c = Conv(x, w) y = Relu(c)", (("w", f32(3, 4, 3, 3)),)

    def types(self, driver, quantize):
        options = {"quantize": quantize, "calibration": [{"x": IMAGE}], "tolerance": 0.03}
        program = whole(self.TEXT, {"x": IMAGE}, driver, dict(self.WEIGHTS), **options)
        return {x.type.code.name.removeprefix("TENSOR_") for x in program.model.operands}

    @pytest.mark.parametrize("asked", ["int8", "uint8"])
    @pytest.mark.parametrize("taken", ["QUANT8_ASYMM", "QUANT8_ASYMM_SIGNED"])
    def test_the_type_is_the_one_that_the_driver_has(self, profile, asked, taken):
        types = self.types(profile(defaults={"types": [f"TENSOR_{taken}"]}), asked)
        assert types == {taken, "QUANT8_SYMM_PER_CHANNEL", "INT32"}

    def test_weights_have_one_scale_where_the_driver_wants_that(self, profile):
        driver = profile(defaults={"no_types": ["TENSOR_QUANT8_SYMM_PER_CHANNEL"]})
        assert self.types(driver, "uint8") == {"QUANT8_ASYMM", "INT32"}

    def test_a_float_model_for_an_8_bit_driver_is_told_to_quantize(self, profile):
        model = onnx_model(self.TEXT, {"x": IMAGE}, dict(self.WEIGHTS))
        with pytest.raises(nnconv.UnsupportedError, match="quantize="):
            nnconv.convert(model, driver=profile(defaults={"types": ["TENSOR_QUANT8_ASYMM"]}))


class TestWholeOrRefused:
    INPUTS = (("x", f32(2, 8, low=0.5)),)
    TEXT = "[first] a = Log(x) m = MatMul(a, w) e = Exp(m) [last] y = Log(e)"

    def model(self):
        return onnx_model(self.TEXT, dict(self.INPUTS), {"w": f32(8, 3)})

    def test_each_layer_is_listed_with_the_objection_and_a_remedy(self):
        with pytest.raises(nnconv.UnsupportedError) as caught:
            nnconv.convert(self.model(), driver="mediatek-neuron")
        assert [(b.name, b.rule) for b in caught.value.blockers] == [
            (name, "mediatek-neuron does not implement LOG") for name in ("first", "last")
        ]
        assert all("allow_cpu=True" in blocker.remedy for blocker in caught.value.blockers)

    def test_allow_cpu_keeps_them_and_the_summary_shows_it(self):
        program = check(self.model(), dict(self.INPUTS), driver="mediatek-neuron", allow_cpu=True)
        (placement,) = program.summary()["drivers"]
        assert [part["device"] for part in placement["partitions"]] == ["cpu", "driver", "cpu"]
        assert placement["multiply_add_share"] == 1

    def test_no_partition_reads_constants_alone(self, profile):
        inputs = {"x": f32(100, 100)}
        model = onnx_model("c = Less(x, k) y = Where(c, k, x)", inputs, {"k": np.float32(0.5)})
        driver = profile("SELECT", "GATHER", "EMBEDDING_LOOKUP", "SUB", "ADD")
        program = check(model, inputs, driver=driver, allow_cpu=True)
        assert program.summary()["drivers"][0]["compiles"]

    @pytest.mark.parametrize(
        ("options", "text"),
        [
            ({"driver": "vsi-npu", "api_level": 33}, "33 is above 30"),
            ({"driver": "nope"}, "armnn"),
            ({"allow_cpu": True}, "no effect without driver="),
        ],
    )
    def test_bad_options(self, options, text):
        with pytest.raises(nnconv.InputError, match=text):
            nnconv.convert(self.model(), **options)

    def test_the_level_is_the_drivers_by_default(self):
        model = onnx_model("y = HardSwish(x)", {"x": IMAGE})
        assert operations(nnconv.convert(model, driver="armnn")) == "HARD_SWISH"
        assert operations(nnconv.convert(model)) == "ADD MUL MUL"

    def test_the_command(self, tmp_path):
        path = tmp_path / "m.onnx"
        path.write_bytes(self.model().SerializeToString())
        flags = ("convert", str(path), "--driver", "mediatek-neuron", "--driver", "armnn")
        assert "--allow-cpu" in command(*flags).err
        assert not path.with_suffix(".nnapi").exists()
        assert (
            "mediatek-neuron"
            in command(*flags, "--allow-cpu", "-o", f"{path}.nnapi").succeeded().out
        )
