"""MediaPipe's custom operators, whose options are C structs."""

import struct
from functools import partial

from tflite import Padding

from nnconv.frontends.tflite.model import Operator
from nnconv.frontends.tflite.operators.common import fused, pads_for
from nnconv.frontends.tflite.operators.layers import transposed_conv
from nnconv.frontends.tflite.registry import imports, require
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import indexing, resampling, windows
from nnconv.ir.types import F32, I32
from nnconv.ir.value import Value

custom = partial(imports, custom=True)
TILING_WINDOWS = "the windows do not overlap or leave gaps, and the indices are MediaPipe's floats"
_PADDINGS = {1: Padding.SAME, 2: Padding.VALID}
_INDEX_MARGIN = 0.1  # MediaPipe adds this to an index, so that truncation is safe


def _options(node: Operator, count: int) -> tuple[int, ...]:
    """The padding in the schema's terms, then the struct's next `count` integers."""
    padding, *rest = struct.unpack_from(f"<{count + 1}i", node.custom_options or b"")
    require(padding in _PADDINGS, "padding is SAME or VALID", f"{padding}")
    return _PADDINGS[padding], *rest


@custom("Convolution2DTransposeBias")
def transpose_conv_with_bias(
    b: Builder, x: Value, weights: Value, bias: Value, *, node: Operator
) -> Value:
    padding, stride_w, stride_h = _options(node, 2)
    strides, shape = (stride_h, stride_w), list(x.shape)
    for axis, stride in enumerate(strides, 1):
        last = stride if padding == Padding.SAME else weights.shape[axis]
        shape[axis] = (shape[axis] - 1) * stride + last
    return transposed_conv(b, x, weights, bias, shape, padding, strides, (1, 1))


@custom("MaxPoolingWithArgmax2D")
def max_pool_with_argmax(b: Builder, x: Value, *, node: Operator) -> list[Value]:
    """An index counts the cells of its own window."""
    padding, stride_w, stride_h, width, height, activation = _options(node, 5)
    window, strides = (height, width), (stride_h, stride_w)
    pads = pads_for(padding, x.shape, window, strides)
    cells = windows.largest_cells(b, x, windows.slides(x, window, strides, pads))
    indices = cells.astype(F32) + _INDEX_MARGIN if node.outputs[1].dtype.kind == "f" else cells
    return [fused(b, b.max_pool(x, window, strides, pads), activation), indices]


@custom("MaxUnpooling2D", limits=[TILING_WINDOWS])
def max_unpool(b: Builder, x: Value, indices: Value, *others: Value, node: Operator) -> Value:
    _, stride_w, stride_h, width, height = _options(node, 4)
    found = f"{indices.dtype} indices, window {height} × {width}, strides {stride_h} × {stride_w}"
    is_tiling = (stride_h, stride_w) == (height, width)
    require(is_tiling and indices.is_float and not others, TILING_WINDOWS, found)
    batch, rows, columns, depth = x.shape
    chosen = indexing.one_hot(b, indices.astype(I32), height * width, axis=3)
    cells = b.select(chosen, x[:, :, :, None], 0).reshape(-1, columns, height, width * depth)
    return cells.transpose(0, 2, 1, 3).reshape(batch, rows * height, columns * width, depth)


@custom("Resampler")
def resampler(b: Builder, image: Value, warp: Value) -> Value:
    """`warp` holds each output's (x, y) in the image, in pixels."""
    return resampling.sample(b, image, [warp[..., 1], warp[..., 0]], "linear", "zeros")
