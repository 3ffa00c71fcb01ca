"""Operations that read an image within regions of interest."""

from collections.abc import Callable

import numpy as np

from nnconv.runtime.kernels.boxes import check_corners
from nnconv.runtime.kernels.fixed_point import Multiplier
from nnconv.runtime.kernels.layout import in_layout, nhwc_shape, to_nhwc
from nnconv.runtime.kernels.lookups import check_indices
from nnconv.runtime.kernels.quantized import (
    centred,
    from_real,
    is_quantized,
    round_half_away,
    saturated,
    to_real,
)
from nnconv.runtime.kernels.registry import KernelError, Run, kernel
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments

_WEIGHT_SCALE = np.float32(1) / np.float32(255)
_LONGEST_REFINEMENT = 1.5


def _each_region(a: Arguments, out: OperandType, pool: Callable[[Array, Array], Array]) -> Run:
    """`pool` is given one image, and a box in its cells."""
    _, height, width, _ = nhwc_shape(a.x, a.nchw)
    scales = 1 / np.array([a.stride_width, a.stride_height] * 2, np.float32)

    def run(x: Array, rois: Array, batches: Array) -> Array:
        check_indices(batches, len(x))
        boxes = to_real(rois, a.rois) * scales
        if a.rois.dtype == np.float16:
            boxes = (rois.astype(np.float16) * scales.astype(np.float16)).astype(np.float32)
        check_corners(boxes)
        if not ((boxes >= 0) & (boxes <= [width, height] * 2)).all():
            raise KernelError("a region lies outside the image")
        return np.stack([pool(x[image], box) for image, box in zip(batches, boxes, strict=True)])

    return in_layout(run, a.nchw)


def _samples(span: Array, bins: int, per_bin: int, size: int) -> list[tuple[Array, Array]]:
    """For the points [bins, per_bin] along one axis: the cells on each side, and their weights."""
    start, stop = span
    step = np.maximum(stop - start, 1) / bins
    per_bin = per_bin or int(np.ceil(step))
    pitch = step / per_bin
    firsts = step * np.arange(bins, dtype=np.float32)[:, None] + start + pitch / 2
    points = np.minimum(firsts + pitch * np.arange(per_bin, dtype=np.float32), size - 1)
    cells, share = np.floor(points).astype(np.intp), points % 1
    return [(cells, 1 - share), (np.minimum(cells + 1, size - 1), share)]


@kernel(Op.ROI_ALIGN)
def roi_align(a: Arguments, out: OperandType) -> Run:
    quantized = is_quantized(out)

    def pool(image: Array, box: Array) -> Array:
        down = _samples(box[1::2], a.height, a.samples_height, image.shape[0])
        across = _samples(box[::2], a.width, a.samples_width, image.shape[1])
        corners = []
        for rows, row_weights in down:
            for columns, column_weights in across:
                values = image[rows[:, :, None, None], columns]
                weights = (row_weights[:, :, None, None] * column_weights)[..., None]
                if quantized:
                    values = centred(values, a.x)
                    weights = round_half_away(weights / _WEIGHT_SCALE).astype(np.int64)
                corners.append((values * weights).sum((1, 3)))
        total, count = np.sum(corners, 0), rows.shape[1] * columns.shape[1]
        if not quantized:
            return total / count
        real = np.float32(a.x.scale) * _WEIGHT_SCALE / np.float32(out.scale) / count
        if real >= 1:
            raise KernelError("the output's scale is too fine for this many samples")
        return saturated(Multiplier.of(real).times(total) + out.zero_point, out)

    return _each_region(a, out, pool)


def _bins(span: Array, count: int) -> list[slice]:
    start, stop = round_half_away(span)
    edges = np.maximum(stop - start + 1, 1) / count * np.arange(count + 1, dtype=np.float32) + start
    return list(map(slice, np.floor(edges[:-1]).astype(int), np.ceil(edges[1:]).astype(int)))


@kernel(Op.ROI_POOLING)
def roi_pooling(a: Arguments, out: OperandType) -> Run:
    def pool(image: Array, box: Array) -> Array:
        result = np.full((a.height, a.width, image.shape[2]), a.x.zero_point, image.dtype)
        column_bins = _bins(box[::2], a.width)
        for row, rows in enumerate(_bins(box[1::2], a.height)):
            for column, columns in enumerate(column_bins):
                if (cells := image[rows, columns]).size:
                    result[row, column] = cells.max((0, 1))
        return result

    return _each_region(a, out, pool)


def _refined(grid: Array, tolerance: float) -> tuple[Array, Array]:
    """The top of the quadratic through [3, 3, ...] values: its height, and its offset (x, y)."""
    slope_x, slope_y = (grid[1, 2] - grid[1, 0]) / 2, (grid[2, 1] - grid[0, 1]) / 2
    xx, yy = grid[1, 0] - 2 * grid[1, 1] + grid[1, 2], grid[0, 1] - 2 * grid[1, 1] + grid[2, 1]
    xy = (grid[2, 2] - grid[2, 0] - grid[0, 2] + grid[0, 0]) / 4
    determinant = xx * yy - xy * xy
    offset = np.stack([xy * slope_y - yy * slope_x, xy * slope_x - xx * slope_y]) / determinant
    offset[:, np.abs(determinant) < tolerance + tolerance * xx * yy] = 0
    offset *= np.minimum(_LONGEST_REFINEMENT / np.abs(offset).max(0), 1)
    dx, dy = offset
    curvature = ((xx * dx + xy * dy) * dx + (xy * dx + yy * dy) * dy) / 2
    return grid[1, 1] + slope_x * dx + slope_y * dy + curvature, offset


@kernel(Op.HEATMAP_MAX_KEYPOINT, several=True)
def heatmap_max_keypoint(a: Arguments, scores: OperandType, keypoints: OperandType) -> Run:
    count, size, _, channels = nhwc_shape(a.x, a.nchw)
    tolerance = 1e-3 if a.x.dtype == np.float16 else 1e-5
    dy, dx, box, channel = np.indices((3, 3, count, channels), sparse=True)

    def run(x: Array, rois: Array) -> list[Array]:
        maps, rois = to_real(to_nhwc(x, a.nchw), a.x), to_real(rois, a.rois)
        check_corners(rois)
        row, column = np.divmod(maps.reshape(count, -1, channels).argmax(1), size)
        mirrored = np.pad(maps, ((0, 0), (1, 1), (1, 1), (0, 0)), "reflect")
        height, offset = _refined(mirrored[box, row + dy, column + dx, channel], tolerance)
        cells = np.stack([column, row]).astype(np.float32) + offset
        low, high = rois[:, None, :2], rois[:, None, 2:]
        points = np.moveaxis((cells + 0.5) / size, 0, 2) * (high - low) + low
        return [from_real(height, scores), from_real(points, keypoints)]

    return run
