"""Products, convolutions and pools."""

from collections.abc import Sequence
from typing import Any

from tflite import Padding

from nnconv.frontends.bounded import layers, reshaping
from nnconv.frontends.bounded.broadcasting import row_by_row
from nnconv.frontends.bounded.layers import Windows, swapped
from nnconv.frontends.bounded.rules import Call, require_fixed_axes
from nnconv.frontends.bounded.tensor import Bounded
from nnconv.frontends.tflite.bounded.registry import rule
from nnconv.frontends.tflite.operators.common import fused, pads_for
from nnconv.ir.formulas.windows import Slide
from nnconv.ir.value import Value

_BY_ROW = """
    DEPTH_TO_SPACE LOCAL_RESPONSE_NORMALIZATION RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
    SPACE_TO_DEPTH
"""
rule(*_BY_ROW.split())(row_by_row)


@rule("FULLY_CONNECTED")
def fully_connected(
    call: Call, x: Bounded, weights: Value, *_: Value, keep_num_dims: bool = False, **__: Any
) -> Bounded:
    rows = x if keep_num_dims else reshaping.reshape(call.bounds, x, [-1, weights.shape[1]])
    require_fixed_axes(rows, [rows.rank - 1])
    return Bounded(call.plain(rows.data), (*rows.sizes[:-1], weights.shape[0]))


@rule("BATCH_MATMUL", padded=(0, 1))
def batch_matmul(
    call: Call, x: Bounded, y: Bounded, *, adj_x: bool = False, adj_y: bool = False
) -> Bounded:
    return layers.matmul(call.bounds, swapped(x) if adj_x else x, swapped(y) if adj_y else y)


def _windows(x: Bounded, window: Sequence[int], options: dict[str, Any]) -> Windows:
    strides = options["stride_h"], options["stride_w"]
    dilations = options.get("dilation_h_factor", 1), options.get("dilation_w_factor", 1)
    pads = pads_for(options["padding"], x.data.shape, window, strides, dilations)
    slides = list(map(Slide, window, strides, pads, dilations))
    return Windows(x, 1, slides, options["padding"] == Padding.SAME)


@rule("CONV_2D", "DEPTHWISE_CONV_2D")
def conv(call: Call, x: Bounded, weights: Value, *_: Value, **options: Any) -> Bounded:
    return _windows(x, weights.shape[1:3], options).convolved(call)


@rule("MAX_POOL_2D", "AVERAGE_POOL_2D")
def pool(call: Call, x: Bounded, *, fused_activation_function: int = 0, **options: Any) -> Bounded:
    windows = _windows(x, (options["filter_height"], options["filter_width"]), options)
    slide = windows.largest if call.operator == "MAX_POOL_2D" else windows.averaged
    y = slide(call, lambda data: call.plain(data, fused_activation_function=0))
    return Bounded(fused(call.b, y.data, fused_activation_function), y.sizes)
