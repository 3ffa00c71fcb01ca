"""Operators that sample an image at coordinates."""

from typing import Literal

from nnconv.frontends.onnx.registry import MICROSOFT, Flag, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import resampling
from nnconv.ir.types import F32
from nnconv.ir.value import Value

_MODES: dict[str, resampling.Mode] = {
    "nearest": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "cubic": "cubic",
    "bicubic": "cubic",
}


@imports("GridSample", domain=MICROSOFT)
@imports("GridSample")
def grid_sample(
    b: Builder,
    x: Value,
    grid: Value,
    *,
    align_corners: Flag = 0,
    mode: Literal["nearest", "linear", "bilinear", "cubic", "bicubic"] = "linear",
    padding_mode: resampling.Outside = "zeros",
) -> Value:
    image = x.moveaxis(1, -1).astype(F32)
    y = resampling.grid_sample(b, image, grid, _MODES[mode], padding_mode, bool(align_corners))
    return y.moveaxis(-1, 1).astype(x.dtype)
