"""Changes of type and of quantization."""

from math import floor
from typing import Any

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.tflite.model import Operator
from nnconv.frontends.tflite.operands import Complex, as_reals
from nnconv.frontends.tflite.registry import Mode, imports, require
from nnconv.ir.builder import Builder
from nnconv.ir.types import BOOL, F32, U8, Quant
from nnconv.ir.value import Value

NARROW_BITCAST = "at run time, bits are recast only between 8- or 16-bit integers of one width"


@imports("DEQUANTIZE", "QUANTIZE")
def requantize(b: Builder, x: Value, *, node: Operator) -> Value:
    """Writing the output rounds the real numbers, if it is quantized."""
    return as_reals(b, node.inputs[0], x)


@imports("DENSIFY")
def densify(b: Builder, x: Value) -> Value:
    """Sparse constants are expanded as they are read."""
    return x


@imports(
    "CAST",
    "STABLEHLO_CONVERT",
    mode=Mode.CODES,
    takes_complex=True,
    ignores=["in_data_type", "out_data_type"],
)
def cast(b: Builder, x: Any, *, node: Operator) -> Value | Complex:
    dtype = node.outputs[0].dtype
    if dtype.kind == "c":
        return x if isinstance(x, Complex) else Complex(x.astype(F32), b.full(x.shape, 0))
    x = x.real if isinstance(x, Complex) else x
    if x.is_float and dtype.kind in "iu" and dtype.itemsize <= 2:  # LiteRT saturates
        x = b.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return b.not_equal(x, 0) if dtype == BOOL else x.astype(dtype)


@imports("BITCAST", mode=Mode.CODES, limits=[NARROW_BITCAST])
def bitcast(b: Builder, x: Value, *, node: Operator) -> Value:
    source, target = node.given[0].dtype, node.outputs[0].dtype
    if x.const is not None:
        flat = x.const.astype(source).reshape(-1).view(target)
        if source.itemsize > target.itemsize:
            return b.const(flat.reshape(*x.shape, -1))
        return b.const(
            flat.reshape(x.shape if source.itemsize == target.itemsize else x.shape[:-1])
        )
    is_narrow = {source.kind, target.kind} <= set("iu") and source.itemsize == target.itemsize <= 2
    require(source == target or is_narrow, NARROW_BITCAST, f"{source} to {target}")
    return x.astype(target)


@imports("FAKE_QUANT")
def fake_quant(
    b: Builder, x: Value, *, min: float, max: float, num_bits: int, narrow_range: bool = False
) -> Value:
    """The range is first nudged, so that zero lies on the grid."""
    if not 2 <= num_bits <= 16:
        raise ModelError(f"it cannot have {num_bits} bits")
    first, last = int(narrow_range), 2**num_bits - 1
    scale = float(np.float32(max - min) / np.float32(last - first))
    zero = int(np.clip(floor(first - min / scale + 0.5), first, last))
    inside = b.clip(x, (first - zero) * scale, (last - zero) * scale)
    return b.fake_quantize(inside, Quant.of(U8 if num_bits <= 8 else np.uint16, scale, zero))
