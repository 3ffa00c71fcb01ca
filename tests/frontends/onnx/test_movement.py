import numpy as np
import pytest

import nnconv
from tests.frontends.onnx.cases import case, fixed, floats, model_and_inputs, weights
from tests.harness import bools, check, f32, ints, open_session

X = f32(3, 4, 5)
LAST, FIRST = 2**63 - 1, -(2**63)
BOX = np.stack(np.meshgrid([0, 1, 2], [1, 2], [2, 3, 4], indexing="ij"), -1)
TIES = floats(1, 3, 3, 0, 3, 1, 0, 2).reshape(2, 4)
REDUCTIONS = ("none", "add", "mul", "max", "min")

CASES = [
    case("y = Reshape(x, s)", x=X, s=[0, -1, 2]),
    case("s = Shape <start=1> (x) n = Concat <axis=0> (s, m) y = Reshape(x, n)", x=X, m=[-1]),
    case("y = Reshape(x, s)", x=X, s=np.array([12, 5]), refused="--constant"),
    *[case(f"y = Flatten <axis={axis}> (x)", x=X) for axis in (0, 3, -1)],
    case("y = Squeeze(x)", x=f32(1, 3, 1)),
    case("y = Squeeze <axes=[-1]> (x)", x=f32(1, 3, 1), opset=11),
    case("y = Unsqueeze(x, a)", x=X, a=[-1, 0, 3]),
    case("y = Transpose(x)", x=ints(2, 3, 1, 2, 3)),
    case("y = Expand(x, s)", x=bools(3, 1), s=[2, 1, 4]),
    case("y = Tile(x, r)", x=X, r=[1, 2, 3]),
    case("e = Slice(x, z, z) y = Concat <axis=0> (e, x)", x=X, z=[0]),
    case('y = DepthToSpace <blocksize=2, mode="CRD"> (x)', x=f32(2, 8, 2, 3)),
    case("y = DepthToSpace <blocksize=2> (x)", x=f32(2, 8, 2, 3)),
    case("y = SpaceToDepth <blocksize=3> (x)", x=f32(1, 2, 6, 3)),
    *[
        case("y = Slice(x, s, e, a, t)", x=X, s=[start], e=[end], a=[-1], t=[step])
        for start, end, step in [
            *[(1, LAST, 2), (-1, FIRST, -1), (LAST, 0, -2), (-9, FIRST, -1), (-99, 2, 1)],
            *[(-1, LAST, -1), (3, -1, 1)],
        ]
    ],
    case("y = Slice <starts=[1, 0], ends=[9, -1]> (x)", x=X, opset=9),
    case("e = Add(s, n) y = Slice(x, s, e, a)", x=X, s=np.array([2]), n=[2], a=[1]),
    case("y = Slice(x, s, e)", x=X, s=[0], e=np.array([2])),
    case("e = Add(s, n) y = Range(s, e, d)", s=np.array(5), n=7, d=2),
    case("r = Range(a, e, d) y = Add(x, r)", x=f32(4), a=1.0, e=0.0, d=-0.3),
    case("y, z, w = Split <axis=2, num_outputs=3> (x)", x=X, outputs="y z w"),
    case("y, z, w = Split <axis=-1, num_outputs=3> (x)", x=ints(2, 7), outputs="w y"),
    case("y, z = Split <axis=1, split=[3, 1]> (x)", x=X, outputs="y z", opset=11),
    *[
        case(f'y = Pad <mode="{mode}"> (x, p)', x=X, p=[0, 2, 1, 1, 0, 3])
        for mode in ("constant", "reflect", "edge", "wrap")
    ],
    case("y = Pad(x, p, v, a)", x=X, p=[-1, 2], v=1.5, a=[-2]),
    case("y = Pad(x, p, v)", x=ints(2, 3), p=[1, 0, 0, 2], v=np.array(4)),
    case("y = Pad <pads=[1, 0], value=2.0> (x)", x=f32(3), opset=9),
    case("y = Trilu <upper=0> (x, k)", x=X, k=np.array(-1)),
    case("y = CenterCropPad(x, s)", x=X, s=[2, 7, 5]),
    *[case(f"y = Gather <axis={axis}> (x, i)", x=X, i=-1) for axis in (0, 1, -1)],
    case("y = Gather <axis=1> (x, i)", x=X, i=np.array([[-4, 3], [0, -1]])),
    case("y = Gather(t, i)", t=fixed([[5, 2**30]] * 3), i=np.array(-2, np.int32)),
    case("y = GatherElements <axis=1> (x, i)", x=X, i=ints(2, 6, 4, low=-4, high=3)),
    case(
        "e = Expand(i, s) y = GatherElements <axis=1> (x, e)",
        x=X,
        i=ints(1, 2, 1, low=-4, high=3),
        s=[3, 2, 5],
    ),
    case("y = GatherND(x, i)", x=X, i=ints(2, 3, 2, low=-3, high=2)),
    case("y = GatherND <batch_dims=1> (x, i)", x=X, i=ints(3, 2, 1, low=-4, high=3)),
    case("y = ScatterND(x, i, u)", x=X, i=fixed(BOX), u=f32(3, 2, 3)),
    case("y = ScatterND(x, i, u)", x=X, i=[[2], [-3]], u=f32(2, 4, 5)),
    case("y = ScatterND(x, i, u)", x=bools(4, 2), i=np.array([[-1]]), u=np.array([[True, False]])),
    *[
        case(f'y = ScatterND <reduction="{how}"> (x, i, u)', x=X, i=form(at), u=f32(3, 5))
        for how in REDUCTIONS
        for at in [[[0, 1], [2, -1], [0, 1 + (how == "none")]]]
        for form in (fixed, np.array)
    ],
    case("y = ScatterElements <axis=-1> (x, i, u)", x=ints(2, 4), i=np.array([[3, 0]]), u=[[7, 8]]),
    case(
        "y = TensorScatter(x, u, i)",
        x=f32(2, 2, 5, 3),
        u=f32(2, 2, 2, 3),
        i=np.array([3, 1]),
        opset=24,
    ),
    *[
        case(
            f'y = ScatterElements <axis=1, reduction="{how}"> (x, i, u)',
            x=X,
            i=form(ints(2, 3, 4, low=-4, high=3)),
            u=f32(2, 3, 4),
        )
        for how in REDUCTIONS
        for form in (fixed, np.asarray)
    ],
    *[
        case(
            f"e = {spread} y = ScatterElements <axis=2> (x, e, u)",
            x=f32(1, 8, 512, 64),
            i=np.array([7, 500]).reshape(1, 1, 2, 1),
            s=[1, 8, 2, 64],
            u=f32(1, 8, 2, 64),
            z=fixed(np.arange(64) % 2 + np.zeros((8, 1, 1), int)),
        )
        for spread in ("Expand(i, s)", "Add(i, z)")
    ],
    *[
        case(
            f'y = TfIdfVectorizer <mode="{mode}", min_gram_length=1, max_gram_length=2, '
            "max_skip_count=1, pool_int64s=[1, 2, 0, 1, 2, 2], ngram_counts=[0, 2], "
            "ngram_indexes=[3, 0, 1, 2], weights=[0.5, 1.5, 2.0, 3.0]> (x)",
            x=ints(2, 9, low=0, high=2),
        )
        for mode in ("TF", "IDF", "TFIDF")
    ],
    *[
        case(
            "n = NonZero(m) i = Transpose <perm=[1, 0]> (n) k = Shape <end=1> (i) "
            "s = Concat <axis=0> (k, row) u = Expand(v, s) y = ScatterND(x, i, u)",
            x=X,
            m=mask,
            v=value,
            row=fixed(row, np.int64),
        )
        for mask, value, row in [
            (X > 0, 2.0, []),
            (bools(3, 4), f32(5), [5]),
            (fixed([True, False, True]), f32(2, 1, 5), [4, 5]),
        ]
    ],
    case("y = OneHot <axis=0> (i, d, v)", i=np.array([[-1, 2], [9, 0]]), d=4, v=[0.5, 2.0]),
    case("y = ReverseSequence(x, n)", x=X, n=np.array([1, 3, 2, 3])),
    case("y = ReverseSequence <batch_axis=0, time_axis=1> (x, n)", x=X, n=[4, 1, 2]),
    case("y, i = TopK(x, k)", x=TIES, k=[3], outputs="y i"),
    case(
        "y, i = TopK <axis=0, largest=0> (x, k)", x=ints(9, 2, low=-2, high=2), k=[4], outputs="y i"
    ),
    case(
        "n = NonZero(m) i = Transpose <perm=[1, 0]> (n) k = Shape <end=1> (i) "
        "f = Reshape(v, flat) u = Slice(f, zero, k, zero) y = ScatterND(x, i, u)",
        x=f32(9, 70),
        m=bools(9, 70),
        v=f32(1, int(bools(9, 70).sum())),
        zero=[0],
        flat=[-1],
    ),
    case(
        "n = NonZero(m) i = Transpose(n) u = Slice(v, s, e) y = ScatterND(x, i, u)",
        x=f32(3, 5),
        m=[True, False, True],
        v=f32(4, 5),
        s=[1],
        e=[3],
    ),
    case(
        "s = Concat <axis=0> (zero, i) j = Add(i, k) e = Concat <axis=0> (k, j) y = Slice(x, s, e)",
        x=f32(4, 9),
        i=np.array([2]),
        zero=[0],
        k=[3],
    ),
    case(
        "j = Add(i, k) s = Cast <to=7> (i) e = Cast <to=7> (j) y = Slice(x, s, e)",
        x=f32(4, 9),
        i=np.int32([1, 2]),
        k=fixed([2, 5], np.int32),
    ),
    case(
        "j = Add(i, k) s = Cast <to=1> (i) e = Cast <to=1> (j) y = Range(s, e, d)",
        i=np.array(2),
        k=3,
        d=1.0,
    ),
    case(
        "j = Add(i, k) s = Cast <to=7> (i) e = Cast <to=7> (j) y = Slice(x, s, e)",
        x=f32(9),
        i=np.float32([0.6]),
        k=[2.5],
    ),
    case(
        "r = com.microsoft.Range(s, e) y = com.microsoft.Trilu(x) z = Gather(y, r)",
        x=X,
        s=1,
        e=3,
        outputs="z",
    ),
    case("y = com.microsoft.GatherND(x, i)", x=X, i=np.array([[1, -1]])),
    case("y = Compress <axis=1> (x, c)", x=X, c=[False, True, True]),
    case("i = NonZero(c) y = Gather(x, i)", x=X, c=[1.0, 0.0, 2.0]),
    case("u, i = Unique <sorted=0> (c) y = Gather(x, i)", x=X, c=[2, 1, 2]),
    case("r = Relu(x) y = NonZero(r)", x=X),
    case("e = EyeLike <k=1> (x) y = Add(x, e)", x=f32(3, 4)),
    case(
        "s = SplitToSequence <axis=1, keepdims=0> (x) e = SequenceErase(s, one) "
        "a = SequenceAt(s, i) t = SequenceInsert(e, a, one) "
        "y = ConcatFromSequence <axis=-1, new_axis=1> (t)",
        x=X,
        one=1,
        i=np.array(-1),
    ),
    case("y = SplitToSequence(x)", x=X, refused="a sequence"),
    case("a = Identity(x) y = Identity(x) c = Identity(w)", x=X, w=weights(2), outputs="a y c"),
]


