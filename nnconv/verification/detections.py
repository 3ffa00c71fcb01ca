"""Pair a program's detections with the source's, since boxes of near-equal scores change places."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import numpy as np

from nnconv.spec.graph import Array

_BOX = 4
# Pairing takes time with the square of the rows that are out of place.
_MOST_MISPLACED = 2048
_MARGINAL_SHARE = 0.1


class Pairing(NamedTuple):
    """`outputs` are the program's, with their rows in the source's order.

    A `marginal` row ties with the last of the list, so that either side may have left it out. It
    has been replaced by the source's. An `unpaired` row of the source has no such excuse.
    """

    outputs: dict[int, Array]
    moved: int
    marginal: int
    unpaired: int


def pair_detections(
    actual: Mapping[int, Array], expected: Mapping[int, Array], allowance: float
) -> Pairing | None:
    """Of outputs that follow a ranking, by place. None unless they are boxes, sorted by score.

    Rows pair if their whole numbers, such as classes, are equal, and their other numbers are
    within `allowance` of their column's range.
    """
    boxes = (each for each in expected.values() if each.ndim > 1 and each.shape[-1] >= _BOX)
    lead = next((each.shape[:-1] for each in boxes if each.shape[-2] > 1), None)
    if lead is None:
        return None
    places = [place for place, each in expected.items() if each.shape[: len(lead)] == lead]
    if any(actual[place].shape != expected[place].shape for place in places):
        return None
    got, want = (_table([side[place] for place in places], lead) for side in (actual, expected))
    if want.shape[-1] <= _BOX or not (np.isfinite(got).all() and np.isfinite(want).all()):
        return None
    is_whole = (want == np.rint(want)).all((0, 1))
    is_score = (np.diff(want, axis=1) <= 0).all((0, 1)) & ~is_whole
    widths = [prod(expected[place].shape[len(lead) :]) for place in places]
    is_score &= np.repeat(widths, widths) != _BOX  # A few boxes may be in order by chance.
    spread = want.max((0, 1), initial=0) - want.min((0, 1), initial=0)
    limits = np.where(is_whole & (got == np.rint(got)).all((0, 1)), 0, allowance * spread)
    if not is_score.any() or (np.abs(got - want) > limits)[..., is_score].any():
        return None
    counts = [
        _reorder(ours, theirs, limits, is_score) for ours, theirs in zip(got, want, strict=True)
    ]
    outputs = {
        place: columns.reshape(actual[place].shape).astype(actual[place].dtype)
        for place, columns in zip(
            places, np.split(got, np.cumsum(widths)[:-1], axis=-1), strict=True
        )
    }
    return Pairing(outputs, *map(sum, zip(*counts, strict=True)))


def _table(outputs: list[Array], lead: tuple[int, ...]) -> Array:
    """By image, a row for each detection with all that the outputs say of it."""
    columns = [each.reshape(prod(lead[:-1]), lead[-1], -1) for each in outputs]
    return np.concatenate(columns, axis=-1, dtype=np.float64)


def _reorder(got: Array, want: Array, limits: Array, is_score: Array) -> tuple[int, int, int]:
    """Rearrange `got` in place, and count the moved, the marginal and the unpaired rows."""
    misplaced = np.flatnonzero((np.abs(got - want) > limits).any(1))
    if len(misplaced) > _MOST_MISPLACED:
        return 0, 0, len(misplaced)
    free, left = got[misplaced], []
    for row in misplaced:
        distances = np.abs(free - want[row])
        near = np.flatnonzero((distances <= limits).all(1))
        if len(near):
            nearest = near[distances[near].sum(1).argmin()]
            got[row], free = free[nearest], np.delete(free, nearest, axis=0)
        else:
            left.append(row)
    moved = len(misplaced) - len(left)
    near_last = np.abs(np.concatenate([want[left], free]) - want[-1]) <= limits
    if len(left) <= _MARGINAL_SHARE * len(want) and near_last[:, is_score].all():
        got[left] = want[left]
        return moved, len(left), 0
    got[left] = free
    return moved, 0, len(left)
