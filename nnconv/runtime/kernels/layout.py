"""Image layouts, and the padded and windowed views that convolutions and pools read."""

from collections.abc import Sequence

import numpy as np

from nnconv.runtime.kernels.registry import Run
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Shape
from nnconv.spec.windows import Window, as_nhwc

_FEW_CHANNELS = 4


def nhwc_shape(t: OperandType, nchw: bool) -> Shape:
    return as_nhwc(t.shape, nchw)


def transposed(x: Array, axes: Sequence[int]) -> Array:
    """A contiguous transpose."""
    view = x.transpose(axes)
    if view.shape[-1] > _FEW_CHANNELS or view.size < 1024 or view.flags.c_contiguous:
        return np.ascontiguousarray(view)
    # numpy's inner loop follows the last axis, which is slow when that is short.
    result = np.empty(view.shape, x.dtype)
    for channel in range(view.shape[-1]):
        result[..., channel] = view[..., channel]
    return result


def whole_rows(x: Array) -> Array:
    """A view with one opaque item for each row, which numpy copies faster than a few numbers."""
    return x.view(np.dtype((np.void, x.shape[-1] * x.itemsize)))


def to_nhwc(x: Array, nchw: bool) -> Array:
    return transposed(x, (0, 2, 3, 1)) if nchw else x


def in_layout(run: Run, nchw: bool) -> Run:
    """Adapt a function whose first argument and result are channels-last images."""
    if not nchw:
        return run
    return lambda x, *others: transposed(run(to_nhwc(x, nchw), *others), (0, 3, 1, 2))


def padded(
    x: Array,
    padding: Sequence[tuple[int, int]],
    fill: float,
    dtype: np.dtype[np.generic] | None = None,
) -> Array:
    """`x` as a contiguous array, with `padding` cells before and after each of its first axes."""
    if not any(map(any, padding)):
        return np.ascontiguousarray(x, dtype)
    sizes = list(zip(x.shape, padding, strict=False))
    shape = [before + size + after for size, (before, after) in sizes]
    result = np.empty((*shape, *x.shape[len(shape) :]), dtype or x.dtype)
    inside: tuple[slice, ...] = ()
    for size, (before, after) in sizes:
        if before:
            result[*inside, :before] = fill
        if after:
            result[*inside, before + size :] = fill
        inside += (slice(before, before + size),)
    result[inside] = x
    return result


def strided(base: Array, shape: Shape, strides: Shape) -> Array:
    """`as_strided` for a contiguous array, in a tenth of the time and with its bounds checked."""
    return np.ndarray(shape, base.dtype, base, 0, strides)


def windows(image: Array, window: Window, out_shape: Shape) -> Array:
    """A view of a padded, contiguous image: batch, row, column, tap row, tap column, channel."""
    batch, row, column, channel = image.strides
    (down, across), (tap_down, tap_across) = window.stride, window.dilation
    strides = batch, row * down, column * across, row * tap_down, column * tap_across, channel
    return strided(image, (*out_shape[:3], *window.size, image.shape[3]), strides)


def row_blocks(batch: int, height: int, rows: int, threads: int) -> list[tuple[slice, slice]]:
    """Indexes that cut a batch of images into contiguous pieces of about `rows` rows.

    They are smaller where the threads would otherwise not have the same number each.
    """
    rows = min(rows, -(-batch * height // threads))
    if rows >= height:
        images = rows // height
        return [(slice(n, n + images), slice(0, height)) for n in range(0, batch, images)]
    count = min(-(-round(height / rows) // threads) * threads, height)
    bands = [slice(height * n // count, height * (n + 1) // count) for n in range(count)]
    return [(slice(n, n + 1), band) for n in range(batch) for band in bands]
