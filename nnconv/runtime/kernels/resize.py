"""Image resizing. Coordinates are computed in float32, since Android's roundings depend on it."""

from typing import NamedTuple

import numpy as np

from nnconv.runtime.kernels.layout import in_layout, nhwc_shape
from nnconv.runtime.kernels.quantized import is_quantized, round_half_away
from nnconv.runtime.kernels.registry import Run, kernel
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments, Shape


def _positions(a: Arguments, size: int, count: int) -> Array:
    """Where each of `count` output cells falls among `size` input cells."""
    if a.align_corners and count > 1:
        scale = np.float32(size - 1) / np.float32(count - 1)
    else:
        scale = np.float32(size) / np.float32(count)
    return (np.arange(count, dtype=np.float32) + (0.5 if a.half_pixel_centers else 0)) * scale


@kernel(Op.RESIZE_NEAREST_NEIGHBOR, takes_half=True)
def resize_nearest(a: Arguments, out: OperandType) -> Run:
    def nearest(axis: int) -> Array:
        size = a.x.shape[axis]
        positions = _positions(a, size, out.shape[axis])
        cells = round_half_away(positions) if a.align_corners else positions
        return np.minimum(cells.astype(np.intp), size - 1)

    down, across = (2, 3) if a.nchw else (1, 2)
    rows, columns = nearest(down), nearest(across)
    return lambda x: x.take(columns, across).take(rows, down)


class _Neighbours(NamedTuple):
    """For each output cell, the input cells on either side and the share of the second."""

    first: Array
    second: Array
    share: Array

    @classmethod
    def of(cls, a: Arguments, size: int, count: int) -> "_Neighbours":
        positions = _positions(a, size, count) - (0.5 if a.half_pixel_centers else 0)
        first = np.floor(positions).clip(0, size - 1)
        second = np.ceil(positions).clip(0, size - 1)
        return cls(first.astype(np.intp), second.astype(np.intp), positions - first)


@kernel(Op.RESIZE_BILINEAR)
def resize_bilinear(a: Arguments, out: OperandType) -> Run:
    source, shape = nhwc_shape(a.x, a.nchw), nhwc_shape(out, a.nchw)
    rows, columns = (_Neighbours.of(a, source[axis], shape[axis]) for axis in (1, 2))
    columns = columns._replace(share=columns.share[:, None].repeat(shape[3], 1))
    if not is_quantized(out):
        return in_layout(_axis_by_axis(rows, columns, shape, np.dtype(np.float32)), a.nchw)
    # With shares of few bits the arithmetic is exact, so its order cannot change a byte.
    exact = not any((side.share * 128 % 1).any() for side in (rows, columns))
    blend = _axis_by_axis if exact else _corner_by_corner
    return in_layout(blend(rows, columns, shape, out.dtype), a.nchw)


def _axis_by_axis(
    rows: _Neighbours, columns: _Neighbours, shape: Shape, dtype: np.dtype[np.generic]
) -> Run:
    """Output rows that lie between the same two input rows are one small matrix product."""
    left_share = 1 - columns.share
    shares = np.stack([1 - rows.share, rows.share], 1)
    # A row that falls on an input row takes all of it, and none of its neighbour.
    shares[rows.first == rows.second] = (1, 0)
    starts = np.flatnonzero(np.diff(rows.first + rows.second, prepend=-1)).tolist()
    bands = []
    for start, stop in zip(starts, [*starts[1:], shape[1]], strict=True):
        first, second = int(rows.first[start]), int(rows.second[start])
        band_shares = shares[start:stop, : second - first + 1]
        bands.append((slice(start, stop), band_shares.copy(), slice(first, second + 1)))

    def run(x: Array) -> Array:
        x = x.astype(np.float32, copy=False)
        wide = x.take(columns.first, 2) * left_share
        wide += x.take(columns.second, 2) * columns.share
        if dtype.kind != "f":
            wide += 0.5
        result = np.empty(shape, dtype)
        for image, out in zip(wide, result, strict=True):
            lines, out_lines = image.reshape(len(image), -1), out.reshape(len(out), -1)
            for band, band_shares, between in bands:
                out_lines[band] = band_shares.dot(lines[between])
        return result

    return run


def _corner_by_corner(
    rows: _Neighbours, columns: _Neighbours, shape: Shape, dtype: np.dtype[np.generic]
) -> Run:
    """Adds the four corners in Android's order, on which the last bit of a byte can depend."""
    lower_share, left_share = rows.share[:, None, None], 1 - columns.share

    def run(x: Array) -> Array:
        upper = x.take(rows.first, 1) * (1 - lower_share)
        lower = x.take(rows.second, 1) * lower_share
        total = upper.take(columns.first, 2) * left_share
        total += lower.take(columns.first, 2) * left_share
        total += upper.take(columns.second, 2) * columns.share
        total += lower.take(columns.second, 2) * columns.share
        total += 0.5
        return total.astype(dtype)

    return run
