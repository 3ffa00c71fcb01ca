"""Convolutions and matrix products."""

from collections.abc import Sequence
from functools import partial

from nnconv.errors import ModelError
from nnconv.frontends.tflite.operators.common import (
    FUSES_A_CLIP,
    fused,
    must_be_known,
    pads_for,
    real_bias,
    sizes,
)
from nnconv.frontends.tflite.registry import imports, require
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import windows
from nnconv.ir.value import Value

PLAIN_WEIGHTS = "the weights are not in the shuffled format"
_OUTPUT_SHAPE = "the output's shape"

# The tensors give the bias's type and the depth multiplier. Hybrid layers are computed in float.
layer = partial(
    imports,
    has_weights=True,
    limits=[FUSES_A_CLIP],
    ignores=["quantized_bias_type", "depth_multiplier", "asymmetric_quantize_inputs"],
)


@layer("FULLY_CONNECTED", limits=[FUSES_A_CLIP, PLAIN_WEIGHTS])
def fully_connected(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    fused_activation_function: int = 0,
    weights_format: int = 0,
    keep_num_dims: bool = False,
) -> Value:
    require(not weights_format, PLAIN_WEIGHTS, f"format {weights_format}")
    rows = x if keep_num_dims else x.reshape(-1, weights.shape[1])
    y = b.dense(rows, weights, real_bias(b, bias, x, weights))
    return fused(b, y, fused_activation_function)


@layer("BATCH_MATMUL", limits=[])
def batch_matmul(
    b: Builder, x: Value, y: Value, *, adj_x: bool = False, adj_y: bool = False
) -> Value:
    return b.matmul(x.mT if adj_x else x, y.mT if adj_y else y)


def _conv(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None,
    padding: int,
    strides: Sequence[int],
    dilations: Sequence[int],
    activation: int,
) -> Value:
    pads = pads_for(padding, x.shape, weights.shape[1:-1], strides, dilations)
    y = windows.conv(b, x, weights, real_bias(b, bias, x, weights), strides, pads, dilations)
    return fused(b, y, activation)


@layer("CONV_2D")
def conv_2d(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    padding: int,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    fused_activation_function: int,
) -> Value:
    strides, dilations = (stride_h, stride_w), (dilation_h_factor, dilation_w_factor)
    return _conv(b, x, weights, bias, padding, strides, dilations, fused_activation_function)


@layer("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    padding: int,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    fused_activation_function: int,
) -> Value:
    if weights.shape[0] != 1:
        raise ModelError(f"its weights cannot have shape {list(weights.shape)}")
    strides, dilations = (stride_h, stride_w), (dilation_h_factor, dilation_w_factor)
    filters = weights.transpose(3, 1, 2, 0)
    return _conv(b, x, filters, bias, padding, strides, dilations, fused_activation_function)


@layer("CONV_3D")
def conv_3d(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    padding: int,
    stride_d: int,
    stride_h: int,
    stride_w: int,
    dilation_d_factor: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    fused_activation_function: int,
) -> Value:
    strides = stride_d, stride_h, stride_w
    dilations = dilation_d_factor, dilation_h_factor, dilation_w_factor
    filters = weights.moveaxis(4, 0)
    return _conv(b, x, filters, bias, padding, strides, dilations, fused_activation_function)


def transposed_conv(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None,
    shape: Sequence[int],
    padding: int,
    strides: Sequence[int],
    dilations: Sequence[int],
) -> Value:
    """The start is cropped by the padding of the convolution from `shape` that this undoes."""
    window, crops = weights.shape[1:-1], []
    pads = pads_for(padding, shape, window, strides, dilations)
    for axis, slide in enumerate(windows.slides(x, window, strides, pads, dilations), 1):
        before = slide.pads[0]
        whole = (x.shape[axis] - 1) * slide.stride + slide.extent
        crops.append((before, whole - before - shape[axis]))
    bias = real_bias(b, bias, x, weights)
    return windows.conv_transpose(b, x, weights, bias, strides, crops, dilations)


@layer("TRANSPOSE_CONV", limits=[FUSES_A_CLIP, must_be_known(_OUTPUT_SHAPE)])
def transpose_conv(
    b: Builder,
    output_shape: Value,
    weights: Value,
    x: Value,
    bias: Value | None = None,
    *,
    padding: int,
    stride_h: int,
    stride_w: int,
    fused_activation_function: int,
) -> Value:
    shape = sizes(output_shape, _OUTPUT_SHAPE)
    y = transposed_conv(b, x, weights, bias, shape, padding, (stride_h, stride_w), (1, 1))
    return fused(b, y, fused_activation_function)


@layer("CONV_3D_TRANSPOSE", limits=[FUSES_A_CLIP, must_be_known(_OUTPUT_SHAPE)])
def conv_3d_transpose(
    b: Builder,
    output_shape: Value,
    weights: Value,
    x: Value,
    bias: Value | None = None,
    *,
    padding: int,
    stride_d: int,
    stride_h: int,
    stride_w: int,
    dilation_d_factor: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    fused_activation_function: int,
) -> Value:
    shape, strides = sizes(output_shape, _OUTPUT_SHAPE), (stride_d, stride_h, stride_w)
    dilations = dilation_d_factor, dilation_h_factor, dilation_w_factor
    y = transposed_conv(b, x, weights.moveaxis(3, 0), bias, shape, padding, strides, dilations)
    return fused(b, y, fused_activation_function)
