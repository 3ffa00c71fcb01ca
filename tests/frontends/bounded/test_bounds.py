"""Where a bound comes from, and what happens past it."""

import numpy as np
import pytest

import nnconv
from tests.cli.command import nnconv as command
from tests.frontends.onnx.cases import model_and_inputs, weights
from tests.harness import Refused, assert_close, check, f32, open_session, operations, run_source

X = f32(8, 3)
PICKED = "p = Compress<axis=0>(x, mask)"
RAMP = "r = Range(zero, n, one) f = Cast<to=1>(r) t = Tile(f, three) y = Tanh(t)"


def mask_of(count):
    return np.random.default_rng(count).permutation(np.arange(8) < count)


def ramp():
    return model_and_inputs(RAMP, n=np.array(4), zero=0, one=1, three=[3])


def run(program, inputs):
    with open_session(program) as session:
        return list(session.run(inputs).values())


def at_each_count(text, counts=(0, 1, 5, 8), level=29, **tensors):
    model, inputs = model_and_inputs(f"{PICKED} {text}", **{"x": X, "mask": mask_of(3)} | tensors)
    program = nnconv.convert(model, api_level=level)
    for count in counts:
        feed = inputs | {"mask": mask_of(count)}
        assert_close(run(program, feed), run_source(model, feed))
    return program


def test_a_port_shows_its_bound_and_survives_the_file(tmp_path):
    at_each_count("y = Neg(p)").save(tmp_path / "model.nnapi")
    program = nnconv.load(tmp_path / "model.nnapi")
    assert str(program.outputs[0]) == "'y': float32[<=8, 3]"
    assert_close(run(program, {"x": X, "mask": mask_of(2)}), [-X[mask_of(2)]])


def test_padding_to_a_fixed_size_gives_a_fixed_output():
    text = "s = Shape<end=1>(p) r = Sub(ten, s) q = Concat<axis=0>(z, r) y = Pad(p, q, , z)"
    program = at_each_count(text, ten=[10], z=[0])
    assert (program.outputs[0].shape, program.counts) == ((10, 3), ())


def test_a_bound_follows_from_the_range_of_a_number():
    text = f"c = Clip(d, low, high) n = Cast<to=7>(c) {RAMP}"
    numbers = {"low": 1.0, "high": 7.0, "zero": 0, "one": 1, "three": [3]}
    program = check(*model_and_inputs(text, d=np.array(99, np.float32), **numbers))
    assert program.outputs[0].shape == (21,)


def test_the_refusal_names_the_flag_and_the_tensor():
    numbers = {"n": np.array(4), "zero": 0, "one": 1, "three": [3]}
    model, _ = model_and_inputs(f"{RAMP} z = Neg(x)", outputs="y z", x=X, **numbers)
    with pytest.raises(nnconv.UnsupportedError) as caught:
        nnconv.convert(model)
    (blocker,) = caught.value.blockers
    assert "--bound r=N" in blocker.remedy and "--constant n=" in blocker.remedy


@pytest.mark.parametrize("bounds", [{"r": 5}, {"f": 5}, {"y": 17}, {"r": 9, "t": 15}])
def test_the_bound_may_be_on_any_tensor_that_grows_with_the_size(bounds):
    model, inputs = ramp()
    program = check(model, inputs, bounds=bounds)
    assert program.outputs[0].shape == (15,)
    assert max(np.prod(operand.type.shape) for operand in program.model.operands) == 15
    with open_session(program) as session:
        assert session.run({"n": np.array(-2)})["y"].shape == (0,)
        with pytest.raises(nnconv.ExecutionError, match="'r' exceeds its bound of 5"):
            session.run({"n": np.array(6)})
        assert session.run({"n": np.array(5)})["y"].shape == (15,)


def test_a_lowered_bound_is_checked_though_the_output_is_fixed():
    model, inputs = model_and_inputs(f"{PICKED} y = ReduceSum(p)", x=X, mask=mask_of(3))
    program = check(model, inputs, bounds={"p": 3})
    with pytest.raises(nnconv.ExecutionError, match=r"'p' exceeds its bound of 3.* at least 7"):
        run(program, {"x": X, "mask": mask_of(7)})


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"q": 3}, "no tensor named 'q'"),
        ({"x": 3}, "no size of 'x' depends on the data"),
        ({"p": 0}, "1 or more"),
        ({"p": 2.5}, "1 or more"),
        ([3], "a dict"),
    ],
)
def test_a_wrong_bound(bounds, message):
    model, _ = model_and_inputs(f"{PICKED} y = Neg(p)", x=X, mask=mask_of(3))
    with pytest.raises(nnconv.InputError, match=message):
        nnconv.convert(model, bounds=bounds)


