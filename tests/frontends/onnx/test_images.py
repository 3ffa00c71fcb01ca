"""Convolutions, pools, resizing and sampling."""

import numpy as np
import pytest

from tests.frontends.onnx.cases import case, fixed, floats, model_and_inputs, weights
from tests.harness import check, f32, ints, operations

X, LINE, CUBE = f32(2, 4, 7, 6), f32(2, 4, 9), f32(1, 2, 4, 5, 3)
BOXES = floats(0.5, 1, 4, 5.5, 2, 0, 5.8, 3).reshape(2, 4)
WILD_BOXES = floats(-3, 1, 4, 9.5, 2, 2, 2.2, 2.1).reshape(2, 4)
TRANSFORMATIONS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
)

CASES = [
    case(
        "y = Conv <group=2, dilations=[2, 1], pads=[2, 0, 1, 1]> (x, w, c)",
        x=X,
        w=weights(6, 2, 3, 2),
        c=weights(6),
    ),
    case('y = Conv <auto_pad="SAME_LOWER", strides=[2, 1]> (x, w)', x=X, w=weights(3, 4, 2, 4)),
    case("y = Conv <group=4, strides=[2], pads=[3, 0]> (x, w)", x=LINE, w=weights(8, 1, 3)),
    case("y = Conv <pads=[1, 0, 1, 1, 0, 1]> (x, w)", x=CUBE, w=f32(3, 2, 3, 2, 2)),
    case(
        "r = Reshape(c, s) v = Conv(x, w) y = Add(v, r)",
        x=X,
        w=weights(3, 4, 1, 1),
        c=weights(3),
        s=[1, 3, 1, 1],
    ),
    *[
        case(f"y = ConvTranspose <strides=[2, 3], {attributes}> (x, w)", x=X, w=weights(4, 3, 3, 4))
        for attributes in (
            "pads=[1, 0, 2, 1], output_padding=[1, 2]",
            'auto_pad="SAME_UPPER"',
            'auto_pad="SAME_LOWER"',
            "output_shape=[14, 18]",
            "output_shape=[16, 20]",
            "group=2, dilations=[2, 1]",
        )
    ],
    case(
        "y = ConvTranspose <strides=[4], pads=[2, 2]> (x, w, c)",
        x=LINE,
        w=weights(4, 2, 8),
        c=weights(2),
    ),
    case("y = ConvTranspose <strides=[2, 1, 2]> (x, w)", x=CUBE, w=weights(2, 2, 2, 2, 3)),
    case(
        "y = DeformConv <pads=[1, 0, 1, 0], group=2, offset_group=2> (x, w, o, c, m)",
        x=X,
        w=weights(6, 2, 3, 2),
        o=f32(2, 24, 7, 5),
        c=weights(6),
        m=f32(2, 12, 7, 5),
    ),
    case(
        "y = Col2Im <pads=[1, 0, 1, 0], strides=[2, 1]> (x, s, k)",
        x=f32(2, 12, 9),
        s=[5, 4],
        k=[3, 2],
    ),
    *[
        case(f"y = {op} kernel_shape=[3, 2], {attributes}> (x)", x=X)
        for op in (
            "MaxPool <",
            "AveragePool <",
            "AveragePool <count_include_pad=1,",
            "LpPool <p=3,",
        )
        for attributes in (
            "pads=[1, 1, 2, 0], strides=[2, 2]",
            "ceil_mode=1, strides=[3, 3], pads=[1, 1, 1, 1]",
            'auto_pad="SAME_LOWER"',
            "dilations=[2, 2], pads=[1, 0, 0, 1]",
        )
    ],
    case("y = AveragePool <kernel_shape=[4], pads=[2, 1], count_include_pad=1> (x)", x=LINE),
    case("y = MaxPool <kernel_shape=[2, 2, 2]> (x)", x=CUBE),
    case("y = MaxPool <kernel_shape=[2, 2]> (x)", x=ints(1, 2, 4, 4, dtype=np.int8)),
    *[
        case(
            f"y, i = MaxPool <kernel_shape=[2, 3], pads=[1, 1, 0, 1], storage_order={order}> (x)",
            x=X,
            outputs="y i",
        )
        for order in (0, 1)
    ],
    case(
        "p, i = MaxPool <kernel_shape=[2, 2], strides=[2, 2]> (x) s = Shape(x) "
        "y = MaxUnpool <kernel_shape=[2, 2], strides=[2, 2]> (p, i, s)",
        x=X,
    ),
    *[case(f"y = Global{op}Pool(x)", x=x) for op in ("Average", "Max", "Lp") for x in (LINE, CUBE)],
    *[
        case(
            f'y = Resize <mode="{mode}", coordinate_transformation_mode="{form}"> {inputs}',
            x=X,
            s=[1.0, 1.0, 1.7, 0.6],
            n=[2, 4, 5, 14],
        )
        for mode in ("nearest", "linear", "cubic")
        for form in TRANSFORMATIONS
        for inputs in ('(x, "", s)', '(x, "", "", n)')
    ],
    *[
        case(
            f'y = Resize <nearest_mode="{mode}"> (x, "", "", n)',
            x=f32(1, 1, 20, 14),
            n=[1, 1, 6, 21],
        )
        for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    ],
    *[
        case(
            f'y = Resize <mode="{mode}", antialias=1, exclude_outside={outside}> (x, "", "", n)',
            x=X,
            n=[2, 4, 3, 9],
        )
        for mode in ("linear", "cubic")
        for outside in (0, 1)
    ],
    case(
        'y = Resize <mode="linear"> (x, e, e, n)',
        x=X,
        e=fixed([], np.float32),
        n=[2, 4, 14, 12],
        opset=11,
    ),
    *[
        case(
            f'y = Resize <mode="linear", antialias={smooth}> (x, "", s)',
            x=X,
            s=[1.0, 1.0, rows, 1.1],
        )
        for smooth, rows in [(0, 1.1), (0, 0.5), (1, 0.5)]
    ],
    case('y = Resize <mode="linear"> (x, "", s)', x=LINE, s=[1.0, 1.0, 2.0]),
    case('y = Resize <mode="linear"> (x, "", s)', x=CUBE, s=[1.0, 1.0, 2.0, 1.5, 2.0]),
    case('y = Resize(x, "", s)', x=ints(1, 3, 2, 2, dtype=np.int32), s=[1.0, 2.0, 2.0, 1.0]),
    case(
        'y = Resize <mode="linear"> (x, "", s)',
        x=ints(1, 1, 4, 4, low=0, high=255, dtype=np.uint8),
        s=[1.0, 1.0, 2.0, 2.0],
    ),
    case(
        'y = Resize <axes=[3, 2], keep_aspect_ratio_policy="not_larger"> (x, "", "", n)',
        x=X,
        n=[9, 20],
    ),
    case(
        'y = Resize <mode="linear", coordinate_transformation_mode="tf_crop_and_resize", '
        'extrapolation_value=7.0> (x, r, "", n)',
        x=X,
        r=[0.0, 0.0, 0.3, -0.2, 1.0, 1.0, 1.3, 0.8],
        n=[2, 4, 4, 5],
    ),
    case("y = Resize(x, s)", x=X, s=[1.0, 1.0, 0.6, 2.5], opset=10),
    case('y = Upsample <mode="linear", scales=[1.0, 1.0, 2.0, 1.5]> (x)', x=X, opset=7),
    case("y = Upsample(x, s)", x=X, s=[1.0, 1.0, 2.0, 3.0], opset=9),
    case(
        'y = Resize <mode="lanczos"> (x, "", s)', x=X, s=[1.0, 1.0, 2.0, 2.0], refused="'lanczos'"
    ),
    *[
        case(
            f'y = GridSample <mode="{mode}", padding_mode="{outside}", '
            f"align_corners={corners}> (x, g)",
            x=X,
            g=f32(2, 3, 5, 2),
        )
        for mode in ("nearest", "linear", "cubic")
        for outside, corners in [("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1)]
    ],
    case("y = MeanVarianceNormalization <across_channels=1> (x)", x=X, opset=8),
    case("y = MeanVarianceNormalization <normalize_variance=0> (x)", x=X, opset=8),
    case("y = MeanVarianceNormalization <axes=[0, -1]> (x)", x=X),
    case("g = AffineGrid(t, s) y = GridSample(x, g)", x=X, t=f32(2, 2, 3), s=[2, 4, 3, 3]),
    *[
        case(
            f"y = RoiAlign <output_height=2, output_width=3, {attributes}> (x, r, i)",
            x=X,
            r=boxes,
            i=[1, 0],
            opset=opset,
        )
        for opset, boxes, attributes in [
            (16, WILD_BOXES, "sampling_ratio=2"),
            (16, fixed(WILD_BOXES), "spatial_scale=0.9"),
            (16, WILD_BOXES, "spatial_scale=0.9"),
            (10, WILD_BOXES * 2.3, "spatial_scale=1.0"),
            (16, np.float32([[2, 2, 2, 4], [1, 1, 1.4, 1.3]]), "sampling_ratio=0"),
            (16, fixed([[2.0, 2, 2, 4], [1, 1, 1.4, 1.3]]), "sampling_ratio=0"),
            (16, fixed([[2.0, 2, 2, 4], [1, 1, 4, 5]]), 'mode="max"'),
            (10, WILD_BOXES, 'sampling_ratio=2, mode="max"'),
            (10, fixed(BOXES), "sampling_ratio=2"),
            (10, fixed(BOXES), "spatial_scale=0.9"),
        ]
    ],
    case(
        "y = MaxRoiPool <pooled_shape=[2, 3]> (x, r)",
        x=X,
        r=[[1.0, 0.0, 1.0, 4.5, 9.0], [0.0, 2.0, 2.0, 3.0, 3.0]],
    ),
]


@pytest.mark.parametrize("run", CASES)
def test_agrees_with_onnxruntime(run):
    run()


def test_a_group_normalization_as_torch_writes_it_stays_channels_last():
    text = """c = Conv(x, w) g = Reshape(c, groups) n = InstanceNormalization(g, one, zero)
              r = Reshape(n, shape) y = Conv(r, w)"""
    tensors = {"groups": [0, 2, -1], "shape": list(X.shape), "one": [1.0] * 2, "zero": [0.0] * 2}
    program = check(*model_and_inputs(text, x=X, w=weights(4, 4, 1, 1), **tensors))
    _, between, _ = operations(program).split("CONV_2D")
    assert "TRANSPOSE" not in between
