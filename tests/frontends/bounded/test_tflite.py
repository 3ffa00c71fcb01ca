"""TFLite's operators after a boolean mask, against LiteRT."""

import numpy as np
import pytest

import nnconv
from tests.frontends.bounded.steps import COLUMNS, ROWS, feed
from tests.harness import Refused, assert_close, check, f32, open_session, run_source
from tests.tflite_models import RELU, SAME, VALID, Model, i32, quantized, result

INT, LONG, BOOL = result(np.int32), result(np.int64), result(bool)
WINDOW = {"stride_h": 1, "stride_w": 1}
UNDILATED = {**WINDOW, "dilation_h_factor": 1, "dilation_w_factor": 1}


def masked(step, x=None, out=None):
    """As TensorFlow writes `step(tf.boolean_mask(x, mask))`."""
    model, inputs = Model(), feed(3, 0)
    rows, mask = (
        model.input(inputs["x"] if x is None else x, "x"),
        model.input(inputs["mask"], "mask"),
    )
    places = model.op("SQUEEZE", model.op("WHERE", mask, out=LONG), out=LONG, squeeze_dims=[1])
    made = step(model, model.op("GATHER", rows, places, out=out))
    model.output(*(made if isinstance(made, list) else [made]))
    return model


def count(m, x):
    shape = m.op("SHAPE", x, out=INT, out_type=2)
    return m.op("STRIDED_SLICE", shape, i32(0), i32(1), i32(1), out=INT, shrink_axis_mask=1)


def vector(m, *items):
    return m.op("PACK", *items, out=INT, values_count=len(items))


def image(m, x):
    return m.op("RESHAPE", x, i32(1, -1, COLUMNS, 1))


def flat(m, x):
    return m.op("RESHAPE", x, i32(-1))


def suppressed(m, x):
    boxes = m.op("SLICE", m.op("TILE", x, i32(1, 2)), i32(0, 0), i32(-1, 4))
    operands = boxes, m.op("SUM", x, i32(1)), np.int32(3), np.float32(0.1), np.float32(-9)
    kept, number = m.op("NON_MAX_SUPPRESSION_V4", *operands, out=[INT, INT])
    return m.op("GATHER", x, m.op("SLICE", kept, i32(0), vector(m, number), out=INT))


