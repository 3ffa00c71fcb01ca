"""ONNX for the operators whose stock translation computes something else than torch does."""

from collections.abc import Callable, Sequence
from math import floor, frexp, inf
from typing import Any

import numpy as np
import torch
from onnxscript import ir, opset18
from onnxscript.function_libs.torch_lib.ops import core, nn

aten = torch.ops.aten
op: Any = opset18  # Its annotations are for scripts, and not for the values of an export.
Ints = Sequence[int]


def _constant(values: Any, dtype: Any = ir.DataType.INT64) -> Any:
    return op.Constant(value=ir.tensor(np.asarray(values).astype(dtype.numpy())))


def _alike(*operands: Any) -> list[Any]:
    """Tensors or numbers, as tensors of one type. A float wins over an integer."""
    dtypes: list[Any] = [x.dtype for x in operands if isinstance(x, ir.Value)]
    dtype = max(dtypes, key=lambda each: (each.is_floating_point(), each.itemsize))
    if not dtype.is_floating_point() and any(isinstance(x, float) for x in operands):
        dtype = ir.DataType.FLOAT
    tensors = []
    for x in operands:
        if not isinstance(x, ir.Value):
            x = _constant(x, dtype)
        elif x.dtype != dtype:
            x = op.Cast(x, to=dtype)
        x.dtype = dtype
        tensors.append(x)
    return tensors


