"""TensorFlow's resizes and crops, which give floats whatever they take."""

import numpy as np

from nnconv.frontends.tflite.operators import images
from nnconv.frontends.tflite.operators.common import must_be_known, sizes
from nnconv.frontends.tflite.operators.flex.registry import flex
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import math, resampling
from nnconv.ir.formulas.limits import require_exact
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import F32, I32
from nnconv.ir.value import Value

_SIZE = "the new size"
_CUBIC_TABLE = 1024  # TensorFlow looks its cubic weights up, at this many places between two cells


@flex("ResizeBilinear", limits=[must_be_known(_SIZE)])
def resize_bilinear(
    b: Builder,
    x: Value,
    size: Value,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Value:
    return images.resize_bilinear(
        b, x.astype(F32), size, align_corners=align_corners, half_pixel_centers=half_pixel_centers
    )


@flex("ResizeBicubic", limits=[must_be_known(_SIZE)])
def resize_bicubic(
    b: Builder,
    x: Value,
    size: Value,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Value:
    half, y = np.float32(0.5 * half_pixel_centers), x.astype(F32)
    for axis, (at, step) in enumerate(images.resize_steps(x, size, align_corners), 1):
        places = (at.astype(F32) + half) * np.float32(step) - half
        y = resampling.filtered(
            b,
            y,
            axis,
            np.rint(places.astype(float) * _CUBIC_TABLE) / _CUBIC_TABLE,
            "cubic",
            cubic_a=-0.5 if half_pixel_centers else -0.75,
            exclude_outside=half_pixel_centers,
        )
    return y


@flex("CropAndResize", limits=[must_be_known(_SIZE)])
def crop_and_resize(
    b: Builder,
    x: Value,
    boxes: Value,
    box_images: Value,
    size: Value,
    *,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Value:
    """Boxes are (y1, x1, y2, x2), from 0 at the first cell's centre to 1 at the last one's."""
    _, height, width, channels = x.shape
    require_exact(boxes, x.size // channels)
    counts = sizes(size, _SIZE)
    check_constant_size(counts)
    rows, columns = (
        _crop_places(boxes[:, axis, None], boxes[:, axis + 2, None], x.shape[axis + 1], count)
        for axis, count in enumerate(counts)
    )
    rows, columns = rows[:, :, None], columns[:, None]
    is_inside = (rows >= 0) & (rows <= height - 1) & ((columns >= 0) & (columns <= width - 1))
    first_rows = b.cast(box_images, F32, fits=True)[:, None, None] * height
    pixels = x.astype(F32).reshape(-1, channels)

    def cell(row: Value, column: Value) -> Value:
        number = (first_rows + b.clip(row, 0, height - 1)) * width + b.clip(column, 0, width - 1)
        return b.gather(pixels, b.cast(number, I32, fits=True))

    def between(first: Value, second: Value, place: Value) -> Value:
        return first + (second - first) * (place - b.floor(place))[..., None]

    def along(row: Value) -> Value:
        return between(cell(row, b.floor(columns)), cell(row, math.ceil(b, columns)), columns)

    if method == "nearest":
        y = cell(b.floor(rows + 0.5), b.floor(columns + 0.5))
    else:
        y = between(along(b.floor(rows)), along(math.ceil(b, rows)), rows)
    return b.select(is_inside[..., None], y, extrapolation_value)


def _crop_places(start: Value, end: Value, size: int, count: int) -> Value:
    """In TensorFlow's order of operations, which decides whether the last place is inside."""
    if count == 1:
        return (start + end) * 0.5 * (size - 1)
    return start * (size - 1) + (end - start) * (size - 1) / (count - 1) * np.arange(count)