@pytest.mark.parametrize(
    ("text", "tensors"),
    [
        ("y = Gather(p, i)", {"i": [2]}),
        ("y = Reshape(p, s)", {"s": [3, 3]}),
        ("y = Add(p, w)", {"w": weights(3, 3)}),
        ("y, i = TopK<axis=0>(p, k)", {"k": [3]}),
    ],
)
def test_where_the_source_fails_on_a_size_so_does_the_program(text, tensors):
    program = at_each_count(text, [3], **tensors)
    with pytest.raises(nnconv.ExecutionError, match="'y'"):
        run(program, {"x": X, "mask": mask_of(2)})


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("y = Det(p)", "Det 'y': an input has one"),
        ("y = Squeeze(p)", "no axes named"),
        ("s = SequenceConstruct(p, p) y = ConcatFromSequence<axis=0>(s)", "SequenceConstruct"),
        ("y, s, z = DynamicQuantizeLinear(p)", "DynamicQuantizeLinear"),
        ("y = custom.Mine(p)", "custom.Mine 'y': an input has one"),
        ("y = MeanVarianceNormalization<axes=[0]>(p)", "MeanVarianceNormalization"),
    ],
)
def test_an_operator_without_a_rule_is_refused_by_name(text, found):
    model, inputs = model_and_inputs(f"{PICKED} {text}", x=X, mask=mask_of(3))
    check(model, inputs, expect=Refused(found), custom_ops={"Mine": lambda b, x: b.sum(x)})


def test_an_output_of_varying_size_is_no_state():
    model, _ = model_and_inputs(f"{PICKED} y = Neg(x)", x=X, mask=mask_of(3), outputs="y p")
    with pytest.raises(nnconv.InputError, match="depends on the data"):
        nnconv.convert(model, state={"p": "x"})
    program = nnconv.convert(model, state={"y": "x"})
    assert_close(run(program, {"mask": mask_of(2)}), [np.zeros((2, 3), np.float32)])


def test_only_the_branch_that_is_taken_can_fail():
    text = """n = Size(p) c = Equal(n, zero) y = If<
        then_branch = t () => (e) { e = Identity(nothing) },
        else_branch = f () => (g) { a = Gather(p, zero) g = Add(p, a) }>(c)"""
    at_each_count(text, zero=0, nothing=weights(2, 2))


@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_recurrent_layer_over_a_count_of_steps_or_of_sequences(kind, gates, direction, axis):
    text = f'u = Unsqueeze(p, a) y, h = {kind}<hidden_size=2, direction="{direction}">(u, w, r)'
    runs = 1 + (direction != "forward")
    parameters = {"w": weights(runs, 2 * gates, 3), "r": weights(runs, 2 * gates, 2)}
    at_each_count(text, (1, 5, 8), outputs="y h", a=[axis], **parameters)


def test_regions_and_spectra_of_a_count_of_rows():
    text = """a = Abs(p) c = Concat<axis=1>(a, a) r = Slice(c, zero, four, one)
        s = Shape<end=1>(p) i = ConstantOfShape<value=int64[1] {0}>(s)
        y = RoiAlign<sampling_ratio=2>(image, r, i)"""
    at_each_count(text, (1, 5, 8), image=weights(1, 2, 4, 4), zero=[0], one=[1], four=[4])
    text = "r = Reshape(p, s) y = STFT(r, step, w)"
    at_each_count(text, (2, 5, 8), s=[1, -1, 1], step=2, w=weights(4))


def test_a_shift_by_amounts_whose_padding_is_no_number():
    text = """a = Abs(p) u = Cast<to=2>(a) s = BitShift<direction="LEFT">(u, u) y = Cast<to=1>(s)"""
    x = np.where(mask_of(5)[:, None], X, np.float32("nan"))
    x[-1], mask = np.nan, mask_of(5) & (np.arange(8) < 7)
    check(*model_and_inputs(f"{PICKED} {text}", x=x, mask=mask))


@pytest.mark.parametrize("level", [27, 28])
def test_older_levels_lack_the_operations(level):
    model, inputs = model_and_inputs(f"{PICKED} y = Neg(p)", x=X, mask=mask_of(3))
    check(model, inputs, level, Refused("API level 29"))


