"""Which of NNAPI's ways of resizing samples the image at given places."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from nnconv.ir.types import Array
from nnconv.ir.value import Value

Form = Literal["plain", "align_corners", "half_pixel_centers"]
FORMS: tuple[Form, ...] = ("plain", "align_corners", "half_pixel_centers")


def native_form(
    x: Value, rows: Sequence[float], columns: Sequence[float], is_linear: bool
) -> Form | None:
    for form in FORMS:
        sides = zip(x.shape[1:3], (rows, columns), strict=True)
        if all(_samples_at(form, size, places, is_linear) for size, places in sides):
            return form
    return None


def same_places(first: Sequence[float] | Array, second: Array) -> bool:
    """Equal but for the rounding of float32, in which both sides compute coordinates."""
    return bool((np.abs(second - first) <= 1e-6 + 3e-7 * second).all())


def _samples_at(form: Form, size: int, places: Sequence[float], is_linear: bool) -> bool:
    count, offset = len(places), 0.5 if form == "half_pixel_centers" else 0
    ends = 1 if form == "align_corners" and count > 1 else 0
    if is_linear:
        exact = (np.arange(count) + offset) * ((size - ends) / (count - ends)) - offset
        return same_places(places, exact.clip(0, size - 1))
    # A place on the edge of two cells must fall the same way in any driver's arithmetic.
    for real in ("float32", "float64"):
        step = np.array(size - ends, real) / (count - ends)
        at = (np.arange(count).astype(real) + offset) * step
        picked = np.floor(at + 0.5 if form == "align_corners" else at)
        if not np.array_equal(picked.clip(0, size - 1), places):
            return False
    return True
