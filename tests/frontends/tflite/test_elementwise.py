import numpy as np
import pytest

from tests.frontends.tflite.cases import (
    EIGHT_BITS,
    EVERY,
    FLOAT,
    LEVELS,
    SIGNED,
    Live,
    case,
    each,
    move,
    on_integers,
    x,
)
from tests.frontends.tflite.streams import litert, run
from tests.harness import assert_close, bools, check, f32, ints
from tests.tflite_models import RELU, RELU6, RELU_N1_TO_1, Model, Tensor, i32, quantized, result

INT8 = ("float32", "int8")
POSITIVE = x(3, 7, low=0.5, high=4)
HALVES = Live(np.arange(-3.5, 4, 0.25, dtype=np.float32))
WHOLE = Live(ints(3, 7, dtype=np.int32))
DIVISORS = i32(1, -1, 2, -2, 3, -4, 7)
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]


@each(
    *[case(kind, x(2, 3, 4), x(3, 1), types=EVERY) for kind in ("ADD", "SUB", "MUL")],
    case("ADD", x(2, 5), f32(5), types=EIGHT_BITS, fused_activation_function=RELU),
    case("SUB", f32(), x(2, 5), types=EIGHT_BITS, fused_activation_function=RELU_N1_TO_1),
    case("MUL", x(2, 1, 3, 2, 2), x(2, 1, 2, 1), types=EIGHT_BITS, fused_activation_function=RELU6),
    case("ADD", x(), x()),
    case("DIV", x(3, 7), POSITIVE, types=("float32", "uint8"), fused_activation_function=RELU),
    case("SQUARED_DIFFERENCE", x(2, 3, 4), x(4), types=INT8),
    case("ADD_N", x(2, 3), x(2, 3, low=0), f32(2, 3)),
    case("POW", POSITIVE, x(7)),
    case("POW", x(3, 7), np.float32(3)),
    case("FLOOR_DIV", x(3, 7), POSITIVE),
    case("FLOOR_MOD", x(3, 7, low=-9, high=9), f32(7)),
    case("ATAN2", x(3, 7), x(3, 7, low=-1)),
    *[move(kind, x(2, 3, 4), x(3, 1)) for kind in ("MAXIMUM", "MINIMUM")],
    *[case(kind, x(2, 3, 4), x(3, 1), out=bool, types=EIGHT_BITS) for kind in COMPARISONS],
    move("SELECT", Live(bools(3, 4)), x(3, 4), f32(3, 4, low=0)),
    move("SELECT", Live(bools(3)), x(3, 3, 3), x(3, 3, 3, low=0)),
    move("SELECT_V2", Live(bools(3, 1)), x(2, 1, 4), f32()),
)
def test_arithmetic(case, level):
    case.check(level)


@each(
    *[case(kind, HALVES) for kind in ("FLOOR", "CEIL", "ROUND", "SIGN", "NEG", "SQUARE")],
    *[case(kind, x(3, 7, low=-9, high=9)) for kind in ("SIN", "COS")],
    *[case(kind, x(3, 7), types=SIGNED[:2]) for kind in ("ABS", "EXP", "ELU", "GELU")],
    *[case(kind, POSITIVE, types=INT8) for kind in ("LOG", "SQRT", "RSQRT")],
    case("GELU", x(3, 7), approximate=True, types=EIGHT_BITS),
    *[
        case(kind, x(2, 3, 7, low=-8, high=8), types=EIGHT_BITS)
        for kind in ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "HARD_SWISH")
    ],
    case("LEAKY_RELU", x(3, 7), alpha=0.2, types=EVERY),
    case("LEAKY_RELU", x(3, 7), alpha=-1.5),
    case("PRELU", x(1, 3, 2, 4), f32(1, 1, 4), types=EIGHT_BITS),
    case("LOGISTIC", x(3, 7, low=-6, high=6), types=EIGHT_BITS, grid=(0, 1)),
    case("TANH", x(3, 7), types=EIGHT_BITS, grid=(-1, 1)),
    *[
        case("SOFTMAX", x(*shape), beta=beta, types=EIGHT_BITS, grid=(0, 1))
        for shape, beta in [((5,), 1.0), ((2, 3, 5), 0.5), ((2, 1, 2, 3, 4), 2.0)]
    ],
    case("LOG_SOFTMAX", x(3, 7), types=EIGHT_BITS, grid=(-16, 0)),
    case("L2_NORMALIZATION", x(1, 2, 3, 7), types=EIGHT_BITS, grid=(-1, 1)),
    case("L2_NORMALIZATION", x(3, 7), types=FLOAT),
    case("FAKE_QUANT", x(9, 7), min=-1.1, max=1.7, num_bits=8),
    case("FAKE_QUANT", x(9, 7), min=0.2, max=1.7, num_bits=4),
    case("FAKE_QUANT", x(9, 7), min=-1.0, max=1.5, num_bits=12),
    case("BUCKETIZE", HALVES, out=np.int32, boundaries=[-1.0, 0.1, 2.5]),
)
def test_functions(case, level):
    case.check(level)


