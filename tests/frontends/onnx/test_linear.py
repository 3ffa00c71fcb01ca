"""Products, reductions, normalizations and transforms."""

import numpy as np
import pytest

from tests.frontends.onnx.cases import case, floats, weights
from tests.harness import bools, f32, ints

X = f32(2, 6, 3, 4)
STATISTICS = {"s": weights(6), "c": weights(6, low=-1), "m": weights(6, high=1)}

CASES = [
    case("y = MatMul(x, w)", x=f32(5), w=weights(2, 5, 3)),
    case("y = MatMul(x, z)", x=f32(2, 1, 3, 4), z=f32(3, 4, 2)),
    case("y = MatMul(x, z)", x=ints(3, 4), z=ints(4)),
    case("y = Gemm <transB=1> (x, w, c)", x=f32(2, 4), w=weights(3, 4), c=weights(3)),
    case(
        "y = Gemm <transA=1, alpha=0.5, beta=2.0> (x, w, c)", x=f32(4, 3), w=f32(4, 3), c=f32(3, 1)
    ),
    case("y = Gemm(x, w, c)", x=f32(3, 4), w=weights(4, 3), c=weights(3, 1)),
    *[
        case(
            f'y = Einsum <equation="{equation}"> ({", ".join("abc"[: len(shapes)])})',
            **{name: f32(*shape) for name, shape in zip("abc", shapes, strict=False)},
        )
        for equation, *shapes in [
            ("bhqd,bhkd->bhqk", (2, 2, 3, 4), (2, 2, 5, 4)),
            ("bqc, bchw -> bqhw", (1, 3, 4), (1, 4, 2, 5)),
            ("...ii->...i", (2, 3, 3)),
            ("ii", (3, 3)),
            ("ba", (2, 3)),
            ("i,j->ij", (3,), (4,)),
            ("bi,bi->b", (3, 4), (3, 4)),
            ("bi,bij->bj", (3, 4), (3, 4, 2)),
            ("ij,jk,kl->li", (2, 3), (3, 4), (4, 5)),
            ("...ij,...jk", (2, 1, 2, 3), (1, 4, 3, 2)),
            ("ijk,j->i", (2, 3, 4), (3,)),
        ]
    ],
    case("y = Det(x)", x=f32(2, 4, 4)),
    *[
        case(f"y = Reduce{op} <keepdims={keep}> (x, a)", x=abs(X) + 0.1, a=axes)
        for op in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
        for keep, axes in [(0, [-1, 0]), (1, [1])]
    ],
    case("y = ReduceSum <axes=[1]> (x)", x=X, opset=11),
    case("y = ReduceSum <noop_with_empty_axes=1> (x)", x=X),
    case("y = ReduceMean <keepdims=0> (x)", x=np.array([-7, -2, 1], np.int32)),
    case("y = ReduceMax(x, a)", x=bools(3, 2), a=[1]),
    case("y = ReduceLogSumExp(x)", x=floats(500, 499, -np.inf)),
    case("y = ArgMax <axis=1, keepdims=0> (x)", x=ints(3, 9, low=0, high=2, dtype=np.int32)),
    case("y = ArgMin <select_last_index=1> (x)", x=np.round(f32(9, 3))),
    *[
        case(f"y = CumSum <exclusive={exclusive}, reverse={reverse}> (x, a)", x=x, a=0)
        for exclusive, reverse in [(0, 0), (1, 0), (1, 1)]
        for x in (ints(5, 2), f32(600))
    ],
    case("y = BatchNormalization(x, s, c, m, v)", x=X, v=weights(6, low=0.1), **STATISTICS),
    case("y = BatchNormalization(x, s, c, m, v)", x=f32(3, 6), v=weights(6, low=0.1), **STATISTICS),
    case(
        "y, a, d, e, g = BatchNormalization(x, s, c, m, v)",
        x=X,
        v=weights(6, low=0.1),
        opset=11,
        outputs="y a d",
        **STATISTICS,
    ),
    case("y = InstanceNormalization(x, s, c)", x=f32(2, 6, 5) + 9, s=weights(6), c=f32(6)),
    case("y = GroupNormalization <num_groups=2> (x, s, s)", x=X, s=weights(6), opset=21),
    case("y, m, r = LayerNormalization <axis=2> (x, s)", x=X, s=weights(3, 4), outputs="y m r"),
    case("y = RMSNormalization(x, s)", x=X, s=weights(4), opset=23),
    case("y = MeanVarianceNormalization(x)", x=X),
    case("y = LpNormalization <p=1, axis=1> (x)", x=X),
    case("y = LpNormalization(x)", x=floats(0, 0, 3e-8, 4e-8).reshape(2, 2)),
    case("y = LRN <size=3, alpha=0.5> (x)", x=X),
    case("y = DFT(x)", x=f32(2, 6, 2)),
    case("y = DFT <onesided=1> (x, n)", x=f32(2, 3, 5, 1), n=8, opset=17),
    case('y = DFT <inverse=1> (x, "", a)', x=f32(2, 5, 3, 2), a=1),
    case("y = STFT(x, hop, w)", x=f32(2, 40, 1), hop=4, w=weights(16)),
    case('y = STFT <onesided=0> (x, hop, "", n)', x=f32(1, 30, 1), hop=7, n=10),
    case(
        "m = MelWeightMatrix(k, n, r, lo, hi) y = MatMul(x, m)",
        x=f32(33),
        k=10,
        n=64,
        r=8000,
        lo=20.0,
        hi=4000.0,
    ),
    case("w = HannWindow(n) y = Mul(x, w)", x=f32(8), n=8),
    case("y = ai.onnx.ml.Scaler <offset=[1.0, 2.0], scale=[0.5, 3.0]> (x)", x=f32(3, 2)),
    *[
        case(f'y = ai.onnx.ml.Normalizer <norm="{n}"> (x)', x=f32(3, 4))
        for n in ("MAX", "L1", "L2")
    ],
    case(
        "y, p = ai.onnx.ml.LinearClassifier <coefficients=[1.0, -2.0, 0.5, 3.0], "
        'intercepts=[0.1, 0.2], classlabels_ints=[4, 9], post_transform="SOFTMAX"> (x)',
        x=f32(5, 2),
        outputs="y p",
    ),
    case(
        "y = ai.onnx.ml.LinearRegressor <coefficients=[1.0, -2.0], intercepts=[3.0]> (x)",
        x=f32(5, 2),
    ),
]


@pytest.mark.parametrize("run", CASES)
def test_agrees_with_onnxruntime(run):
    run()