STEPS = {
    "tanh": lambda m, x: m.op("TANH", x),
    "add": lambda m, x: m.op("ADD", x, f32(COLUMNS), fused_activation_function=RELU),
    "select": lambda m, x: m.op(
        "SELECT", m.op("LESS", m.op("SUM", x, i32(1)), f32(1), out=BOOL), x, m.op("NEG", x)
    ),
    **{
        kind: lambda m, x, kind=kind: m.op(kind, x, i32(0))
        for kind in ("SUM", "MEAN", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN")
    },
    "all": lambda m, x: m.op("REDUCE_ALL", m.op("LESS", x, f32(1), out=BOOL), i32(0), out=BOOL),
    "argmax": lambda m, x: m.op("ARG_MAX", x, i32(0), out=INT, output_type=2),
    "cumsum": lambda m, x: m.op("CUMSUM", x, np.int32(0), reverse=True),
    "softmax": lambda m, x: m.op("SOFTMAX", m.op("TRANSPOSE", x, i32(1, 0)), beta=2.0),
    "normalize": lambda m, x: m.op("L2_NORMALIZATION", flat(m, x)),
    "sort": lambda m, x: m.op("TOPK_V2", flat(m, x), count(m, x), out=[result(), INT]),
    "unique": lambda m, x: m.op(
        "UNIQUE", m.op("FLOOR", flat(m, x)), out=[result(), INT], idx_out_type=2
    ),
    "concatenate": lambda m, x: m.op("CONCATENATION", x, f32(2, COLUMNS), x),
    "pack": lambda m, x: m.op("PACK", x, m.op("NEG", x), values_count=2, axis=1),
    "unpack": lambda m, x: m.op("UNPACK", x, out=[result()] * COLUMNS, num=COLUMNS, axis=1),
    "split": lambda m, x: m.op(
        "SPLIT_V", x, i32(1, -1), np.int32(0), out=[result()] * 2, num_splits=2
    ),
    "reverse": lambda m, x: m.op("REVERSE_V2", x, i32(0)),
    "stride": lambda m, x: m.op("STRIDED_SLICE", x, i32(-4, 1), i32(0, 2), i32(2, 1), end_mask=1),
    "pad": lambda m, x: m.op("PADV2", x, np.int32([[1, 2], [0, 1]]), np.float32(3)),
    "mirror": lambda m, x: m.op("MIRROR_PAD", x, np.int32([[1, 1], [0, 0]]), mode=1),
    "fill": lambda m, x: m.op("FILL", vector(m, np.int32(2), count(m, x)), np.float32(4)),
    "range": lambda m, x: m.op("RANGE", np.int32(0), count(m, x), np.int32(2), out=INT),
    "broadcast": lambda m, x: m.op(
        "BROADCAST_TO", f32(2), vector(m, count(m, x), np.int32(2)), op_version=2
    ),
    "dense": lambda m, x: m.op("FULLY_CONNECTED", x, f32(2, COLUMNS), f32(2)),
    "product": lambda m, x: m.op("BATCH_MATMUL", x, x, adj_x=True),
    "conv": lambda m, x: m.op(
        "CONV_2D", image(m, x), f32(2, 3, 3, 1), f32(2), padding=SAME, **UNDILATED
    ),
    "average": lambda m, x: m.op(
        "AVERAGE_POOL_2D", image(m, x), padding=SAME, filter_height=3, filter_width=2, **WINDOW
    ),
    "largest": lambda m, x: m.op(
        "MAX_POOL_2D", image(m, x), padding=VALID, filter_height=1, filter_width=2, **WINDOW
    ),
    "scatter": lambda m, x: m.op(
        "SCATTER_ND", m.op("CAST", m.op("ABS", x), out=INT), m.op("SUM", x, i32(1)), i32(2, 2, 2)
    ),
    "resize": lambda m, x: m.op("RESIZE_BILINEAR", m.op("RESHAPE", x, i32(-1, 1, 3, 1)), i32(2, 5)),
    "suppress": suppressed,
}
# LiteRT rejects an empty input of these, or leaves their result unset.
NEVER_EMPTY = {
    "argmax",
    "resize",
    "unpack",
    "split",
    "mirror",
    "conv",
    "average",
    "largest",
    "product",
}


@pytest.mark.parametrize("name", STEPS)
def test_no_operator_sees_the_padding(name):
    content = masked(STEPS[name]).pack()
    with open_session(nnconv.convert(content)) as session:
        for rows in (0, 1, 4, ROWS)[name in NEVER_EMPTY :]:
            inputs = feed(rows, 0)
            assert_close(list(session.run(inputs).values()), run_source(content, inputs))


@pytest.mark.parametrize("kind", ["MEAN", "REDUCE_MAX", "REVERSE_V2"])
def test_quantized_rows(kind):
    x = quantized(f32(ROWS, COLUMNS), np.int8)
    out = result(np.int8, x.scale, x.zero_point)
    model = masked(lambda m, rows: m.op(kind, rows, i32(0), out=out), x, out)
    check(model.pack(), model.feed, steps=int(kind == "MEAN"))


def test_a_computed_size_needs_a_bound():
    model = Model()
    model.output(model.op("FILL", model.input(i32(3), "n"), np.float32(4), name="y"))
    check(model.pack(), model.feed, expect=Refused("--bound y=N"))
    check(model.pack(), model.feed, bounds={"y": 5})


def test_an_operator_without_a_rule_is_refused_by_name():
    model = masked(lambda m, x: m.op("MATRIX_DIAG", x, name="y"))
    check(model.pack(), model.feed, expect=Refused("MATRIX_DIAG 'y': an input has one"))


def test_an_empty_result_is_verified():
    content = masked(STEPS["range"]).pack()
    samples = [{"x": f32(ROWS, COLUMNS), "mask": np.arange(ROWS) < rows} for rows in (0, 5)]
    assert nnconv.verify(content, nnconv.convert(content), samples).ok


@pytest.mark.parametrize(
    "kind", ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"], ids=["uniform", "normal"]
)
def test_noise_of_a_computed_shape_is_verified(kind):
    model = masked(lambda m, x: m.op("ADD", x, m.op(kind, m.op("SHAPE", x, out=INT, out_type=2))))
    program = nnconv.convert(model.pack())
    assert [each.normal for each in program.noise] == ["NORMAL" in kind]
    assert nnconv.verify(model.pack(), program).ok
    fixed = Model()
    fixed.output(fixed.op("ADD", fixed.input(f32(4)), fixed.op(kind, i32(4))))
    assert nnconv.verify(fixed.pack(), nnconv.convert(fixed.pack(), api_level=27)).ok
