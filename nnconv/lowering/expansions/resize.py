"""Resizing at places for which the target has no form."""

from collections.abc import Sequence
from math import prod

import numpy as np

from nnconv.ir import ops
from nnconv.ir.axes import around
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands
from nnconv.lowering.resize_forms import same_places
from nnconv.spec.enums import Op

Places = Sequence[float]
_MOST_OVERSAMPLING = 4.5  # half-pixel enlargement by a whole factor needs 4
_FINEST_DIVISION = 128
_MOST_COPIES = 8


@expands(ops.resize_nearest)
def copies_to_space(b: Legalizer, x: Value, *, rows: Places, columns: Places) -> Value | None:
    """Enlarging by a whole factor spreads copies of each pixel over a block."""
    times = len(rows) // x.shape[1]
    repeats = [np.arange(size).repeat(times) for size in x.shape[1:3]]
    if times > _MOST_COPIES or not all(map(np.array_equal, (rows, columns), repeats)):
        return None
    return b.depth_to_space(b.concat([x] * times**2, axis=3), times) if x.is_float else None


@expands(ops.resize_nearest)
def nearest(b: Legalizer, x: Value, *, rows: Places, columns: Places) -> Value:
    for axis, places in ((1, rows), (2, columns)):
        at, (outer, size, inner) = np.array(places, int), around(x.shape, axis)
        times = len(at) // size
        is_repeat = np.array_equal(at, np.arange(size).repeat(times))
        if is_repeat and not b.target.has(Op.GATHER):
            copies = b.tile(x.reshape(outer, size, 1, inner), (1, 1, times, 1))
            x = copies.reshape(*x.shape[:axis], -1, *x.shape[axis + 1 :])
        else:
            x = b.gather(x, at, axis)
    return x


@expands(ops.resize_linear)
def linear(b: Legalizer, x: Value, *, rows: Places, columns: Places) -> Value:
    sampled = _oversampled(b, x, np.array(rows), np.array(columns))
    if sampled is not None:
        return sampled
    for axis, places in ((1, np.array(rows)), (2, np.array(columns))):
        below = np.floor(places).astype(int)
        share = (places - below).astype(F32).reshape(-1, *[1] * (3 - axis))
        low = b.gather(x, below, axis)
        if share.any():
            high = b.gather(x, np.minimum(below + 1, x.shape[axis] - 1), axis)
            low = low * (1 - share) + high * share
        x = low
    return x


def _oversampled(b: Legalizer, x: Value, rows: Array, columns: Array) -> Value | None:
    """Enlarge in the plain form until every place is a pixel, and pick those. It suits 8 bits."""
    parts = [_division(places) for places in (rows, columns)]
    sizes = [n * part for n, part in zip(x.shape[1:3], parts, strict=True)]
    if not 0 < prod(sizes) <= _MOST_OVERSAMPLING * rows.size * columns.size:
        return None
    fine_rows, fine_columns = (
        tuple((np.arange(n * part) / part).clip(0, n - 1).tolist())
        for n, part in zip(x.shape[1:3], parts, strict=True)
    )
    if parts != [1, 1] and not b.takes(ops.resize_linear, x, rows=fine_rows, columns=fine_columns):
        return None
    y = b.resize(x, fine_rows, fine_columns, "linear")
    if x.quant and b.rounded_to and b.rounded_to.scale * 2 >= x.quant.scale:
        y = b.fake_quantize(y, x.quant)
    for axis, places, part in zip((1, 2), (rows, columns), parts, strict=True):
        y = b.gather(y, np.rint(places * part).astype(int), axis)
    return y


def _division(places: Array) -> int:
    """Into how few parts a pixel must be cut for all places to fall on a cut; 0 if too many."""
    divisions = range(1, _FINEST_DIVISION + 1)
    return next((n for n in divisions if same_places(np.rint(places * n) / n, places)), 0)
