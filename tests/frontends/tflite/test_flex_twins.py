"""TensorFlow's operators that share a builtin's importer, with TensorFlow's own attributes."""

import numpy as np
import pytest

import nnconv
from tests.frontends.tflite.flex_models import FLOAT, INT32, flex
from tests.harness import assert_close, f32, open_session
from tests.tflite_models import Model, i32, result

X, ROW, IMAGE = f32(3, 4) * 4, f32(4, low=0.5), f32(1, 4, 6, 2)
POSITIVE, WHOLE, MASK = abs(X) + 0.5, np.round(X / 4), X > 0
ZERO, ONE, TWO = np.int32(0), np.int32(1), np.int32(2)
BATCHED = np.concatenate([IMAGE[:, row::2, column::2] for row in (0, 1) for column in (0, 1)])
MARGINS, NO_MARGINS = i32([1, 0], [2, 1]), i32([0, 0], [0, 0])

UNARY = {
    "Abs": np.abs,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Floor": np.floor,
    "LogSoftmax": lambda x: x - np.log(np.exp(x).sum(1, keepdims=True)),
    "Neg": np.negative,
    "Relu": lambda x: x.clip(0),
    "Relu6": lambda x: x.clip(0, 6),
    "Rint": np.rint,
    "Round": np.rint,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sin": np.sin,
    "Square": np.square,
    "Tanh": np.tanh,
    "ZerosLike": np.zeros_like,
}
OF_POSITIVE = {"Log": np.log, "Rsqrt": lambda x: x**-0.5, "Sqrt": np.sqrt}
BINARY = {
    "Atan2": np.arctan2,
    "Div": np.divide,
    "FloorMod": np.mod,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Mul": np.multiply,
    "RealDiv": np.divide,
    "SquaredDifference": lambda x, y: (x - y) ** 2,
}
ORDERINGS = {
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
}
REDUCTIONS = {"Max": np.max, "Min": np.min, "Prod": np.prod, "Sum": np.sum}
SEGMENTS = {
    "UnsortedSegmentMax": np.maximum,
    "UnsortedSegmentMin": np.minimum,
    "UnsortedSegmentProd": np.multiply,
    "UnsortedSegmentSum": np.add,
}


def case(name, *operands, gives, live=0, **attributes):
    """The operand at `live` is the model's input, and the others are constants."""
    results = [np.asarray(y) for y in (gives if isinstance(gives, list) else [gives])]
    results = [y.astype({"f": np.float32, "i": np.int32, "b": bool}[y.dtype.kind]) for y in results]
    return pytest.param(name, list(operands), live, attributes, results, id=name)


