"""Resize, in every mode."""

from collections.abc import Mapping
from functools import partial
from math import floor
from typing import Literal, NamedTuple

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.onnx.operators.codes import on_codes
from nnconv.frontends.onnx.registry import Flag, Floats, Ints, Known, KnownInts, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import resampling
from nnconv.ir.recorder import check_constant_size, check_size
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Value

Transformation = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Nearest = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Policy = Literal["stretch", "not_larger", "not_smaller"]
_BYTES_FOR_A_PLACE = 64  # its taps and their weights
_TIE = 1e-6  # onnxruntime takes a place this near to a half as a tie


class Stretch(NamedTuple):
    """What happens to one axis. `region` is the part of it to crop, from 0 to 1."""

    size: int
    length: int
    scale: float
    region: Floats

    def places(self, transformation: Transformation, dtype: type = np.float64) -> Array:
        """The source coordinate of each output cell."""
        check_constant_size([self.length], _BYTES_FOR_A_PLACE)
        size, length, scale, (start, end) = self
        cells: Array = np.arange(length, dtype=dtype)
        match transformation:
            case "asymmetric":
                return cells / scale
            case "tf_half_pixel_for_nn":
                return (cells + 0.5) / scale
            case "align_corners":
                return cells * (size - 1) / max(length - 1, 1)
            case "tf_crop_and_resize" if length == 1:
                return cells + (start + end) / 2 * (size - 1)
            case "tf_crop_and_resize":
                return start * (size - 1) + cells * (end - start) * (size - 1) / (length - 1)
            case "pytorch_half_pixel" if length == 1:
                return cells
            case "half_pixel_symmetric":
                offset = size / 2 * (1 - length / (dtype(scale) * size))
                return (offset + (np.arange(length) + 0.5) / dtype(scale) - 0.5).astype(dtype)
        return (cells + 0.5) / scale - 0.5

    def nearest(self, transformation: Transformation, mode: Nearest) -> Array:
        # In float32, as onnxruntime computes them: their rounding decides the ties.
        places = self.places(transformation, np.float32).astype(np.float64)
        match mode:
            case "round_prefer_floor":
                return np.ceil(places - 0.5 - _TIE)
            case "round_prefer_ceil":
                return np.floor(places + 0.5 + _TIE)
        return np.floor(places) if mode == "floor" else np.ceil(places)


def _stretches(
    x: Value, axes: Ints, roi: Floats, scales: Floats, sizes: Ints, policy: Policy
) -> dict[int, Stretch]:
    before = [x.shape[axis] for axis in axes]
    if bool(scales) == bool(sizes):
        raise ModelError("it needs either scales or sizes")
    if scales:
        sizes = [floor(F32.type(n) * F32.type(s)) for n, s in zip(before, scales, strict=True)]
    else:
        scales = [length / size for size, length in zip(before, sizes, strict=True)]
        if policy != "stretch":
            scales = [min(scales) if policy == "not_larger" else max(scales)] * len(axes)
            sizes = [floor(size * scales[0] + 0.5) for size in before]
    if min(scales) <= 0:
        raise ModelError("scales and sizes must be positive")
    lengths = dict(zip(axes, sizes, strict=True))
    check_size(tuple(lengths.get(axis, size) for axis, size in enumerate(x.shape)))
    regions = [roi[i :: len(axes)] if roi else (0, 1) for i in range(len(axes))]
    found = dict(zip(axes, map(Stretch, before, sizes, scales, regions), strict=True))
    return {axis: s for axis, s in found.items() if (s.scale, *s.region) != (1, 0, 1)}


@imports("Upsample", "Resize", since=1)
def upsample(
    b: Builder,
    x: Value,
    scales: Known,
    *,
    mode: Literal["nearest", "linear", "bilinear"] = "nearest",
) -> Value:
    """Before opset 11, onnxruntime's nearest cell is the one before, or after when shrinking."""
    stretches = _stretches(x, range(x.rank), (), np.ravel(scales).tolist(), (), "stretch")
    if mode != "nearest":
        places = {axis: s.places("asymmetric") for axis, s in stretches.items()}
        return _interpolated(b, x, places, dict.fromkeys(places, 1), "linear")
    cells = {
        axis: s.nearest("asymmetric", "ceil" if s.scale < 1 else "floor")
        for axis, s in stretches.items()
    }
    return resampling.resize(b, x, cells, "nearest")


@imports("Resize", since=11)
def resize(
    b: Builder,
    x: Value,
    roi: Value | None = None,
    scales: Known | None = None,
    sizes: KnownInts | None = None,
    *,
    antialias: Flag = 0,
    axes: Ints = (),
    coordinate_transformation_mode: Transformation = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: Flag = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Policy = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Nearest = "round_prefer_floor",
) -> Value:
    transformation = coordinate_transformation_mode
    crops = transformation == "tf_crop_and_resize"
    stretches = _stretches(
        x,
        [x.axis(axis) for axis in axes or range(x.rank)],
        roi.known("the region to crop").tolist() if crops and roi is not None else (),
        () if scales is None else np.ravel(scales).tolist(),
        sizes or (),
        keep_aspect_ratio_policy,
    )
    # onnxruntime and torch copy where the size stays, even if the scale is not quite 1.
    kept = {axis for axis, s in stretches.items() if s.length == s.size and not crops}
    if antialias or kept == stretches.keys():
        stretches = {axis: s for axis, s in stretches.items() if axis not in kept}
    places = {axis: s.places(transformation) for axis, s in stretches.items()}
    if mode == "nearest":
        cells = {axis: s.nearest(transformation, nearest_mode) for axis, s in stretches.items()}
        y = resampling.resize(b, x, cells, "nearest")
    else:
        widths = {axis: max(1 / s.scale, 1) if antialias else 1 for axis, s in stretches.items()}
        y = _interpolated(b, x, places, widths, mode, cubic_coeff_a, bool(exclude_outside))
    for axis, at in places.items() if crops else ():
        inside = (at >= 0) & (at <= x.shape[axis] - 1)
        y = b.select(
            b.const(inside.reshape(-1, *[1] * (x.rank - axis - 1))), y, extrapolation_value
        )
    return y


def _interpolated(
    b: Builder,
    x: Value,
    places: Mapping[int, Array],
    widths: Mapping[int, float],
    mode: Literal["linear", "cubic"],
    cubic_a: float = -0.75,
    exclude_outside: bool = False,
) -> Value:
    """NNAPI resizes the plain linear axes itself; the others go through a filter."""
    y, quant = on_codes(x) or (x.astype(F32), None)
    filtered = partial(resampling.filtered, cubic_a=cubic_a, exclude_outside=exclude_outside)
    plain = {axis: at for axis, at in places.items() if mode == "linear" and widths[axis] == 1}
    for axis in sorted(places.keys() - plain.keys()):
        y = filtered(b, y, axis, places[axis], mode, stretch=widths[axis])
    y = resampling.resize(b, y, plain, "linear")
    if quant:
        return b.quantize(y, quant)
    if x.is_float:
        return y
    b.notice("approximation", "interpolated integers may be 1 away from onnxruntime's")
    limits = np.iinfo(x.dtype)
    return b.clip(y, limits.min, limits.max).astype(x.dtype)