@pytest.mark.parametrize(
    "node",
    [
        "DepthToSpace<blocksize=2>(m)",
        "GroupNormalization<num_groups=2>(m, gain, gain)",
        "LRN<size=3>(m)",
        "BatchNormalization(m, gain, gain, gain, gain)",
        "MaxPool<kernel_shape=[1, 2], strides=[1, 2], ceil_mode=1>(m)",
    ],
)
def test_a_count_of_images(node):
    text = f"u = Unsqueeze(p, axes) m = Mul(u, w) y = {node}"
    tensors = {"axes": [1, 2], "w": weights(4, 2, 1), "gain": weights(4, low=0.5)}
    at_each_count(text, (1, 5, 8), opset=21, **tensors)


def test_a_softmax_of_nothing_but_masked_scores_is_spread_over_the_count():
    lowest = np.full_like(X, np.finfo(np.float32).min)
    at_each_count("y = Softmax<axis=0>(p)", x=lowest)


def test_a_branch_on_the_device_may_hold_a_size_but_not_check_a_bound():
    text = """y = If<then_branch = t () => (s) { p = Compress<axis=0>(x, mask) s = ReduceSum(p) },
        else_branch = f () => (m) { m = ReduceMax(x) }>(c)"""
    model, inputs = model_and_inputs(text, x=X, mask=mask_of(3), c=np.array(True))
    check(model, inputs, 30)
    check(model, inputs, 30, Refused("a bound cannot be checked"), bounds={"p": 4})


def test_each_entry_has_its_own_counts():
    model, _ = model_and_inputs(f"{PICKED} y = Neg(p)", x=X, mask=mask_of(3))
    for tensor in model.graph.input:
        tensor.type.tensor_type.shape.dim[0].dim_param = "rows"
    program = nnconv.convert(model, dims={"rows": [4, 8]}, bounds={"y": 6})
    for rows in (4, 8):
        feed = {"x": X[:rows], "mask": mask_of(5)[:rows]}
        assert_close(run(program, feed), run_source(model, feed))


def test_older_opsets_give_sizes_as_attributes():
    text = """u = Unsqueeze<axes=[0]>(p) s = Slice<starts=[1], ends=[9], axes=[1]>(u)
        q = Pad<pads=[0, 1, 0, 0, 1, 0], value=2.0>(s) m = Softmax(q) t, i = TopK<k=2, axis=1>(m)
        y = ReduceMean<axes=[1]>(m)"""
    at_each_count(text, opset=9, outputs="y t i")


def test_assignment_by_a_mask_is_one_select():
    text = """n = NonZero(m) i = Transpose(n) k = Shape<end=1>(i) u = Expand(v, k)
        y = ScatterND(x, i, u)"""
    check(*model_and_inputs(text, x=X, m=X > 0, v=np.array(7, np.float32)), expect="TILE SELECT")
    assert operations(check(*model_and_inputs(text, x=X, m=X > 0, v=7.0))) == "SELECT"


def test_unique_rows_and_columns():
    x = np.int64([[1, 0, 1], [0, 5, 0], [1, 0, 1], [0, -2, 0]])
    for attributes in ("axis=0", "axis=1, sorted=0", "sorted=0"):
        check(*model_and_inputs(f"y, a, b, c = Unique<{attributes}>(x)", x=x, outputs="y a b c"))


@pytest.mark.parametrize("quantize", ["uint8", "float16"])
def test_quantizing_keeps_the_counts_exact(quantize):
    text = f"{PICKED} h = MatMul(p, w) r = Relu(h) m = ReduceMean(r, zero) y = Softmax<axis=0>(h)"
    model, inputs = model_and_inputs(
        text, x=X, mask=mask_of(3), w=weights(3, 4), zero=[0], outputs="y m"
    )
    samples = [inputs | {"mask": mask_of(count)} for count in range(1, 9)]
    program = nnconv.convert(model, quantize=quantize, calibration=samples)
    for sample in samples:
        assert_close(run(program, sample), run_source(model, sample), 0.03)


def test_the_command_line(tmp_path):
    model, _ = ramp()
    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    command("convert", path).failed("--bound r=N")
    command("convert", path, "--bound", "r=many").failed("frames=400", status=2)
    assert "<=15" in command("convert", path, "--bound", "r=5").succeeded().out
    np.save(tmp_path / "n.npy", np.array(6))
    arguments = "run", tmp_path / "model.nnapi", "--input", tmp_path / "n.npy"
    command(*arguments).failed("'r' exceeds its bound of 5")
