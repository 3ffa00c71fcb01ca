import numpy as np

from tests.cases import case, table
from tests.harness import f32

IMAGE = f32(1, 4, 6, 8)
W = {"w": f32(4, 4, 3, 3), "p": f32(4, 4, 1, 1)}
NORM = {name: f32(4, low=0.5) + shift for shift, name in enumerate(("s", "b", "m", "v"))}
SAME = "<pads=[1,1,1,1]>"
GATE = {"three": 3.0, "zero": 0.0, "six": 6.0}

test_layout = table(
    case(
        f"a = Conv{SAME}(x, w) r = Relu(a) c = Conv(r, p) s = Add(c, x) y = Concat<axis=1>(s, r)",
        dict.fromkeys((27, 33), "CONV_2D CONV_2D ADD CONCATENATION"),
        W,
        x=IMAGE,
    ),
    case(
        "a = Conv(x, w) g = GlobalAveragePool(a) e = Conv(g, p) s = Sigmoid(e) y = Mul(a, s)",
        {
            27: "CONV_2D AVERAGE_POOL_2D CONV_2D LOGISTIC MUL",
            29: "CONV_2D MEAN CONV_2D LOGISTIC MUL",
        },
        W,
        x=IMAGE,
    ),
    case(
        "a = Conv(x, w) f = Flatten(a) y = Gemm<transB=1>(f, d)",
        {27: "CONV_2D RESHAPE FULLY_CONNECTED"},
        {**W, "d": f32(3, 96)},
        x=IMAGE,
    ),
    case(
        "a = Conv(x, w) r = Relu(a) y = Conv(r, w)",
        {27: "CONV_2D CONV_2D"},
        {"w": f32(4, 4, 3)},
        x=f32(1, 4, 9),
    ),
    case(
        "a = Conv(x, w) r = Reshape(a, s) t = Transpose<perm=[0,2,1]>(r) y = Softmax(t)",
        {29: "CONV_2D RESHAPE SOFTMAX"},
        {**W, "s": [1, 4, -1]},
        x=IMAGE,
    ),
)

SHUFFLE = "a = Conv(x, p) r = Reshape(a, s) t = Transpose<perm={}>(r) u = Reshape(t, e) y = Relu(u)"
test_shuffles = table(
    case(
        SHUFFLE.format([0, 2, 1, 3, 4]),
        {29: "CONV_2D CHANNEL_SHUFFLE RELU", 28: None},
        {"p": f32(6, 4, 1, 1), "s": [1, 2, 3, 6, 8], "e": [1, 6, 6, 8]},
        x=IMAGE,
    ),
    case(
        SHUFFLE.format([0, 1, 4, 2, 5, 3]),
        {29: "CONV_2D CHANNEL_SHUFFLE DEPTH_TO_SPACE RELU"},
        {"p": f32(12, 4, 1, 1), "s": [1, 3, 2, 2, 6, 8], "e": [1, 3, 12, 16]},
        x=IMAGE,
    ),
    case(
        SHUFFLE.format([0, 3, 5, 1, 2, 4]),
        {27: "CONV_2D SPACE_TO_DEPTH RELU"},
        {"p": f32(3, 4, 1, 1), "s": [1, 3, 3, 2, 4, 2], "e": [1, 12, 3, 4]},
        x=IMAGE,
    ),
    # The shapes are those of a pixel shuffle, but the elements go elsewhere.
    case(
        SHUFFLE.format([0, 1, 2, 4, 3, 5]),
        {29: None},
        {"p": f32(12, 4, 1, 1), "s": [1, 3, 2, 2, 6, 8], "e": [1, 3, 12, 16]},
        x=IMAGE,
    ),
)

