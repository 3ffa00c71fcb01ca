"""ONNX's quantized operators, each as arithmetic on real numbers between two grids."""

from typing import Any

import numpy as np
from onnx import TensorProto

from nnconv.errors import Refusal
from nnconv.frontends.onnx.operators.codes import Grid, dequantize, quantize
from nnconv.frontends.onnx.operators.convolution import conv
from nnconv.frontends.onnx.registry import MICROSOFT, Flag, NodeContext, imports
from nnconv.frontends.onnx.source import FUSED
from nnconv.frontends.onnx.tensors import NARROW_INTEGERS, held_as, type_name
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.math import round_half_even
from nnconv.ir.types import F32, I32, U8
from nnconv.ir.value import Value

HYBRID = (
    "a dynamically quantized layer is computed in float from its dequantized weights, "
    "which can differ from the source by 20% of full scale"
)
_TO_INTEGERS = "a tensor is quantized to integers, not to narrow floats"
_ROUNDED_SUMS = "integer sums of products are computed in float32, which rounds those above 2^24"


@imports("QuantizeLinear", domain=MICROSOFT)
@imports("QuantizeLinear", limits=_TO_INTEGERS)
def quantize_linear(
    b: Builder,
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: Flag = 1,
    ctx: NodeContext,
) -> Value:
    code = (output_dtype if zero_point is None else ctx.input_type(2)) or TensorProto.UINT8
    dtype = held_as(code) if zero_point is None else zero_point.dtype
    if dtype.kind == "f":
        raise Refusal(_TO_INTEGERS, type_name(code).lower())
    if scale.const is not None and not np.isfinite(scale.const).all():
        remedy = "quantize the model again, with its attention masks left in float"
        raise Refusal("a scale must be finite", "the tensor's range was infinite", remedy)
    grid = Grid(scale, zero_point, axis, block_size)
    return quantize(b, x, grid, dtype, NARROW_INTEGERS.get(type_name(code)))


@imports("DequantizeLinear", domain=MICROSOFT)
@imports("DequantizeLinear")
def dequantize_linear(
    b: Builder,
    codes: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    # Tools leave the default axis on a bias, which has no such axis.
    return dequantize(b, codes, Grid(scale, zero_point, axis if codes.rank > 1 else 0, block_size))


def dequantize_bias(b: Builder, bias: Value | None, x_scale: Value, w_scale: Value) -> Value | None:
    if bias is None:
        return None
    return dequantize(b, bias, Grid(x_scale.reshape() * w_scale.reshape(-1), axis=-1))


@imports("QLinearConv", passes_on=conv)
def qlinear_conv(
    b: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    weights: Value,
    w_scale: Value,
    w_zero: Value | None,
    y_scale: Value,
    y_zero: Value,
    bias: Value | None = None,
    **attributes: Any,
) -> Value:
    reals = dequantize(b, x, Grid(x_scale, x_zero)), dequantize(b, weights, Grid(w_scale, w_zero))
    y = conv(b, *reals, dequantize_bias(b, bias, x_scale, w_scale), **attributes)
    return quantize(b, y, Grid(y_scale, y_zero))


@imports("QLinearMatMul")
def qlinear_matmul(
    b: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    weights: Value,
    w_scale: Value,
    w_zero: Value | None,
    y_scale: Value,
    y_zero: Value,
) -> Value:
    rows = dequantize(b, x, Grid(x_scale, x_zero, axis=-2))
    columns = dequantize(b, weights, Grid(w_scale, w_zero, axis=-1))
    return quantize(b, rows @ columns, Grid(y_scale, y_zero, axis=-2))


@imports("DynamicQuantizeLinear", limits=f"in onnxruntime's usual pattern, {HYBRID}")
def dynamic_quantize_linear(b: Builder, x: Value) -> tuple[Value, ...]:
    low = b.minimum(b.min(x, keepdims=False), 0)
    span = b.maximum(b.max(x, keepdims=False), 0) - low
    scale = b.select(span > 0, span / 255, 1)
    zero = b.cast(b.clip(round_half_even(b, -low / scale), 0, 255), U8, fits=True)
    return quantize(b, x, Grid(scale, zero)), scale, zero


def centred(b: Builder, codes: Value, zero: Value | None, axis: int) -> Value:
    return codes.astype(F32) - Grid(codes, axis=axis).spread(b, zero, codes)


def _as_sums(b: Builder, y: Value, weights: Value, axes: list[int]) -> Value:
    """Say so if the sums over these axes of the weights, times 8-bit data, may not be exact."""
    sizes = np.broadcast_to(255.0, weights.shape) if weights.const is None else abs(weights.const)
    if sizes.sum(tuple(axes)).max(initial=0) * 255 > 2**24:
        b.notice("approximation", _ROUNDED_SUMS)
    return b.cast(y, I32, fits=True)


@imports("MatMulInteger", limits=_ROUNDED_SUMS)
def matmul_integer(
    b: Builder, x: Value, weights: Value, x_zero: Value | None = None, w_zero: Value | None = None
) -> Value:
    columns = centred(b, weights, w_zero, -1)
    return _as_sums(b, centred(b, x, x_zero, -2) @ columns, columns, [max(weights.rank - 2, 0)])


@imports("ConvInteger", limits=_ROUNDED_SUMS, passes_on=conv)
def conv_integer(
    b: Builder,
    x: Value,
    weights: Value,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    **attributes: Any,
) -> Value:
    filters = centred(b, weights, w_zero, 0)
    y = conv(b, centred(b, x, x_zero, 1), filters, **attributes)
    return _as_sums(b, y, filters, list(range(1, weights.rank)))


def _dynamic_data(b: Builder, x: Value) -> Value:
    """A constant is rounded as the source rounds it, which costs nothing. Other data is not."""
    if x.const is None:
        b.notice("hybrid", HYBRID)
        return x
    codes, scale, zero = dynamic_quantize_linear(b, x)
    return dequantize(b, codes, Grid(scale, zero))


@imports("DynamicQuantizeMatMul", domain=MICROSOFT, limits=HYBRID)
@imports("MatMulInteger", domain=FUSED)
def dynamic_matmul(
    b: Builder,
    x: Value,
    weights: Value,
    scale: Value,
    zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    x = _dynamic_data(b, x)
    if scale.rank > 1 and scale.size > 1:
        y = x @ centred(b, weights, zero, -1) * scale
    else:
        y = x @ dequantize(b, weights, Grid(scale, zero, axis=-1))
    return y if bias is None else y + bias


@imports("ConvInteger", domain=FUSED, passes_on=conv)
def dynamic_conv(
    b: Builder, x: Value, weights: Value, scale: Value, zero: Value | None = None, **attributes: Any
) -> Value:
    x = _dynamic_data(b, x)
    if scale.size == 1:
        return conv(b, x, dequantize(b, weights, Grid(scale, zero)), **attributes)
    return conv(b, x, centred(b, weights, zero, 0), **attributes) * scale
