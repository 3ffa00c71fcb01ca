"""Between quantized codes and real numbers, with the scales and zero points that ONNX gives."""

from math import inf
from typing import NamedTuple

import numpy as np

from nnconv.errors import ModelError
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.math import round_half_even
from nnconv.ir.types import F32, U8, Array, DType, Quant
from nnconv.ir.value import Value


class Grid(NamedTuple):
    """One scale, one for each index along `axis`, or one for each `block` of those indices."""

    scale: Value
    zero_point: Value | None = None
    axis: int = 0
    block: int = 0

    @property
    def known_zero(self) -> Array | None:
        return np.zeros((), U8) if self.zero_point is None else self.zero_point.const

    def as_quant(self, x: Value, dtype: DType) -> Quant | None:
        """None where the IR's grids cannot say it."""
        scale, zero = self.scale.const, self.known_zero
        if scale is None or zero is None or dtype.kind == "f" or self.block:
            return None
        if self.zero_point is not None and not np.can_cast(zero.dtype, dtype):
            return None
        if scale.size == zero.size == 1:
            step = float(scale.item())
            return Quant(dtype, (step,), (int(zero.item()),)) if 0 < step < inf else None
        if any(part.ndim > 1 and part.size > 1 for part in (scale, zero)):
            return None
        is_usable = (np.isfinite(scale) & (scale > 0)).all()
        return Quant.of(dtype, scale, zero, x.axis(self.axis)) if is_usable else None

    def spread(self, b: Builder, parameter: Value | None, x: Value) -> Value:
        """A scale or zero point as floats that broadcast against `x`."""
        if parameter is None:
            return b.const(0, F32)
        parameter = parameter.astype(F32)
        if parameter.size == 1:
            return parameter.reshape()
        axis = x.axis(self.axis)
        if self.block:
            return b.gather(parameter, np.arange(x.shape[axis]) // self.block, axis)
        if parameter.rank > 1:
            return parameter
        if parameter.size != x.shape[axis]:
            raise ModelError(f"{parameter.size} scales or zero points do not suit {list(x.shape)}")
        return parameter.reshape(-1, *[1] * (x.rank - axis - 1))


def on_codes(x: Value) -> tuple[Value, Quant] | None:
    """The real numbers and their one grid, if `x` is their codes."""
    node = x.made_by(ops.encode)
    if node is None or node.attrs["quant"].axis is not None:
        return None
    return node.inputs[0], node.attrs["quant"]


def dequantize(b: Builder, codes: Value, grid: Grid) -> Value:
    codes, grid = _before_widening(b, codes, grid)
    if quant := grid.as_quant(codes, codes.dtype):
        return b.dequantize(codes, quant)
    centred = codes.astype(F32) - grid.spread(b, grid.zero_point, codes)
    return centred * grid.spread(b, grid.scale, codes)


def _before_widening(b: Builder, codes: Value, grid: Grid) -> tuple[Value, Grid]:
    """Look through a Cast between a quantization and its dequantization."""
    node, zero = codes.made_by(ops.cast), grid.known_zero
    if node is None or zero is None or not (narrow := node.inputs[0]).made_by(ops.encode):
        return codes, grid
    if np.can_cast(narrow.dtype, codes.dtype) and (zero.astype(narrow.dtype) == zero).all():
        return narrow, grid._replace(zero_point=b.const(zero.astype(narrow.dtype)))
    return codes, grid


def quantize(
    b: Builder,
    x: Value,
    grid: Grid,
    dtype: DType = U8,
    code_range: tuple[int, int] | None = None,
) -> Value:
    """The codes have the zero point's type, or else `dtype`. `code_range` may narrow it."""
    dtype = dtype if grid.zero_point is None else grid.zero_point.dtype
    x, quant = x.astype(F32), grid.as_quant(x, dtype)
    if quant and code_range is None:
        return b.quantize(x, quant)
    low, high = code_range or (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    if quant and quant.axis is None:
        bounds = [(code - quant.zero_point) * quant.scale for code in (low, high)]
        return b.quantize(b.clip(x, *bounds), quant)
    steps = round_half_even(b, x / grid.spread(b, grid.scale, x))
    return b.cast(b.clip(steps + grid.spread(b, grid.zero_point, x), low, high), dtype, fits=True)