CASES = [
    *[case(name, X, gives=function(X)) for name, function in UNARY.items()],
    *[case(name, POSITIVE, gives=function(POSITIVE)) for name, function in OF_POSITIVE.items()],
    *[case(name, X, ROW, gives=function(X, ROW)) for name, function in BINARY.items()],
    *[
        case(name, WHOLE, WHOLE[0], gives=is_so(WHOLE, WHOLE[0]))
        for name, is_so in ORDERINGS.items()
    ],
    *[case(name, X, i32(0), keep_dims=False, gives=f(X, 0)) for name, f in REDUCTIONS.items()],
    *[
        case(name, X, i32(1, 0, 1), TWO, gives=np.stack([X[1], combine(X[0], X[2])]))
        for name, combine in SEGMENTS.items()
    ],
    *[
        case(
            name, IMAGE[0], f32(4, 6, 3), adj_x=True, adj_y=False, gives=IMAGE[0].mT @ f32(4, 6, 3)
        )
        for name in ("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
    ],
    case("SegmentSum", X, i32(0, 0, 1), gives=np.stack([X[0] + X[1], X[2]])),
    case("Pow", POSITIVE, ROW, gives=POSITIVE**ROW),
    case("AddN", X, X, WHOLE, N=3, gives=2 * X + WHOLE),
    case("All", X > -5, i32(0), keep_dims=True, gives=(X > -5).all(0, keepdims=True)),
    case("Any", X > 5, i32(0), keep_dims=False, gives=(X > 5).any(0)),
    case("ArgMax", X, ONE, output_type=INT32, gives=X.argmax(1)),
    case("ArgMin", X, ZERO, output_type=INT32, gives=X.argmin(0)),
    case("LogicalAnd", MASK, MASK[0], gives=MASK & MASK[0]),
    case("LogicalOr", MASK, MASK[0], gives=MASK | MASK[0]),
    case("LogicalNot", MASK, gives=~MASK),
    case("Select", MASK[:, 0].copy(), X, WHOLE, gives=np.where(MASK[:, :1], X, WHOLE)),
    case("SelectV2", MASK[0], X, WHOLE, gives=np.where(MASK[0], X, WHOLE)),
    case("Cast", X, SrcT=FLOAT, DstT=INT32, Truncate=False, gives=X.astype(int)),
    case("Bucketize", X, boundaries=[-2.0, 0.5], gives=np.digitize(X, [-2, 0.5])),
    case("Cumsum", X, ONE, exclusive=True, reverse=False, gives=X.cumsum(1) - X),
    case("TopKV2", X, TWO, sorted=True, gives=[-np.sort(-X)[:, :2], np.argsort(-X)[:, :2]]),
    case("BroadcastTo", ROW, i32(3, 4), gives=np.stack([ROW] * 3)),
    case("ExpandDims", X, ONE, gives=X[:, None]),
    case("Squeeze", IMAGE[:, :1].copy(), squeeze_dims=[1], gives=IMAGE[:, 0]),
    case("Transpose", X, i32(1, 0), gives=X.T),
    case("Tile", X, i32(2, 1), gives=np.vstack([X, X])),
    case("Fill", i32(2, 3), np.float32(1.5), live=1, gives=np.full((2, 3), 1.5)),
    case("Gather", X, i32(2, 0), validate_indices=True, gives=X[[2, 0]]),
    case("GatherNd", X, i32([2, 1], [0, 3]), gives=X[[2, 0], [1, 3]]),
    case(
        "ScatterNd", i32([3], [0]), ROW[:2], i32(4), live=1, gives=ROW[[1, 0, 0, 0]] * [1, 0, 0, 1]
    ),
    case(
        "SparseToDense",
        *(i32(0, 3), i32(4), ROW[:2], np.float32(7)),
        live=2,
        validate_indices=True,
        gives=np.array([ROW[0], 7, 7, ROW[1]]),
    ),
    case("MatrixDiag", ROW, gives=np.diag(ROW)),
    case("MatrixSetDiag", X, ROW[:3], gives=np.where(np.eye(3, 4), ROW, X)),
    case("Pack", X, WHOLE, N=2, axis=1, gives=np.stack([X, WHOLE], 1)),
    case("Unpack", X, num=4, axis=1, gives=list(X.T)),
    case("Split", ONE, X, live=1, num_split=2, gives=np.hsplit(X, 2)),
    case("SplitV", X, i32(1, -1), ONE, num_split=2, gives=np.hsplit(X, [1])),
    case("Slice", X, i32(1, 1), i32(-1, 2), gives=X[1:, 1:3]),
    case("Pad", X, MARGINS, gives=np.pad(X, MARGINS)),
    case("PadV2", X, MARGINS, np.float32(2), gives=np.pad(X, MARGINS, constant_values=2)),
    case("ReverseV2", X, i32(1), gives=X[:, ::-1]),
    case(
        "ReverseSequence",
        *(X, i32(2, 1, 4)),
        seq_dim=1,
        batch_dim=0,
        gives=np.stack([X[0, [1, 0, 2, 3]], X[1], X[2, ::-1]]),
    ),
    case("SpaceToBatchND", IMAGE, i32(2, 2), NO_MARGINS, gives=BATCHED),
    case("BatchToSpaceND", BATCHED, i32(2, 2), NO_MARGINS, gives=IMAGE),
    case(
        "ResizeNearestNeighbor",
        *(IMAGE, i32(2, 3)),
        align_corners=False,
        half_pixel_centers=True,
        gives=IMAGE[:, 1::2, 1::2],
    ),
    case("Unique", i32(7, 2, 7, 5), out_idx=INT32, gives=[[7, 2, 5], [0, 1, 0, 2]]),
]


def run(model):
    with open_session(nnconv.convert(model.pack())) as session:
        return list(session.run(model.feed).values())


@pytest.mark.parametrize(("name", "operands", "live", "attributes", "expected"), CASES)
def test_an_operator_gives_its_definition(name, operands, live, attributes, expected):
    model = Model()
    operands = [model.input(x) if at == live else x for at, x in enumerate(operands)]
    out = [result(y.dtype) for y in expected]
    model.output(*flex(model, name, *operands, out=out, **attributes))
    assert_close(run(model), expected)


def test_operators_on_shapes():
    model, whole = Model(), result(np.int32)
    x = model.input(X)
    shape, rank = (
        flex(model, "Shape", x, out=whole, out_type=INT32),
        flex(model, "Rank", x, out=whole),
    )
    wider = flex(model, "BroadcastArgs", shape, i32(2, 1, 1), out=whole)
    axes = flex(model, "Range", ZERO, rank, ONE, out=whole)
    model.output(flex(model, "Sum", flex(model, "BroadcastTo", x, wider), axes))
    assert_close(run(model), [2 * X.sum(0)])


def test_the_magnitudes_of_a_real_transform():
    model = Model()
    spectrum = flex(model, "RFFT2D", model.input(X), i32(3, 4), out=result(np.complex64))
    model.output(flex(model, "ComplexAbs", spectrum))
    assert_close(run(model), [abs(np.fft.rfft2(X)).astype(np.float32)])


@pytest.mark.parametrize(
    ("name", "mean", "deviation"),
    [("RandomUniform", 0.5, 12**-0.5), ("RandomStandardNormal", 0, 1)],
)
def test_noise_has_its_distribution(name, mean, deviation):
    model = Model()
    noise = flex(model, name, i32(100, 100), dtype=FLOAT, seed=1, seed2=2)
    model.output(model.op("ADD", model.input(np.zeros(1, np.float32)), noise))
    (y,) = run(model)
    np.testing.assert_allclose([y.mean(), y.std()], [mean, deviation], atol=0.04)