def _average_pool(rank: int, stock: Any, own: Any) -> Callable[..., Any]:
    """The stock one ignores `divisor_override`."""

    def pool(
        self: Any,
        kernel_size: Ints,
        stride: Ints = (),
        padding: Ints = (0,),
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Any:
        lists = kernel_size, stride or kernel_size, padding
        window = [np.broadcast_to(each, rank).tolist() for each in lists]
        if not divisor_override:
            return stock(self, *window, ceil_mode, count_include_pad)
        ones = torch.ones(1, *self.shape[-rank:])
        gains = own(ones, *window, ceil_mode, False, divisor_override).numpy()
        return op.Mul(stock(self, *window, ceil_mode, False), _constant(gains, self.dtype))

    return pool


def _nearest(
    input: Any, output_size: Ints | None = None, scale_factors: Sequence[float] | None = None
) -> Any:
    """Torch multiplies by a rounded ratio where ONNX divides, so they pick other cells at ties."""
    sizes = list(input.shape[2:])
    if not all(isinstance(n, int) for n in (*sizes, *(output_size or ()))):
        return nn.aten_upsample_nearestnd_vec(input, output_size, scale_factors)
    picks = [_cells(sizes, axis, output_size, scale_factors) for axis in range(len(sizes))]
    if all(_onnx_picks(size, cells) for size, cells in zip(sizes, picks, strict=True)):
        return nn.aten_upsample_nearestnd_vec(input, [len(cells) for cells in picks], None)
    for axis, cells in enumerate(picks, start=2):
        input = op.Gather(input, _constant(cells), axis=axis)
    return input


def _cells(sizes: Ints, axis: int, lengths: Ints | None, scales: Sequence[float] | None) -> Any:
    """Those that torch picks along one axis."""
    along = [-1 if each == axis else 1 for each in range(len(sizes))]
    ramp = torch.arange(float(sizes[axis])).reshape(1, 1, *along).expand(1, 1, *sizes)
    picked = torch.nn.functional.interpolate(ramp, lengths, scales)
    return picked.movedim(axis + 2, 0).flatten(1)[:, 0].numpy()


def _onnx_picks(size: int, cells: Any) -> bool:
    places = np.arange(len(cells), dtype=np.float32) / (np.float32(len(cells)) / np.float32(size))
    return np.array_equal(np.floor(places), cells)


def _interpolation(stock: Any) -> Callable[..., Any]:
    """Torch finds the size in double precision, and aligns corners by sizes alone."""

    def resize(
        self: Any,
        output_size: Ints | None,
        align_corners: bool,
        scale_factors: Sequence[float] | None,
    ) -> Any:
        sizes = list(self.shape[2:])
        if scale_factors and all(isinstance(n, int) for n in sizes):
            pairs = list(zip(sizes, scale_factors, strict=True))
            if align_corners:
                return stock(self, [floor(n * scale) for n, scale in pairs], True, None)
            scale_factors = [_float32_scale(n, scale) for n, scale in pairs]
        return stock(self, output_size, align_corners, scale_factors)

    return resize


def _antialiased(stock: Any, mode: str) -> Callable[..., Any]:
    """The stock one drops the scales, and goes by the sizes that they were rounded to."""

    def resize(
        self: Any,
        output_size: Ints,
        align_corners: bool,
        scales_h: float | None = None,
        scales_w: float | None = None,
    ) -> Any:
        if align_corners or not (scales_h and scales_w):
            return stock(self, output_size, align_corners)
        scales = [1.0, 1.0, *map(_float32_scale, self.shape[2:], (scales_h, scales_w))]
        filtering = {"mode": mode, "antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1}
        return op.Resize(self, None, _constant(scales, ir.DataType.FLOAT), **filtering)

    return resize


def _float32_scale(size: int, scale: float) -> float:
    """The nearest with which ONNX arrives at the same size."""
    length, near = floor(size * scale), np.float32(scale)
    while excess := floor(np.float32(size) * near) - length:
        near = np.nextafter(near, np.float32(-excess * inf))
    return float(near)


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """A query that may see no key gives zeros. The stock one takes only rank 4, too."""
    rank, lead = len(query.shape), list(query.shape[:-2])
    tensors = [query, key, value, attn_mask]
    if rank < 4:
        tensors[:3] = [_with_rank_4(x) for x in tensors[:3]]
    result = nn.aten_scaled_dot_product_attention(*tensors, dropout_p, is_causal, scale, enable_gqa)
    if attn_mask is not None:
        seen = attn_mask
        if attn_mask.dtype != ir.DataType.BOOL:
            seen = op.Not(op.Equal(attn_mask, _constant(-inf, attn_mask.dtype)))
        keys = op.ReduceMax(op.Cast(seen, to=query.dtype), [-1], keepdims=1)
        result = op.Where(op.Greater(keys, 0.0), result, _constant(0, query.dtype))
    return op.Squeeze(result, list(range(2 - len(lead)))) if rank < 4 else result


def _with_rank_4(x: Any) -> Any:
    shape, dtype = list(x.shape), x.dtype
    x = op.Unsqueeze(x, list(range(4 - len(shape))))
    x.shape, x.dtype = ir.Shape([1] * (4 - len(shape)) + shape), dtype
    return x


def _remainder(self: Any, other: Any) -> Any:
    """The stock one rounds a quotient, so that 1 % 0.1 is 0 where torch gives nearly 0.1."""
    x, y = _alike(self, other)
    dtype = x.dtype
    if dtype.is_integer():
        return op.Mod(x, y)
    if _divides_exactly(other):
        return op.Sub(x, op.Mul(op.Floor(op.Div(x, y)), y))
    rest, zero = op.Mod(x, y, fmod=1), _constant(0, dtype)
    return op.Where(op.Less(op.Mul(rest, op.Sign(y)), zero), op.Add(rest, y), rest)


def _floor_divide(self: Any, other: Any) -> Any:
    """Torch's 1 // 0.1 is 9, though 1 / 0.1 rounds up to 10."""
    self, y = _alike(self, other)
    if self.dtype.is_integer():
        return op.Div(op.Sub(self, op.Mod(self, y)), y)
    if _divides_exactly(other):
        return op.Floor(op.Div(self, y))
    return op.Round(op.Div(op.Sub(self, _remainder(self, y)), y))


def _divides_exactly(divisor: Any) -> bool:
    return isinstance(divisor, int | float) and abs(frexp(divisor)[0]) == 0.5


def _divide(self: Any, other: Any, rounding_mode: str | None = None) -> Any:
    """The stock one takes integers through float32."""
    if rounding_mode == "floor":
        return _floor_divide(self, other)
    x, y = _alike(self, other)
    if rounding_mode == "trunc" and x.dtype.is_integer():
        return op.Div(x, y)
    return core.aten_div_mode(x, y, rounding_mode)


def _steps(start: Any, end: Any, step: Any = 1, dtype: int = -1, **_: Any) -> Any:
    """Torch counts the steps in double precision: from 0 to 0.6 by 0.1 there are six."""
    limits = start, end, step
    if any(isinstance(x, ir.Value) for x in limits) or all(isinstance(x, int) for x in limits):
        return core.aten_arange_start_step(*limits, dtype)
    values = torch.arange(*limits, dtype=torch.float64).numpy()
    return _constant(values, ir.DataType.FLOAT if dtype in (-1, None) else ir.DataType(dtype))


def _stable_sort(self: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """There is no stock one, though ONNX keeps equal values in their order."""
    return core.aten_sort(self, dim, descending)


TRANSLATIONS = {
    aten._upsample_bicubic2d_aa.default: _antialiased(nn.aten__upsample_bicubic2d_aa, "cubic"),
    aten._upsample_bilinear2d_aa.default: _antialiased(nn.aten__upsample_bilinear2d_aa, "linear"),
    aten.arange.start_step: _steps,
    aten.avg_pool2d.default: _average_pool(2, nn.aten_avg_pool2d, aten.avg_pool2d),
    aten.avg_pool3d.default: _average_pool(3, nn.aten_avg_pool3d, aten.avg_pool3d),
    aten.div.Scalar_mode: _divide,
    aten.div.Tensor_mode: _divide,
    aten.floor_divide.Scalar: _floor_divide,
    aten.floor_divide.default: _floor_divide,
    aten.remainder.Scalar: _remainder,
    aten.remainder.Scalar_Tensor: _remainder,
    aten.remainder.Tensor: _remainder,
    aten.scaled_dot_product_attention.default: _attention,
    aten.sort.stable: _stable_sort,
    aten.upsample_bicubic2d.vec: _interpolation(nn.aten_upsample_bicubic2d_vec),
    aten.upsample_bilinear2d.vec: _interpolation(nn.aten_upsample_bilinear2d_vec),
    aten.upsample_nearest1d.vec: _nearest,
    aten.upsample_nearest2d.vec: _nearest,
    aten.upsample_nearest3d.vec: _nearest,
    aten.upsample_trilinear3d.vec: _interpolation(nn.aten_upsample_trilinear3d_vec),
}