@each(
    *[
        on_integers(kind, WHOLE, DIVISORS)
        for kind in ("ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM")
    ],
    on_integers("ADD", Live(ints(4, 3)), ints(3), fused_activation_function=RELU),
    on_integers("SQUARED_DIFFERENCE", WHOLE, DIVISORS),
    on_integers("POW", WHOLE, 3),
    *[on_integers(kind, WHOLE) for kind in ("NEG", "ABS", "SIGN")],
    *[case(kind, WHOLE, DIVISORS, out=bool) for kind in COMPARISONS],
    *[
        on_integers(kind, Live(bools(3, 4)), Live(bools(4)))
        for kind in ("LOGICAL_AND", "LOGICAL_OR")
    ],
    on_integers("LOGICAL_NOT", Live(bools(3, 4))),
    on_integers(
        "RIGHT_SHIFT", Live(ints(3, 4, low=-999, high=999, dtype=np.int32)), i32(0, 1, 5, 9)
    ),
    on_integers("RIGHT_SHIFT", Live(ints(9, low=-128, high=127, dtype=np.int8)), np.int8(7)),
    *[
        on_integers("BITWISE_XOR", Live(ints(3, 4, **bounds)), Live(ints(4, **bounds)))
        for bounds in [
            {"low": 0, "high": 255, "dtype": np.uint8},
            {"low": -30000, "high": 30000, "dtype": np.int16},
        ]
    ],
)
def test_integers(case, level):
    case.check(level)


@each(
    *[case("CAST", HALVES, out=dtype) for dtype in (np.int32, np.int64, np.int16, bool)],
    *[case("CAST", WHOLE, out=dtype) for dtype in (np.float32, np.int64, np.uint8, bool)],
    case("CAST", Live(bools(5))),
    case("CAST", Live(quantized(f32(9), np.uint8))),
    case("BITCAST", Live(ints(9, low=-128, high=127, dtype=np.int8)), out=np.uint8),
    *[case("DEQUANTIZE", Live(quantized(f32(3, 4), t))) for t in (np.uint8, np.int8, np.int16)],
    case("DEQUANTIZE", Live(Tensor(ints(2, 3, dtype=np.int8), [0.1, 0.2, 0.4], [0, 1, -2], 1))),
    case("DEQUANTIZE", Live(f32(5).astype(np.float16))),
)
def test_conversions(case, level):
    case.check(level)


@each(case("LOCAL_RESPONSE_NORMALIZATION", x(1, 2, 3, 7), radius=2, bias=1.5, alpha=0.3, beta=0.7))
def test_local_response_normalization(case, level):
    """Against the default kernel: the reference one drops the window's last channel."""
    model = case.model()
    assert_close(run(model, level), litert(model.pack())(model.feed))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("source", "target"),
    [
        *[(np.float32, target) for target in (np.uint8, np.int8, np.int16)],
        (np.uint8, np.int8),
        (np.int8, np.uint8),
        (np.int8, np.int8),
        (np.int8, np.int16),
        (np.int16, np.int8),
        (np.int16, np.int32),
        (np.int32, np.int8),
    ],
)
def test_quantize(source, target, level):
    grids = {np.uint8: (0.02, 120), np.int8: (0.013, -9), np.int16: (1e-4, 0), np.int32: (3e-5, 0)}
    data = f32(40) if source == np.float32 else quantized(f32(40), source, *grids[source])
    model, (scale, zero_point) = Model(), grids[target]
    model.output(
        model.op("QUANTIZE", model.input(data), out=result(target, scale * 1.1, zero_point))
    )
    check(model.pack(), model.feed, level, steps=1)


@pytest.mark.parametrize(
    ("kind", "operands", "out"),
    [
        ("FLOOR_DIV", [np.float32([1, -1, 6, 6, 0]), np.float32([0.1, -0.1, 0.2, -1.5, 3])], None),
        *[
            ("CAST", [np.float32([-4e4, -1.5, 3.9, 300, 7e4])], result(dtype))
            for dtype in (np.uint8, np.int8, np.int16)
        ],
        ("NEG", [quantized(f32(9), np.int8, 0.05, -3)], result(np.int8, 0.05, -3)),
    ],
)
def test_edges_at_which_litert_departs_from_float32_arithmetic(kind, operands, out):
    model = Model()
    model.output(model.op(kind, *map(model.input, operands), out=out))
    check(model.pack(), model.feed)
