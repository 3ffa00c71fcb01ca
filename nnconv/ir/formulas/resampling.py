"""Resizing, and sampling at coordinates. A place is a source coordinate, in cells."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import product
from math import ceil, prod
from typing import Any, Literal

import numpy as np

from nnconv.errors import Refusal
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.limits import MAX_COMPUTED_INDEX
from nnconv.ir.formulas.math import round_half_even
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import I32, Array
from nnconv.ir.value import Value

Mode = Literal["nearest", "linear", "cubic"]
Outside = Literal["zeros", "border", "reflection"]


def resize(
    b: Builder, x: Value, places: Mapping[int, Array], mode: Literal["linear", "nearest"]
) -> Value:
    """Sample each of these axes at its places, which are whole for "nearest", and are clamped."""
    moved = {
        axis: at for axis, at in places.items() if not np.array_equal(at, range(x.shape[axis]))
    }
    if x.rank > 2 and x.rank - 1 in moved and not moved.keys() & {0, 1}:
        channels_last = {axis - 1: at for axis, at in moved.items()}
        return resize(b, x.moveaxis(1, -1), channels_last, mode).moveaxis(-1, 1)
    if not moved:
        return x
    # The last axis to resize and the one before it are an image's columns and rows.
    last = 2 if x.rank == 4 and moved.keys() <= {1, 2} else max(moved)
    first = last - 1 if last > 1 else last
    before, after = x.shape[:first], x.shape[last + 1 :]
    image = x.reshape(prod(before), prod(x.shape[first:last]), x.shape[last], prod(after))
    rows = moved.pop(first, range(image.shape[1])) if first < last else range(1)
    y = b.resize(image, rows, moved.pop(last, range(image.shape[2])), mode)
    return resize(b, y.reshape(*before, *y.shape[2 + first - last : 3], *after), moved, mode)


def filtered(
    b: Builder,
    x: Value,
    axis: int,
    places: Array,
    mode: Literal["linear", "cubic"],
    *,
    cubic_a: float = -0.75,
    stretch: float = 1.0,
    exclude_outside: bool = False,
) -> Value:
    """Sample one axis through a filter, which antialiasing widens by `stretch` (1 / scale).

    A tap outside the axis reads the nearest edge or, with `exclude_outside`, is left out.
    """
    size, reach = x.shape[axis], ceil(stretch * (2 if mode == "cubic" else 1))
    check_constant_size((len(places), 2 * reach), itemsize=8)
    centres = np.asarray(places, np.float64)[:, None]
    taps = np.floor(centres).astype(int) + np.arange(1 - reach, reach + 1)
    distances = np.abs(taps - centres) / stretch
    if mode == "cubic":
        near, far = _cubic_near(distances, cubic_a), _cubic_far(distances, cubic_a)
        weights = np.select([distances <= 1, distances < 2], [near, far])
    else:
        weights = np.maximum(1 - distances, 0)
    if exclude_outside:
        weights = weights * ((taps >= 0) & (taps < size))
    totals = weights.sum(axis=1, keepdims=True)
    return _weighted(b, x, axis, taps.clip(0, size - 1), weights / np.where(totals, totals, 1))


def _weighted(b: Builder, x: Value, axis: int, taps: Array, weights: Array) -> Value:
    """Output i along `axis` is the sum over k of `weights[i, k]` times cell `taps[i, k]`."""
    used = weights.any(axis=0)
    taps, weights = taps[:, used], weights[:, used]
    spread = weights.reshape(*weights.shape, *[1] * (x.rank - axis - 1))
    return b.sum(b.gather(x, taps, axis) * spread, axis + 1, keepdims=False)


def _cubic_near(distance: Any, a: float) -> Any:
    """Keys' cubic filter, at a distance of up to 1."""
    return (distance * (a + 2) - (a + 3)) * distance * distance + 1


def _cubic_far(distance: Any, a: float) -> Any:
    """Keys' cubic filter, at a distance between 1 and 2."""
    return (((distance - 5) * distance + 8) * distance - 4) * a


def grid_sample(
    b: Builder, x: Value, grid: Value, mode: Mode, outside: Outside, align_corners: bool
) -> Value:
    """Sample x [batch, *sizes, channels] at grid [batch, *stops, axes], as PyTorch does.

    The grid's coordinates run from -1 to 1, and name the last spatial axis first.
    """
    places = [
        ((grid[..., -1 - axis] + 1) * (size - align_corners) - (not align_corners)) * 0.5
        for axis, size in enumerate(x.shape[1:-1])
    ]
    return sample(b, x, places, mode, outside, align_corners)


def sample(
    b: Builder,
    x: Value,
    places: Sequence[Value],
    mode: Mode,
    outside: Outside,
    align_corners: bool = False,
) -> Value:
    """Sample x [batch, *sizes, channels] at places [batch, *stops], one for each spatial axis.

    `align_corners` reflects about the centres of the outer cells, not about their edges.
    """
    batch, *sizes, channels = x.shape
    if prod(x.shape[:-1]) > MAX_COMPUTED_INDEX:
        rule = f"a sampled tensor has at most {MAX_COMPUTED_INDEX:,} pixels"
        raise Refusal(rule, f"shape {list(x.shape)}", "use smaller input shapes")
    by_axis = []
    for axis, (size, at) in enumerate(zip(sizes, places, strict=True)):
        taps = []
        for tap, weight in _TAPS[mode](b, at.reshape(batch, -1, 1)):
            folded = _reflected(b, tap, size, align_corners) if outside == "reflection" else tap
            inside = b.clip(folded, 0, size - 1)
            if outside == "zeros":
                weight = b.select(b.equal(inside, tap), weight, 0)
            offset = inside * prod(sizes[axis + 1 :])
            if axis == 0:
                offset = offset + np.arange(batch).reshape(-1, 1, 1) * prod(sizes)
            taps.append((offset, weight))
        by_axis.append(taps)
    pixels, terms = x.reshape(-1, channels), []
    for corner in product(*by_axis):
        offsets, weights = zip(*corner, strict=True)
        rows = b.cast(reduce(b.add, offsets), I32, fits=True)[..., 0]
        terms.append(b.gather(pixels, rows) * reduce(b.mul, weights))
    return reduce(b.add, terms).reshape(*places[0].shape, channels)


def _nearest_tap(b: Builder, at: Value) -> list[tuple[Value, Value]]:
    return [(round_half_even(b, at), b.const(1.0))]


def _linear_taps(b: Builder, at: Value) -> list[tuple[Value, Value]]:
    below = b.floor(at)
    share = at - below
    return [(below, 1 - share), (below + 1, share)]


def _cubic_taps(b: Builder, at: Value, a: float = -0.75) -> list[tuple[Value, Value]]:
    below = b.floor(at)
    share = at - below
    return [
        (below - 1, _cubic_far(share + 1, a)),
        (below, _cubic_near(share, a)),
        (below + 1, _cubic_near(1 - share, a)),
        (below + 2, _cubic_far(2 - share, a)),
    ]


_TAPS: dict[Mode, Callable[[Builder, Value], list[tuple[Value, Value]]]] = {
    "nearest": _nearest_tap,
    "linear": _linear_taps,
    "cubic": _cubic_taps,
}


def _reflected(b: Builder, tap: Value, size: int, align_corners: bool) -> Value:
    period = max(2 * (size - align_corners), 1)
    # The half keeps the quotient clear of whole numbers, where rounding could misplace it.
    phase = tap - b.floor((tap + 0.5) / period) * period
    return b.minimum(phase, (period - (not align_corners)) - phase)