test_folding_into_layers = table(
    case(
        "a = Conv(x, w) n = BatchNormalization(a, s, b, m, v) y = Clip(n, zero, six)",
        {27: "CONV_2D"},
        W | NORM | GATE,
        x=IMAGE,
    ),
    case(
        "n = BatchNormalization(x, s, b, m, v) y = Conv(n, w)", {27: "CONV_2D"}, W | NORM, x=IMAGE
    ),
    case(
        "n = BatchNormalization(x, s, b, m, v) y = Conv<group=2>(n, g)",
        {29: "GROUPED_CONV_2D"},
        {"g": f32(6, 2, 3, 3), **NORM},
        x=IMAGE,
    ),
    # The padded cells would get the offset too.
    case(f"n = Add(x, three) y = Conv{SAME}(n, w)", {27: "ADD CONV_2D"}, W | GATE, x=IMAGE),
    case("n = Pad(x, e) y = Conv(n, w)", {27: "CONV_2D"}, {**W, "e": [0, 0, 1, 2] * 2}, x=IMAGE),
    case(
        "n = Pad(x, e) y = Conv(n, p)", {29: "PAD CONV_2D"}, {**W, "e": [0, 0, 1, 1] * 2}, x=IMAGE
    ),
    case(
        "a = MatMul(x, d) y = Add(a, b)", {27: "FULLY_CONNECTED"}, {"d": f32(8, 4), **NORM}, x=IMAGE
    ),
    # The convolution's own result is wanted too.
    case(
        "a = Conv(x, w) y = Mul(a, six)",
        {27: "CONV_2D MUL RESHAPE", 29: "CONV_2D MUL"},
        W | GATE,
        outputs="y a",
        x=IMAGE,
    ),
    # Adding and subtracting this rounds; inside the bias it would do nothing.
    case(
        "a = MatMul(x, d) u = Add(a, big) y = Sub(u, big)",
        {29: "FULLY_CONNECTED ADD SUB"},
        {"d": np.eye(8), "big": 1.5 * 2**23},
        x=IMAGE,
    ),
)

test_spelled_out_activations = table(
    case(
        "a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)",
        {27: "ADD MUL MUL", 30: "HARD_SWISH"},
        GATE,
        x=f32(50, low=-5, high=5),
    ),
    case(
        "g = HardSigmoid<alpha=0.16666667>(x) y = Mul(g, x)",
        {30: "HARD_SWISH"},
        x=f32(50, low=-5, high=5),
    ),
    # ONNX's default slope is 0.2, which makes another function.
    case(
        "g = HardSigmoid(x) y = Mul(g, x)", {30: "MUL ADD MINIMUM MUL"}, x=f32(50, low=-5, high=5)
    ),
    case(
        "r = Relu(x) n = Neg(x) q = Relu(n) m = Mul(q, a) y = Sub(r, m)",
        {29: "PRELU", 27: None},
        {"a": f32(8)},
        x=IMAGE,
    ),
    case("m = Mul(x, a) y = Max(x, m)", {29: "PRELU"}, {"a": 0.1}, x=IMAGE),
    case("m = Mul(x, a) y = Max(x, m)", {29: "MUL MAXIMUM"}, {"a": 1.5}, x=IMAGE),
    case(
        "c = Less(x, zero) m = Mul(x, a) y = Where(c, m, x)",
        {29: "PRELU"},
        {"a": 0.1, "zero": 0.0},
        x=IMAGE,
    ),
    # The constant of -1 is what gives the result its rows.
    case(
        "r = Relu(x) n = Mul(x, k) q = Relu(n) m = Mul(q, a) y = Sub(r, m)",
        {29: "PRELU TILE"},
        {"k": -np.ones((3, 4)), "a": 0.2},
        x=f32(1, 4),
    ),
    case(
        "s = Softmax(x) r = Reshape(s, shape) n = IsNaN(r) y = Where(n, zero, r)",
        {29: None},
        {"shape": [2, 3, 4], "zero": 0.0},
        x=f32(6, 4),
    ),
    case("y = Pow(x, two)", {27: "MUL"}, {"two": 2.0}, x=IMAGE),
    case("s = Sqrt(x) y = Reciprocal(s)", {29: "RSQRT"}, x=f32(5, low=0.1)),
    case("a = Tanh(x) b = Tanh(x) y = Add(a, b)", {27: "TANH ADD"}, x=IMAGE),
)

test_transposes_of_an_input_that_undo_each_other = table(
    case(
        "t = Transpose<perm=[0, 3, 1, 2]>(x) a = Tanh(t) y = Conv(a, w)",
        {29: "TANH CONV_2D"},
        {"w": f32(2, 3, 2, 2)},
        x=f32(1, 4, 5, 3),
    ),
)

test_a_large_mean_is_taken_off_before_the_layer = table(
    case(
        "c = Sub(x, mean) n = Div(c, spread) y = MatMul(n, w)",
        {29: "SUB FULLY_CONNECTED"},
        {"mean": 120.0, "spread": 0.01, "w": f32(8, 3)},
        x=f32(2, 8) * 0.01 + 120,
    ),
)

GUARDED = "a = Add(x, m) {} s = Softmax(h) n = IsNaN(s) y = Where(n, zero, s)"
MASK = np.float32([[0, -np.inf, 0], [-np.inf] * 3])
test_a_row_that_is_masked_altogether_is_zero = table(
    *[
        case(GUARDED.format(step), {29: None}, {"zero": 0.0}, x=f32(2, 3), m=MASK)
        for step in ("h = Sub(a, x)", "h = Min(a, x)", "h = Max(a, m)", "h = Max(a, x)")
    ]
)
