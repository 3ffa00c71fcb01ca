import math

import numpy as np
import pytest

import nnconv
from tests.frontends.onnx.cases import case, fixed, floats, model_and_inputs, weights
from tests.harness import bools, f32, ints, open_session

WIDE = np.concatenate([f32(200, low=-12, high=12), floats(0, 1e-6, -1e-3, 30, -30)])
UNIT = np.concatenate([f32(100, low=-0.99, high=0.99), floats(0, 1e-5)])
HALVES = floats(-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.49999997, -0.50000006, 8388609, 3e7, -7.2)
SIGNED = np.array([7, -7, 7, -7, 6, -6, 0, 1])
DIVISORS = np.array([2, 2, -2, -2, 3, 3, 5, -4])
BYTES = ints(3, 8, low=0, high=255, dtype=np.uint8)
SIGNED_BYTES = ints(3, 8, low=-128, high=127, dtype=np.int8)

CASES = [
    *[
        case(f"y = {op}(x)", x=WIDE, opset=22)
        for op in (
            *("Abs", "Asinh", "Atan", "Ceil", "Cos", "Erf", "Floor", "Gelu", "HardSwish", "Mish"),
            *("Neg", "Selu", "Sign", "Sin", "Softplus", "Softsign", "Tanh", "Elu <alpha=0.3>"),
            *('Gelu <approximate="tanh">', "Celu <alpha=2.0>", "HardSigmoid <alpha=0.3>"),
            *("LeakyRelu <alpha=1.5>", "Shrink <bias=1.0, lambd=2.0>", "ThresholdedRelu"),
        )
    ],
    *[case(f"y = {op}(x)", x=UNIT) for op in ("Acos", "Asin", "Atanh", "Cosh", "Sinh", "Tan")],
    *[case(f"y = {op}(x)", x=floats(-1, 1, 0)) for op in ("Acos", "Asin")],
    case("y = Acosh(x)", x=floats(1, 1.01, 5, 1e30)),
    case("y = Asinh(x)", x=floats(-1e30, 1e5, 2e4)),
    case("y = Cos(x)", x=floats(1000.5, 65536.25, -3e5)),
    case("y = Erf(x)", x=floats(-1e30, -50, 50, 1e30)),
    case("s = Softplus(x) y = Log(s)", x=floats(-15, -10, 0, 80)),
    case("y = Round(x)", x=HALVES, tolerance=0),
    case("y = Sign(x)", x=SIGNED),
    case("y = IsNaN(x)", x=floats(1, np.nan, np.inf)),
    case("y = IsInf(x)", x=floats(1, np.nan, np.inf, -np.inf, 3.4028235e38)),
    case("q = Div(one, x) y = IsInf <detect_negative=0> (q)", x=floats(0, 2), one=1.0),
    case("y = Div(x, d)", x=SIGNED, d=DIVISORS),
    case("y = Div(x, d)", x=SIGNED.astype(np.int32), d=fixed(-2, np.int32), level=30),
    case("q = Div(a, d) y = Add(x, q)", x=SIGNED, a=fixed(SIGNED), d=fixed(DIVISORS)),
    case("y = Mod(x, d)", x=SIGNED, d=DIVISORS),
    case("y = Mod <fmod=1> (x, d)", x=SIGNED, d=DIVISORS),
    case("y = Mod <fmod=1> (x, d)", x=floats(1, 0.3, -1, 6, 5000.7), d=0.1),
    case("y = Mod <fmod=1> (x, d)", x=f32(99) * 1e10, d=2.7),
    case("y = Mod <fmod=1> (x, d)", x=f32(40, low=-99, high=99), d=f32(40)),
    *[case("y = Pow(x, p)", x=f32(9), p=p) for p in (2.0, 3.0, -1.0, 3, 0.0)],
    case("y = Pow(x, p)", x=SIGNED, p=5),
    case("y = Pow(x, p)", x=np.array([3, 7, -3, 10]), p=np.array([6, 4, 5, 0])),
    case("y = Pow(x, p)", x=np.array([9, 10, 3]), p=floats(0.5, 0.5, 6)),
    case("y = Max(x, z, w)", x=f32(2, 1, 3), z=f32(4, 1), w=0.5),
    case("y = Mean(x, z, x)", x=f32(2, 3), z=f32(3)),
    case("y = Sum(x, z, x)", x=f32(2, 3), z=f32(3)),
    case("y = Xor(x, z)", x=bools(2, 5), z=bools(5)),
    case("y = Where(c, x, z)", c=bools(2, 1), x=ints(3), z=7),
    case("y = Clip <min=-0.5> (x)", x=f32(9), opset=9),
    case('y = Clip(x, "", top)', x=f32(9), top=0.5),
    case("y = Clip(x, low, top)", x=f32(9), low=1.0, top=0.5),
    case("y = Clip(x, low, top)", x=f32(9), low=np.array(-1, np.float32), top=0.5),
    case("y = Clip(x, low, top)", x=SIGNED, low=-3, top=2**63 - 1),
    case("c = Clip(x, low, six) y = Div(c, six)", x=f32(2, 4) * 4, low=0.0, six=6.0),
    case("y = PRelu(x, s)", x=f32(1, 3, 2, 3), s=weights(3)),
    case("y = PRelu(x, s)", x=f32(1, 3, 2, 4), s=weights(3, 1, 1)),
    *[
        case(f"y = {op} <axis={axis}> (x)", x=f32(2, 3, 4, 2), opset=opset)
        for op in ("Softmax", "LogSoftmax", "Hardmax")
        for opset, axis in [(11, 0), (11, 1), (11, -2), (13, 1), (13, -1)]
    ],
    *[
        case(f"y = Bitwise{op}(x, z)", x=x, z=x[::-1].copy())
        for op in ("And", "Or", "Xor")
        for x in (BYTES, SIGNED_BYTES)
    ],
    case("y = BitwiseNot(x)", x=SIGNED_BYTES),
    case("w = Cast <to=6> (x) y = BitwiseOr(w, m)", x=BYTES, m=fixed(-300, np.int32)),
    case("y = BitwiseAnd(x, x)", x=SIGNED.astype(np.int32), refused="at most 16 bits"),
    case('y = BitShift <direction="LEFT"> (x, n)', x=BYTES, n=np.arange(8, dtype=np.uint8)),
    case('y = BitShift <direction="RIGHT"> (x, n)', x=BYTES, n=fixed(3, np.uint8)),
    case("y = Cast <to=7> (x)", x=floats(-2.7, 2.7, -0.2)),
    case("y = Cast <to=9> (x)", x=floats(-2.7, 0, 0.2)),
    case("y = Cast <to=10> (x)", x=f32(5), tolerance=0),
    case("y = Sigmoid(x)", x=f32(5).astype(np.float16), tolerance=1e-3),
    case("h = Cast <to=10> (c) w = Cast <to=1> (h) y = Mul(x, w)", x=f32(5), c=1.0003),
    case("y = CastLike(x, z)", x=SIGNED, z=f32(1)),
    case("y = ImageScaler <scale=0.5, bias=[1.0, 2.0]> (x)", x=f32(1, 2, 3, 3), opset=8),
    case("y = Crop <border=[1, 0, 2, 1]> (x)", x=f32(1, 2, 4, 5), opset=8),
    *[
        case(f"y = {op} <alpha=0.5, beta=2.0> (x)", x=f32(5), opset=8)
        for op in ("Affine", "ScaledTanh", "ParametricSoftplus")
    ],
    case("y, m = Dropout(x, r)", x=f32(4), r=0.5, outputs="y m"),
    case("y = Dropout(x, r, t)", x=f32(4), r=0.5, t=True, refused="evaluation mode"),
]


@pytest.mark.parametrize("run", CASES)
def test_agrees_with_onnxruntime(run):
    run()


@pytest.mark.parametrize(
    ("operator", "exact", "x", "bound"),
    [
        ("Erf", math.erf, np.linspace(-6, 6, 4001), 4e-6),
        ("Atan", math.atan, np.linspace(-20, 20, 4001), 1e-6),
        ("Asin", math.asin, np.linspace(-1, 1, 4001), 1e-6),
        ("Acos", math.acos, np.linspace(-1, 1, 4001), 1e-6),
    ],
)
def test_an_approximation_keeps_its_stated_bound(operator, exact, x, bound):
    model, inputs = model_and_inputs(f"y = {operator}(x)", x=x.astype(np.float32))
    program = nnconv.convert(model)
    y = open_session(program).run(inputs)["y"]
    assert np.abs(y - [exact(value) for value in inputs["x"].tolist()]).max() <= bound
    assert "approximated" in str(program.summary()["notices"])
