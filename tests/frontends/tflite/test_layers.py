import numpy as np

from tests.frontends.tflite.cases import (
    EIGHT_BITS,
    EVERY,
    SIGNED,
    Live,
    bias,
    case,
    each,
    move,
    on_integers,
    w,
    x,
)
from tests.harness import f32, ints
from tests.tflite_models import RELU, RELU6, RELU_N1_TO_1, SAME, VALID, i32

INT8 = ("float32", "int8")


def sliding(padding=SAME, strides=(1, 1), dilations=None, activation=0, window=None):
    axes = "dhw"[-len(strides) :]
    options = {f"stride_{axis}": n for axis, n in zip(axes, strides, strict=True)}
    options |= {f"dilation_{a}_factor": n for a, n in zip(axes, dilations or (), strict=False)}
    options |= dict(zip(("filter_height", "filter_width"), window or (), strict=False))
    return {"padding": padding, "fused_activation_function": activation, **options}


WINDOWS = [
    sliding(),
    sliding(SAME, (2, 3), activation=RELU6),
    sliding(VALID, (2, 1), activation=RELU_N1_TO_1),
    sliding(SAME, (1, 1), (2, 3)),
    sliding(VALID, (1, 2), (2, 1), RELU),
]


@each(
    *[case("CONV_2D", x(2, 7, 8, 3), w(4, 3, 2, 3), bias(4), types=EVERY, **o) for o in WINDOWS],
    case("CONV_2D", x(1, 5, 5, 6), w(4, 3, 3, 3), bias(4), types=INT8, **sliding()),
    case("CONV_2D", x(1, 5, 5, 3), x(4, 1, 1, 3), x(4), **sliding(SAME, (2, 2))),
    *[
        case("DEPTHWISE_CONV_2D", x(2, 7, 8, 3), w(1, 3, 2, 6, axis=3), bias(6), types=EVERY, **o)
        for o in WINDOWS
    ],
    case("DEPTHWISE_CONV_2D", x(1, 4, 4, 1), w(1, 3, 3, 4, axis=3), bias(4), **sliding()),
    case("DEPTHWISE_CONV_2D", x(1, 4, 4, 3), w(1, 3, 3, 3, axis=3), **sliding()),
    case("CONV_3D", x(2, 5, 6, 4, 2), w(3, 2, 3, 2, 4), bias(4), **sliding(SAME, (2, 1, 2))),
    case("CONV_3D", x(1, 6, 6, 4, 2), w(2, 2, 1, 2, 3), **sliding(VALID, (1, 1, 1), (2, 3, 1))),
    *[
        case(
            "TRANSPOSE_CONV", i32(1, *size, 4), w(4, *window, 3), x(1, 3, 4, 3), bias(4), **options
        )
        for size, window, options in [
            ((6, 8), (3, 3), {"types": EIGHT_BITS, **sliding(SAME, (2, 2), activation=RELU)}),
            ((5, 7), (4, 2), {"types": EIGHT_BITS, **sliding(SAME, (2, 2))}),
            ((7, 6), (3, 3), {"types": EVERY, **sliding(VALID, (2, 1))}),
            ((8, 12), (3, 2), {"types": EIGHT_BITS, **sliding(VALID, (2, 3))}),
            ((9, 12), (1, 1), {"types": EIGHT_BITS, **sliding(SAME, (3, 3))}),
        ]
    ],
    case("TRANSPOSE_CONV", i32(2, 3, 4, 2), w(2, 3, 3, 3), x(2, 3, 4, 3), **sliding()),
    case(
        "CONV_3D_TRANSPOSE",
        i32(1, 4, 3, 8, 3),
        w(3, 2, 2, 3, 2),
        x(1, 2, 3, 4, 2),
        bias(3),
        **sliding(SAME, (2, 1, 2)),
    ),
)
def test_convolutions(case, level):
    case.check(level)


@each(
    case("FULLY_CONNECTED", x(3, 8), w(5, 8, axis=None), bias(5), types=EVERY),
    case(
        "FULLY_CONNECTED", x(3, 8), w(5, 8), bias(5), types=SIGNED, fused_activation_function=RELU
    ),
    case("FULLY_CONNECTED", x(2, 3, 4), w(5, 12, axis=None), None, types=EIGHT_BITS),
    case("FULLY_CONNECTED", x(2, 3, 4), w(5, 4), bias(5), types=EIGHT_BITS, keep_num_dims=True),
    case("FULLY_CONNECTED", x(2, 1, 2, 3, 4), w(5, 4), keep_num_dims=True),
    case("FULLY_CONNECTED", x(4), x(5, 4), x(5)),
    case("BATCH_MATMUL", x(2, 3, 4), x(2, 4, 5), types=SIGNED),
    case("BATCH_MATMUL", x(2, 1, 4, 3), x(3, 5, 4), types=INT8, adj_x=True, adj_y=True),
    case("BATCH_MATMUL", x(2, 3, 4), w(4, 5, axis=None), types=INT8),
    case("BATCH_MATMUL", f32(3, 4), x(2, 2, 1, 4, 5)),
)
def test_products(case, level):
    case.check(level)


POOLS = [
    sliding(VALID, (2, 2), window=(2, 2)),
    sliding(SAME, (2, 1), window=(3, 4), activation=RELU),
    sliding(SAME, (3, 3), window=(1, 1)),
    sliding(VALID, window=(17, 18)),
    sliding(SAME, (9, 9), window=(20, 19)),
]
SIZES = [(7, 9), (2, 3), (8, 8), (1, 1), (4, 10)]
CENTRES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]


@each(
    *[move("MAX_POOL_2D", x(1, 17, 18, 2), **options) for options in POOLS],
    *[move("AVERAGE_POOL_2D", x(1, 17, 18, 2), steps=1, **options) for options in POOLS],
    case("L2_POOL_2D", x(1, 6, 7, 2), **POOLS[1]),
    # LiteRT interpolates int8 at coordinates of 10 bits and rounds, where Android truncates.
    *[
        move(kind, x(2, 4, 5, 3), i32(*size), types=EIGHT_BITS, steps=steps, **options)
        for kind, steps in [("RESIZE_BILINEAR", 2), ("RESIZE_NEAREST_NEIGHBOR", 0)]
        for size in SIZES
        for options in CENTRES
    ],
    move("RESIZE_NEAREST_NEIGHBOR", x(1, 4, 5, 1), i32(7, 3), **CENTRES[1], **CENTRES[2]),
    move("DEPTH_TO_SPACE", x(1, 2, 3, 8), types=EIGHT_BITS, block_size=2),
    move("SPACE_TO_DEPTH", x(2, 6, 3, 2), types=EIGHT_BITS, block_size=3),
    on_integers("SPACE_TO_DEPTH", Live(ints(1, 2, 4, 2, dtype=np.int32)), block_size=2),
    move("SPACE_TO_BATCH_ND", x(2, 5, 4, 3), i32(2, 3), i32([1, 0], [0, 2])),
    move("SPACE_TO_BATCH_ND", x(1, 7, 3), i32(4), i32([2, 3])),
    move("BATCH_TO_SPACE_ND", x(12, 3, 2, 3), i32(2, 3), i32([1, 0], [0, 2])),
    move("BATCH_TO_SPACE_ND", x(4, 3, 2), i32(4), i32([2, 3])),
)
def test_images(case, level):
    case.check(level)
