"""Weights that are quantized in blocks, and packed several to a byte."""

from typing import Literal

import numpy as np

from nnconv.frontends.onnx.operators.codes import Grid, dequantize
from nnconv.frontends.onnx.operators.quantization import HYBRID
from nnconv.frontends.onnx.registry import MICROSOFT, Known, NodeContext, imports
from nnconv.frontends.onnx.tensors import NARROW_INTEGERS, type_name
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import indexing
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Value

Bits = Literal[2, 4, 8]


def _unpacked(packed: Array, bits: int) -> Array:
    """Each byte of the last axis as several codes, the lowest bits first."""
    codes = packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (2**bits - 1)
    return codes.reshape(*packed.shape[:-1], -1)


@imports("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(
    b: Builder,
    x: Value,
    packed: Known,
    scales: Known,
    zero_points: Known | None = None,
    groups: Known | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: Bits = 4,
    accuracy_level: int = 0,
    weight_prepacked: Literal[0] = 0,
) -> Value:
    codes, scales = _unpacked(packed.reshape(N, -1), bits)[:, :K], scales.reshape(N, -1)
    if zero_points is None:
        zeros = np.full(scales.shape, 2 ** (bits - 1), np.uint8)
    else:
        zeros = zero_points.reshape(N, -1)
        zeros = zeros if zeros.dtype.kind == "f" else _unpacked(zeros, bits)
    blocks = np.arange(codes.shape[1]) // block_size if groups is None else groups[:K]
    weights = codes.astype(F32)
    weights -= zeros.take(blocks, 1)
    weights *= scales.take(blocks, 1)
    if accuracy_level == 4:  # onnxruntime then quantizes the data to 8 bits
        b.notice("hybrid", HYBRID)
    return b.dense(x, b.const(weights), bias)


@imports("GatherBlockQuantized", domain=MICROSOFT)
def gather_block_quantized(
    b: Builder,
    data: Known,
    indices: Value,
    scales: Value,
    zero_points: Known | None = None,
    *,
    bits: Bits = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    ctx: NodeContext,
) -> Value:
    zeros = np.zeros(scales.shape, data.dtype) if zero_points is None else zero_points
    if data.dtype.kind == "u" and type_name(ctx.input_type(0)) not in NARROW_INTEGERS:
        data = _unpacked(data, bits)
        zeros = zeros + 2 ** (bits - 1) if zero_points is None else _unpacked(zeros, bits)
        zeros = zeros[..., : scales.shape[-1]]
    parts = [b.const(data), scales, b.const(zeros)]
    gathered, axis = scales.axis(gather_axis), scales.axis(quantize_axis)
    if gathered == axis:
        return indexing.gather(
            b, dequantize(b, parts[0], Grid(parts[1], parts[2], axis, block_size)), indices, axis
        )
    codes, scale, zero = (indexing.gather(b, part, indices, gathered) for part in parts)
    axis += (indices.rank - 1) * (axis > gathered)
    return dequantize(b, codes, Grid(scale, zero, axis, block_size))
