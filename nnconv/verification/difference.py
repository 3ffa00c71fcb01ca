"""How far one tensor is from another, summed over any number of samples."""

from dataclasses import dataclass
from math import inf, log10, sqrt

import numpy as np

from nnconv.spec.graph import Array

# Below this, a tensor holds little but rounding, and errors relative to it would mean nothing.
_SMALLEST_FULL_SCALE = 1e-3
# NNAPI gives the largest float for infinity, so from half of that up, all count as infinite.
_HUGE = float(np.finfo(np.float32).max) / 2


@dataclass
class Difference:
    """`span` is the least that counts as full scale, such as the 255 steps of 8 bits."""

    span: float = 0.0
    lowest: float = 0.0
    highest: float = 0.0
    worst: float = 0.0
    signal: float = 0.0
    noise: float = 0.0
    count: int = 0
    unequal: int = 0

    def add(self, actual: Array, expected: Array) -> None:
        error, finite = deviation(actual, expected)
        self.lowest = float(finite.min(initial=self.lowest))
        self.highest = float(finite.max(initial=self.highest))
        self.worst = max(self.worst, float(error.max(initial=0)))
        self.signal += float(np.vdot(finite, finite))
        self.noise += float(np.vdot(error, error))
        self.count += error.size
        self.unequal += int(np.count_nonzero(error))

    @property
    def full_scale(self) -> float:
        return max(-self.lowest, self.highest, self.span, _SMALLEST_FULL_SCALE)

    @property
    def error(self) -> float:
        """The largest error, as a share of full scale."""
        return self.worst / self.full_scale

    @property
    def range(self) -> float:
        """The width of the expected values, with 0 among them."""
        return max(self.highest - self.lowest, _SMALLEST_FULL_SCALE)

    @property
    def error_in_range(self) -> float:
        return self.worst / self.range

    @property
    def typical(self) -> float:
        """The root mean square of the errors."""
        return sqrt(self.noise / max(self.count, 1))

    @property
    def noise_ratio(self) -> float:
        return self.noise / max(self.signal, self.count * _SMALLEST_FULL_SCALE**4, 1e-300)


def deviation(actual: Array, expected: Array) -> tuple[Array, Array]:
    """Each element's absolute error, and the expected values with 0 for NaN and infinity."""
    got, want = (np.asarray(each, np.float64) for each in (actual, expected))
    if got.shape != want.shape:
        return np.full(want.shape if want.size else 1, inf), np.where(np.abs(want) < _HUGE, want, 0)
    with np.errstate(invalid="ignore", over="ignore"):
        error = np.abs(got - want)
        ordinary = np.abs(want) < _HUGE
        if ordinary.all() and np.isfinite(error).all():
            return error, want
        same_infinity = ~ordinary & (got * np.sign(want) >= _HUGE)
    agree = same_infinity | (np.isnan(got) & np.isnan(want))
    error = np.where(agree, 0, np.where(ordinary & (error < _HUGE), error, inf))
    return error, np.where(ordinary, want, 0)


def decibels(noise_ratio: float) -> float:
    """Signal to noise, which is infinite if there is no noise."""
    if noise_ratio == 0:
        return inf
    return -10 * log10(noise_ratio) if noise_ratio < inf else -inf
