"""Layers that onnxruntime's optimizers fuse into one node."""

from typing import Any

import numpy as np

from nnconv.frontends.onnx.operators.activations import activate, swish
from nnconv.frontends.onnx.operators.convolution import conv
from nnconv.frontends.onnx.operators.linear import gemm
from nnconv.frontends.onnx.operators.normalization import layer_normalization, rms_normalization
from nnconv.frontends.onnx.registry import MICROSOFT, Flag, Floats, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import math
from nnconv.ir.types import I32
from nnconv.ir.value import Value


def plus(x: Value, term: Value | None) -> Value:
    return x if term is None else x + term


@imports("FusedConv", domain=MICROSOFT, passes_on=conv)
def fused_conv(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    activation: str = "",
    activation_params: Floats = (),
    **attributes: Any,
) -> Value:
    y = plus(conv(b, x, weights, bias, **attributes), residual)
    return activate(b, y, activation, activation_params)


@imports("FusedGemm", domain=MICROSOFT, passes_on=gemm)
def fused_gemm(
    b: Builder,
    *inputs: Value,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **attributes: Any,
) -> Value:
    y = gemm(b, *inputs, **attributes)
    return activate(
        b, y, activation, alpha=activation_alpha, beta=activation_beta, gamma=activation_gamma
    )


@imports("FusedMatMul", "TransposeMatMul", domain=MICROSOFT)
def fused_matmul(
    b: Builder,
    x: Value,
    y: Value,
    *,
    alpha: float = 1.0,
    transA: Flag = 0,
    transB: Flag = 0,
    transBatchA: Flag = 0,
    transBatchB: Flag = 0,
) -> Value:
    def turned(operand: Value, batch: int, matrix: int) -> Value:
        operand = operand.moveaxis(0, -2) if batch else operand
        return operand.mT if matrix and operand.rank > 1 else operand

    return turned(x, transBatchA, transA) @ turned(y, transBatchB, transB) * alpha


@imports("Gelu", "BiasGelu", domain=MICROSOFT, limits=math.ERF_ERROR)
def bias_gelu(b: Builder, x: Value, bias: Value | None = None) -> Value:
    return b.gelu(plus(x, bias))


@imports("FastGelu", domain=MICROSOFT)
def fast_gelu(b: Builder, x: Value, bias: Value | None = None) -> Value:
    return b.gelu(plus(x, bias), approximate=True)


@imports("QuickGelu", domain=MICROSOFT)
def quick_gelu(b: Builder, x: Value, *, alpha: float = 1.702) -> Value:
    return swish(b, x, alpha=alpha)


@imports("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_normalization(
    b: Builder,
    x: Value,
    skip: Value,
    gamma: Value,
    beta: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Value, ...]:
    total = plus(x, bias) + skip
    return *layer_normalization(b, total, gamma, beta, epsilon=epsilon), total


@imports("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_rms_normalization(
    b: Builder,
    x: Value,
    skip: Value,
    gamma: Value,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Value, ...]:
    total = plus(x, bias) + skip
    y, factor = rms_normalization(b, total, gamma, epsilon=epsilon)
    return y, b.full(factor.shape, 0), factor, total


@imports("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_normalization(
    b: Builder,
    tokens: Value,
    segments: Value | None,
    token_table: Value,
    position_table: Value,
    segment_table: Value | None,
    gamma: Value,
    beta: Value,
    mask: Value | None = None,
    positions: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: Flag = 1,
) -> tuple[Value, ...]:
    positions = b.const(np.arange(tokens.shape[1])) if positions is None else positions
    total = b.gather(token_table, tokens) + b.gather(position_table, positions)
    if segments is not None and segment_table is not None:
        total = total + b.gather(segment_table, segments)
    y, *_ = layer_normalization(b, total, gamma, beta, epsilon=epsilon)
    if mask is None:
        return y, b.full(tokens.shape[:1], 0, I32), total
    return y, b.sum(b.equal(mask, 1).astype(I32), 1, keepdims=False), total
