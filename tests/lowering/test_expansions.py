import numpy as np
import pytest

from tests.cases import case, table
from tests.harness import Refused, bools, check, f32, onnx_model

IMAGE = f32(1, 4, 6, 8)
EVERY = dict.fromkeys((27, 28, 29, 30, 33))

test_elementwise = table(
    case("y = HardSwish(x)", {27: "ADD MUL MUL", 30: "HARD_SWISH"}, x=f32(2, 8, low=-5, high=5)),
    case("y = Exp(x)", {27: Refused("EXP needs API level 29"), 29: "EXP"}, x=f32(5)),
    case("y = Elu<alpha=0.5>(x)", {29: None, 30: "ELU"}, x=IMAGE),
    case("y = Sub(x, z)", {27: "MUL ADD", 28: "SUB"}, x=IMAGE, z=f32(8)),
    case("y = Abs(x)", {27: None, 29: "ABS"}, x=IMAGE),
    case("y = Clip(x, a, b)", EVERY, {"a": -0.25, "b": 1.5}, x=IMAGE),
    case("y = Clip(x, a)", EVERY, {"a": 0.5}, x=IMAGE),
    case("y = Clip(x, a, b)", EVERY, {"a": -1e6, "b": 1e6}, x=IMAGE),
    case("y = Clip(x, a, b)", EVERY, {"a": -1.5, "b": -0.25}, x=IMAGE),
    case("y = Clip(x, a, b)", {28: Refused("api_level=29")}, {"a": 0.5, "b": 1e30}, x=IMAGE),
    case("c = Min(x, a) y = Reciprocal(c)", {28: None}, {"a": 50.0}, x=np.float32([1e-5, 1e9])),
    case("y = Clip(x, a, b)", EVERY, {"a": 0.0, "b": 255.0}, x=IMAGE * 300),
    case("y = Max(x, a)", {27: Refused("api_level=29"), 29: "MAXIMUM"}, {"a": np.inf}, x=IMAGE),
    case(
        "l = Log(x) y = Max(l, a)",
        {29: "LOG MAXIMUM"},
        {"a": np.finfo(np.float32).min},
        x=np.float32([0, 1]),
    ),
    # Multiplying by the reciprocal would give 0.
    case(
        "q = Div(x, n) y = Floor(q)",
        {27: None, 28: "DIV FLOOR"},
        {"n": 41.0},
        x=np.float32([41]),
    ),
    case("y = Where(c, x, z)", {29: None, 33: None}, {"z": -1.0}, c=bools(6, 1), x=f32(40, 6, 40)),
    case("y = Add(x, x)", {27: "ADD"}, x=f32()),
)

test_movement = table(
    case("y = Pad(x, p)", {27: "CONCATENATION", 28: "PAD"}, {"p": [0, 1, 0, 2]}, x=f32(2, 3)),
    case(
        'y = Pad<mode="reflect">(x, p)',
        {27: None, 29: "GATHER GATHER", 33: "MIRROR_PAD"},
        {"p": [1, 2, 1, 0]},
        x=f32(3, 4),
    ),
    case(
        "y = Slice(x, a, b, c, d)",
        {27: None, 28: "STRIDED_SLICE", 33: "REVERSE"},
        {"a": [-1], "b": [-99], "c": [1], "d": [-1]},
        x=f32(2, 5),
    ),
    case("y, z = Split<axis=1, num_outputs=2>(x)", {28: None, 29: "SPLIT"}, outputs="y z", x=IMAGE),
    case("t = Tanh(x) u = Transpose(t) y = Add(u, t)", EVERY, x=f32(5, 5)),
    case("y = Tile(x, r)", {27: "CONCATENATION", 29: "TILE"}, {"r": [1, 3]}, x=f32(2, 2)),
    case("y = Identity(x) z = Identity(x)", {27: "RESHAPE RESHAPE"}, outputs="y z", x=f32(3)),
    case("y = Shape(x)", {27: None, 29: None}, x=IMAGE),
    case("y, i = TopK(x, k)", {29: None}, {"k": [3]}, "y i", x=np.float32([[1, 2, 2, 0, 2, 2]])),
)

