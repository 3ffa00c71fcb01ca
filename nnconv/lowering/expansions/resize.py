"""Resizing at places for which the target has no form."""

from collections.abc import Sequence
from math import prod

import numpy as np

from nnconv.ir import ops
from nnconv.ir.axes import around
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer, expands
from nnconv.lowering.resize_forms import native_form, same_places
from nnconv.spec.enums import Op

Places = Sequence[float]
_MOST_OVERSAMPLING = 4.5  # half-pixel enlargement by a whole factor needs 4
_FINEST_DIVISION = 128


def _is_native(b: Legalizer, op: Op, x: Value, rows: Places, columns: Places) -> bool:
    form = native_form(x, rows, columns, is_linear=op is Op.RESIZE_BILINEAR)
    return form is not None and b.target.has(op, operand=None if form == "plain" else form)


@expands(ops.resize_nearest)
def nearest(b: Legalizer, x: Value, *, rows: Places, columns: Places) -> Value | None:
    if x.is_float and _is_native(b, Op.RESIZE_NEAREST_NEIGHBOR, x, rows, columns):
        return None
    for axis, places in ((1, rows), (2, columns)):
        at, (outer, size, inner) = np.array(places, int), around(x.shape, axis)
        times = len(at) // size
        if not b.target.has(Op.GATHER) and np.array_equal(at, np.arange(size).repeat(times)):
            copies = b.tile(x.reshape(outer, size, 1, inner), (1, 1, times, 1))
            x = copies.reshape(*x.shape[:axis], -1, *x.shape[axis + 1 :])
        else:
            x = b.gather(x, at, axis)
    return x


@expands(ops.resize_linear)
def linear(b: Legalizer, x: Value, *, rows: Places, columns: Places) -> Value | None:
    is_allowed = b.target.resizes_bilinearly_to(len(rows), len(columns))
    if is_allowed and _is_native(b, Op.RESIZE_BILINEAR, x, rows, columns):
        return None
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
    if not b.target.resizes_bilinearly_to(*sizes):
        return None
    fine_rows, fine_columns = (np.arange(n) / part for n, part in zip(sizes, parts, strict=True))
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
