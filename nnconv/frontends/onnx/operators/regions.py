"""Operators that pool an image within boxes."""

from functools import reduce
from itertools import product
from math import ceil, floor
from typing import Literal

import numpy as np

from nnconv.frontends.onnx.registry import Ints, Known, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import indexing, math
from nnconv.ir.formulas.limits import check_unrolling, require_exact
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import F32, I32, Pair
from nnconv.ir.value import Value


def _imports_roi_align(since: int, default: Literal["half_pixel", "output_half_pixel"]) -> None:
    @imports(
        "RoiAlign",
        since=since,
        limits="in mode max with no sampling_ratio, the boxes must be constant",
    )
    def roi_align(
        b: Builder,
        x: Value,
        boxes: Value,
        batch_indices: Value,
        *,
        coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = default,
        mode: Literal["avg", "max"] = "avg",
        output_height: int = 1,
        output_width: int = 1,
        sampling_ratio: int = 0,
        spatial_scale: float = 1.0,
    ) -> Value:
        image, size = x.moveaxis(1, -1), (output_height, output_width)
        is_aligned = coordinate_transformation_mode == "half_pixel"
        if mode == "avg" and not is_aligned and _lie_within(boxes * spatial_scale, image):
            batches = batch_indices.astype(I32)
            y = b.roi_align(image, boxes, batches, size, spatial_scale, max(sampling_ratio, 0))
            return y.moveaxis(-1, 1)
        corners = boxes * spatial_scale - 0.5 * is_aligned
        starts, spans = corners[:, 1::-1], corners[:, :1:-1] - corners[:, 1::-1]
        spans = spans if is_aligned else b.maximum(spans, 1)
        if sampling_ratio > 0:
            samples = (sampling_ratio, sampling_ratio)
            y = _pooled_samples(b, image, batch_indices, starts, spans, size, samples, mode)
            return y.moveaxis(-1, 1)
        if mode == "avg":
            return _adaptive_averages(b, x, batch_indices, starts, spans, size)
        counts = np.ceil(
            spans.known("in mode max with no sampling_ratio, the boxes") / np.array(size, F32)
        )
        check_unrolling(len(counts), "boxes")
        parts = [
            _pooled_samples(
                b, image, batch_indices[i, None], starts[i, None], spans[i, None], size, pair, mode
            )
            for i, pair in enumerate(counts.clip(1).astype(int).tolist())
        ]
        has_samples = (counts > 0).all(axis=1).reshape(-1, 1, 1, 1)
        return (b.concat(parts, 0) * has_samples).moveaxis(-1, 1)


_imports_roi_align(1, "output_half_pixel")
_imports_roi_align(16, "half_pixel")


def _lie_within(boxes: Value, image: Value) -> bool:
    """NNAPI's own operation fails on any other box."""
    if boxes.const is None:
        return False
    firsts, lasts = boxes.const[:, :2], boxes.const[:, 2:]
    return bool(((firsts >= 0) & (firsts + 1 <= lasts) & (lasts <= image.shape[2:0:-1])).all())


def _pooled_samples(
    b: Builder,
    image: Value,
    batches: Value,
    starts: Value,
    spans: Value,
    size: Pair,
    samples: Pair,
    mode: str,
) -> Value:
    """[boxes, *size, channels], from boxes given as (row, column) starts and spans."""
    count, (_, height, width, channels) = starts.shape[0], image.shape
    check_constant_size((*size, *samples), 64)
    by_axis = []
    for axis, limit in enumerate((height, width)):
        points = size[axis] * samples[axis]
        at = starts[:, axis, None] + spans[:, axis, None] * ((np.arange(points) + 0.5) / points)
        at = at.reshape(count, 1, points) if axis else at.reshape(count, points, 1)
        counted, inside = ((at >= -1) & (at <= limit)).astype(F32), b.clip(at, 0, limit - 1)
        below = b.floor(inside)
        share = (inside - below) * counted
        by_axis.append([(below, counted - share), (b.minimum(below + 1, limit - 1), share)])
    pixels, first_rows = image.reshape(-1, channels), batches.astype(F32)[:, None, None] * height
    require_exact(image, pixels.shape[0])
    terms = [
        b.gather(pixels, b.cast((first_rows + row) * width + column, I32, fits=True))
        * (row_share * column_share)[..., None]
        for (row, row_share), (column, column_share) in product(*by_axis)
    ]
    if mode == "max":  # ONNX takes the largest of the weighted corners, not of their sums
        return b.max_pool(reduce(b.maximum, terms), samples, samples)
    return b.average_pool(reduce(b.add, terms), samples, samples)


def _adaptive_averages(
    b: Builder, x: Value, batches: Value, starts: Value, spans: Value, size: Pair
) -> Value:
    """A larger box has more samples, so the rows and then the columns are weighted as a whole."""
    count, (batch, channels, height, width) = starts.shape[0], x.shape
    rows, columns = (
        _cell_weights(b, starts[:, axis], spans[:, axis], size[axis], x.shape[2 + axis])
        for axis in range(2)
    )
    in_image = indexing.one_hot(b, batches, batch).astype(F32)
    rows = (rows[:, :, None] * in_image[:, None, :, None]).reshape(-1, batch * height)
    strips = rows @ x.moveaxis(2, 1).reshape(batch * height, channels * width)
    y = strips.reshape(count, -1, width) @ columns.mT
    return y.reshape(count, size[0], channels, size[1]).moveaxis(2, 1)


def _cell_weights(b: Builder, starts: Value, spans: Value, bins: int, length: int) -> Value:
    """[boxes, bins, length]: the share of each cell of one axis in the average of each bin."""
    check_constant_size((bins, length), 8)
    extent = (spans / bins).reshape(-1, 1, 1, 1)
    samples = math.ceil(b, extent)
    step = extent / b.maximum(samples, 1)
    first = starts.reshape(-1, 1, 1, 1) + extent * np.arange(bins)[:, None, None] + step * 0.5
    cells = np.arange(length)[:, None]
    # Samples lie more than half a cell apart, so six in a row hold all that touch one cell.
    near = b.relu(b.floor((cells - 1 - first) / b.maximum(step, 0.5))) + np.arange(6)
    places = first + near * step
    counted = (near < samples) & (places >= -1) & (places <= length)
    shares = b.relu(1 - abs(b.clip(places, 0, length - 1) - cells)) / b.maximum(samples, 1)
    return b.sum(b.select(counted, shares, 0), -1, keepdims=False)


@imports("MaxRoiPool")
def max_roi_pool(
    b: Builder, x: Value, rois: Known, *, pooled_shape: Ints, spatial_scale: float = 1.0
) -> Value:
    def pooled(region: Value, axis: int, first: float, last: float) -> Value:
        start, count = int(first), pooled_shape[axis - 1]
        step = F32.type(max(last - first + 1, 1)) / F32.type(count)
        ends = [(start + floor(i * step), start + ceil((i + 1) * step)) for i in range(count)]
        bins = [region.along(axis, slice(max(low, 0), max(high, 0))) for low, high in ends]
        return b.concat([b.max(cells, axis) for cells in bins], axis)  # an empty bin gives 0

    check_unrolling(len(rois) * sum(pooled_shape), "bins")
    scaled = rois[:, 1:] * spatial_scale
    corners = np.trunc(scaled + np.copysign(0.5, scaled))
    return b.stack(
        [
            pooled(pooled(x[int(image)], 1, top, bottom), 2, left, right)
            for image, (left, top, right, bottom) in zip(rois[:, 0], corners, strict=True)
        ]
    )