@pytest.mark.parametrize("run", CASES)
def test_agrees_with_onnxruntime(run):
    run()


@pytest.mark.parametrize(
    "run",
    [
        case("y = ScatterND(x, i, u)", x=f32(9, 2), i=np.array([[7], [0], [7], [-1]]), u=f32(4, 2)),
        case(
            "y = ScatterElements <axis=1> (x, i, u)",
            x=ints(3, 9),
            i=ints(3, 5, low=2, high=5),
            u=ints(3, 5, low=20, high=99),
        ),
    ],
)
def test_a_scatter_too_large_to_compare_searches_its_indices(run, monkeypatch):
    monkeypatch.setattr("nnconv.ir.formulas.scatters.MAX_COMPARISONS", 0)
    run()


def test_unpooling_at_a_real_size():
    window = "<kernel_shape=[2, 2], strides=[2, 2]>"
    text = f"p, i = MaxPool {window} (x) y = MaxUnpool {window} (p, i)"
    check(*model_and_inputs(text, x=f32(1, 16, 64, 64)))


def test_gathering_among_more_elements_than_a_float_counts():
    x = f32(1, 8, 2**21 + 1)
    indices = np.array([-1, 0, 5, -2, 7, 2**21, -4, -3]).reshape(1, 8, 1)
    check(*model_and_inputs("y = GatherElements <axis=2> (x, i)", x=x, i=indices))


@pytest.mark.parametrize(
    ("text", "tensors", "expected"),
    [
        ("y = CumSum(x, a)", {"x": np.float32([1, 2, -np.inf]), "a": 0}, [1, 3]),
        (
            'y = ScatterElements <reduction="add"> (x, i, u)',
            {"x": np.float32([1, 2, 3]), "i": np.array([2, 0]), "u": np.float32([-np.inf, 4])},
            [5, 2],
        ),
    ],
)
def test_an_infinite_term_leaves_the_other_sums_alone(text, tensors, expected):
    model, inputs = model_and_inputs(text, **tensors)
    *finite, last = open_session(nnconv.convert(model)).run(inputs)["y"]
    assert finite == expected and last < -3e38