test_high_ranks = table(
    case(
        "t = Tanh(x) u = Transpose<perm=[5,3,1,4,2,0]>(t) y = Add(u, z)",
        {28: None, 33: None},
        x=f32(2, 3, 2, 3, 2, 3),
        z=f32(3, 1, 3, 1, 2, 1),
    ),
    case("y = Mul(x, z)", {29: None}, x=f32(2, 1, 2, 1, 2, 1), z=f32(1, 3, 1, 3, 1, 3)),
    case("y = ReduceSum(x, a)", {28: None, 29: None}, {"a": [0, 2, 4]}, x=f32(2, 3, 2, 3, 2)),
    case("y = Pad(x, p)", {29: None}, {"p": [1] * 10}, x=f32(2, 2, 2, 2, 2)),
    case("y = Softmax<axis=2>(x)", {29: "SOFTMAX", 28: None}, x=f32(2, 3, 4, 3, 2)),
)

test_products = table(
    case(
        "y = MatMul(x, z)",
        {
            29: "TRANSPOSE SPLIT RESHAPE SPLIT FULLY_CONNECTED FULLY_CONNECTED CONCATENATION",
            33: "BATCH_MATMUL",
        },
        x=f32(2, 3, 4),
        z=f32(2, 4, 5),
    ),
    # BATCH_MATMUL writes past its output when the left batch is the smaller.
    case("y = MatMul(x, z)", {29: None, 33: None}, x=f32(1, 3, 4), z=f32(2, 4, 5)),
    case("y = MatMul(x, z)", {29: None, 33: None}, x=f32(2, 3, 2, 4), z=f32(2, 1, 4, 5)),
    case("y = MatMul(w, x)", {29: None, 33: None}, {"w": f32(5, 3)}, x=f32(2, 3, 4)),
)

test_convolutions = table(
    case("y = Conv<dilations=[2,3], pads=[2,3,2,3]>(x, w)", EVERY, {"w": f32(2, 4, 3, 3)}, x=IMAGE),
    case("y = Conv<dilations=[2,2], group=2>(x, w)", EVERY, {"w": f32(4, 2, 2, 2)}, x=IMAGE),
    case("y = Conv<group=4>(x, w)", {27: "DEPTHWISE_CONV_2D"}, {"w": f32(8, 1, 3, 3)}, x=IMAGE),
    case("y = Conv<group=4>(x, w)", {29: None}, x=IMAGE, w=f32(8, 1, 3, 3)),
    case(
        "y = ConvTranspose<strides=[2,2], pads=[1,0,0,0], output_padding=[1,1]>(x, w)",
        {**EVERY, 29: "TRANSPOSE_CONV_2D"},
        {"w": f32(4, 3, 3, 3)},
        x=IMAGE,
    ),
)


@pytest.mark.parametrize("level", [27, 28, 29, 30])
@pytest.mark.parametrize("size", [(12, 16), (11, 15), (9, 9), (3, 5)])
@pytest.mark.parametrize("form", ["half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("mode", ["linear", "nearest"])
def test_every_resize_converts_at_every_level(mode, form, size, level):
    text = f'y = Resize<mode="{mode}", coordinate_transformation_mode="{form}">(x, , , s)'
    check(onnx_model(text, {"x": IMAGE}, {"s": [1, 4, *size]}), {"x": IMAGE}, level)


test_transposed_convolution_with_unequal_strides = table(
    case("y = ConvTranspose<strides=[2]>(x, w)", EVERY, {"w": f32(2, 3, 4)}, x=f32(1, 2, 5)),
    case(
        "y = ConvTranspose<strides=[3, 2], pads=[1, 0, 0, 1]>(x, w)",
        EVERY,
        {"w": f32(4, 3, 2, 3)},
        x=f32(2, 4, 3, 5),
    ),
)
