"""Quantized operators that onnxruntime's tools write beside ONNX's own."""

from collections.abc import Callable
from typing import Any

from nnconv.frontends.onnx.operators import activations, pooling, quantization
from nnconv.frontends.onnx.operators.codes import Grid, dequantize, quantize
from nnconv.frontends.onnx.operators.convolution import conv
from nnconv.frontends.onnx.operators.linear import gemm
from nnconv.frontends.onnx.operators.microsoft.fused import embed_layer_normalization, plus
from nnconv.frontends.onnx.operators.quantization import HYBRID
from nnconv.frontends.onnx.operators.recurrent import lstm
from nnconv.frontends.onnx.registry import MICROSOFT, Flag, Ints, NodeContext, imports
from nnconv.ir.builder import Builder
from nnconv.ir.types import F32
from nnconv.ir.value import Value


def _imports_unary(op_type: str, function: Callable[..., Value]) -> None:
    @imports(op_type, domain=MICROSOFT, passes_on=function)
    def unary(
        b: Builder,
        x: Value,
        x_scale: Value,
        x_zero: Value | None,
        y_scale: Value,
        y_zero: Value | None = None,
        *,
        channels_last: Flag = 0,
        **attributes: Any,
    ) -> Value:
        reals = dequantize(b, x, Grid(x_scale, x_zero))
        y = function(b, reals.moveaxis(-1, 1) if channels_last else reals, **attributes)
        return quantize(
            b, y.moveaxis(1, -1) if channels_last else y, Grid(y_scale, y_zero), x.dtype
        )


def _sigmoid(b: Builder, x: Value) -> Value:
    return b.sigmoid(x)


def _softmax(b: Builder, x: Value, *, opset: int, axis: int = -1) -> Value:
    return b.softmax(x, axis) if opset >= 13 else activations.flattened(b, Builder.softmax, x, axis)


def _mean(b: Builder, x: Value, *, axes: Ints, keepdims: Flag) -> Value:
    return b.mean(x, axes or None, bool(keepdims))


_imports_unary("QLinearAveragePool", pooling.average_pool)
_imports_unary("QLinearGlobalAveragePool", pooling.global_average_pool)
_imports_unary("QLinearLeakyRelu", activations.leaky_relu)
_imports_unary("QLinearReduceMean", _mean)
_imports_unary("QLinearSigmoid", _sigmoid)
_imports_unary("QLinearSoftmax", _softmax)


def _reals(b: Builder, *triples: Any) -> list[Value]:
    """Each tensor is followed by its scale and its zero point."""
    return [
        dequantize(b, triples[i], Grid(*triples[i + 1 : i + 3])) for i in range(0, len(triples), 3)
    ]


@imports("QLinearAdd", domain=MICROSOFT)
def qlinear_add(b: Builder, *inputs: Any) -> Value:
    return quantize(b, b.add(*_reals(b, *inputs[:6])), Grid(*inputs[6:8]), inputs[0].dtype)


@imports("QLinearMul", domain=MICROSOFT)
def qlinear_mul(b: Builder, *inputs: Any) -> Value:
    return quantize(b, b.mul(*_reals(b, *inputs[:6])), Grid(*inputs[6:8]), inputs[0].dtype)


@imports("QLinearWhere", domain=MICROSOFT)
def qlinear_where(b: Builder, condition: Value, *inputs: Any) -> Value:
    return quantize(b, b.select(condition, *_reals(b, *inputs[:6])), Grid(*inputs[6:8]))


@imports("QLinearConcat", domain=MICROSOFT)
def qlinear_concat(b: Builder, y_scale: Value, y_zero: Value, *inputs: Value, axis: int) -> Value:
    return quantize(b, b.concat(_reals(b, *inputs), axis), Grid(y_scale, y_zero))


@imports("QLinearConv", domain=MICROSOFT, passes_on=conv)
def qlinear_conv(
    b: Builder, x: Value, *inputs: Value, channels_last: Flag = 0, **attributes: Any
) -> Value:
    y = quantization.qlinear_conv(
        b, x.moveaxis(-1, 1) if channels_last else x, *inputs, **attributes
    )
    return y.moveaxis(1, -1) if channels_last else y


@imports("NhwcMaxPool", domain=MICROSOFT, passes_on=pooling.max_pool)
def nhwc_max_pool(b: Builder, x: Value, *, ctx: NodeContext, **attributes: Any) -> Value:
    return pooling.max_pool(b, x.moveaxis(-1, 1), ctx=ctx, **attributes)[0].moveaxis(1, -1)


@imports("QGemm", domain=MICROSOFT)
def qgemm(
    b: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    weights: Value,
    w_scale: Value,
    w_zero: Value | None,
    bias: Value | None = None,
    y_scale: Value | None = None,
    y_zero: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: Flag = 0,
    transB: Flag = 0,
) -> Value:
    scale = w_scale * alpha
    if bias is not None and scale.size > 1:
        bias = bias.broadcast_to((*bias.shape[:-1], scale.size))
    y = gemm(
        b,
        dequantize(b, x, Grid(x_scale, x_zero)),
        dequantize(b, weights, Grid(scale, w_zero, axis=1 - transB)),
        quantization.dequantize_bias(b, bias, x_scale, scale),
        transA=transA,
        transB=transB,
    )
    return y if y_scale is None else quantize(b, y, Grid(y_scale, y_zero))


@imports("MatMulIntegerToFloat", domain=MICROSOFT)
def matmul_integer_to_float(
    b: Builder,
    x: Value,
    weights: Value,
    x_scale: Value,
    w_scale: Value,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    # The data's scale is whatever the fused Mul had, and so may lie along the result's columns.
    if x_scale.size == 1:
        rows, factor = dequantize(b, x, Grid(x_scale, x_zero)), b.const(1, F32)
    else:
        rows, factor = quantization.centred(b, x, x_zero, -2), x_scale
    return plus(rows @ dequantize(b, weights, Grid(w_scale, w_zero, axis=-1)) * factor, bias)


@imports("DynamicQuantizeLSTM", domain=MICROSOFT, limits=HYBRID, passes_on=lstm)
def dynamic_quantize_lstm(
    b: Builder, x: Value, weights: Value, recurrence: Value, *inputs: Value, **attributes: Any
) -> tuple[Value, ...]:
    *others, w_scale, w_zero, r_scale, r_zero = inputs

    def reals(codes: Value, *parameters: Value) -> Value:
        scale, zero = (p.astype(F32).reshape(codes.shape[0], -1, 1) for p in parameters)
        return (codes.mT.astype(F32) - zero) * scale

    b.notice("hybrid", HYBRID)
    pair = reals(weights, w_scale, w_zero), reals(recurrence, r_scale, r_zero)
    return lstm(b, x, *pair, *others, **attributes)


@imports("QEmbedLayerNormalization", domain=MICROSOFT)
def quantized_embed_layer_normalization(
    b: Builder, tokens: Value, segments: Value | None, *inputs: Any, epsilon: float = 1e-12
) -> tuple[Value, ...]:
    tables, mask, scales, zeros = inputs[:5], inputs[5], inputs[6:11], inputs[11:]
    reals: list[Any] = [
        None if codes is None else dequantize(b, codes, Grid(scale, zero))
        for codes, scale, zero in zip(tables, scales, zeros, strict=True)
    ]
    return embed_layer_normalization(b, tokens, segments, *[*reals, mask], epsilon=epsilon)[:2]
