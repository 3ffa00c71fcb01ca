"""Operators and opsets that models seldom have. Where onnxruntime lacks one, numpy stands in."""

import numpy as np
import pytest

import nnconv
from tests.frontends.onnx.cases import case, fixed, model_and_inputs
from tests.harness import assert_close, f32, open_session

X, IMAGE = f32(3, 4), f32(2, 3, 4)
WHOLE, MASK = np.round(IMAGE), IMAGE > 0
GRID = {"s": 0.05, "z": fixed(100, np.uint8)}

CASES = [
    case("n = Not(x) a = And(n, w) y = Or(a, v)", x=MASK, w=MASK[0], v=MASK[1, 0]),
    case("y = Reciprocal(x)", x=X),
    case("y = GreaterOrEqual(x, w)", x=WHOLE, w=WHOLE[0, 0].copy()),
    case("y = DynamicSlice(x, a, b)", x=X, a=[1, 1], b=[3, -1], opset=9),
    case("y = Scatter<axis=1>(x, i, u)", x=X, i=[[1], [3], [0]], u=f32(3, 1), opset=10),
    case("y = Dropout<ratio=0.3>(x)", x=X, opset=10),
    case("y = ai.onnx.ml.Binarizer<threshold=0.5>(x)", x=X),
    case(
        "o = Optional(x) r = OptionalGetElement(o) h = OptionalHasElement(o) y = Where(h, r, k)",
        x=X,
        k=9.0,
    ),
    case("q = SequenceConstruct(x, x, x) n = SequenceLength(q) y = Gather<axis=1>(x, n)", x=X),
    case("y = com.microsoft.TransposeMatMul<transA=1, alpha=0.5>(x, w)", x=X, w=f32(3, 2)),
    case("y = com.microsoft.GridSample(x, g)", x=IMAGE[None], g=f32(1, 2, 2, 2, low=-1, high=1)),
    case(
        "q = com.microsoft.QuantizeLinear(x, s, z) y = com.microsoft.DequantizeLinear(q, s, z)",
        x=X,
        **GRID,
    ),
]


@pytest.mark.parametrize("run", CASES)
def test_as_in_onnxruntime(run):
    run()


def defined(text, gives, opset=20, **tensors):
    return pytest.param(*model_and_inputs(text, opset=opset, **tensors), gives, id=text)


def aligned(name, function, x):
    """Before opset 7, the second operand lies along the first from `axis` onward."""
    column = x[1, :, 1].copy()
    text = f"y = {name}<broadcast=1, axis=1>(x, w)"
    return defined(text, function(x, column[:, None]), opset=6, x=x, w=column)


CODES = np.uint8([[10, 20, 60], [200, 100, 0]])
DEFINED = [
    aligned("Sub", np.subtract, IMAGE),
    aligned("Mul", np.multiply, IMAGE),
    aligned("Div", np.divide, IMAGE),
    aligned("Pow", np.power, abs(IMAGE)),
    aligned("Equal", np.equal, WHOLE),
    aligned("Less", np.less, WHOLE),
    aligned("LessOrEqual", np.less_equal, WHOLE),
    aligned("Greater", np.greater, WHOLE),
    aligned("GreaterOrEqual", np.greater_equal, WHOLE),
    aligned("And", np.logical_and, MASK),
    aligned("Or", np.logical_or, MASK),
    aligned("Xor", np.logical_xor, MASK),
    defined(
        "y = PRelu(x, w)", np.where(MASK, IMAGE, IMAGE * X[:, :1]), 6, x=IMAGE, w=X[:, 0].copy()
    ),
    defined("y = Expm1(x)", np.expm1(X), x=X),
    defined("y = Log1p(x)", np.log1p(abs(X)), x=abs(X)),
    defined("y = Swish<alpha=2.0>(x)", X / (1 + np.exp(-2 * X)), 24, x=X),
    defined("y = CumProd<reverse=1>(x, k)", X[:, ::-1].cumprod(1)[:, ::-1], 26, x=X, k=1),
    defined("y = BitCast<to=3>(x)", CODES.view(np.int8), 26, x=CODES),
    defined(
        "y = com.microsoft.QLinearReduceMean<axes=[1], keepdims=0>(x, s, z, s, z)",
        np.uint8([30, 100]),
        x=CODES,
        **GRID,
    ),
]


@pytest.mark.parametrize(("model", "inputs", "expected"), DEFINED)
def test_as_defined(model, inputs, expected):
    with open_session(nnconv.convert(model)) as session:
        assert_close(session.run(inputs).values(), [expected])
