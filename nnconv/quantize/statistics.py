"""What calibration remembers of a tensor, in a size that the number of samples does not change."""

from copy import copy
from math import gcd, inf

import numpy as np

from nnconv.ir.types import F32, Array

# A bin is the leading bits of a float32's size: 32 to an octave, from 2^-24 to 2^24. So the
# range need not be known beforehand, and an outlier costs the other values no resolution.
_DROPPED_BITS = 18
_FIRST_KEY, _BINS = (127 - 24) * 32, 48 * 32
_EDGES = ((np.arange(_BINS + 1, dtype=np.int32) + _FIRST_KEY) << _DROPPED_BITS).view(F32)
_SIZES = np.concatenate([[0], (_EDGES[1:-1] + _EDGES[2:]) / 2.0])
_MOST_COUNTED = 2**16
_LONG_ROW = 1024


class Statistics:
    """The extremes and means of each channel, on the last axis, and a histogram of all."""

    def __init__(self, channels: int) -> None:
        self.lows, self.highs = np.full(channels, inf, F32), np.full(channels, -inf, F32)
        self.is_finite = True
        self._moments, self._rows = np.zeros((2, channels)), 0
        self._counts = np.zeros(2 * _BINS, np.int64)

    @classmethod
    def spanning(cls, lows: Array, highs: Array) -> "Statistics":
        result = cls(lows.size)
        result.add(np.stack([lows, highs]).astype(F32))
        return result

    def add(self, array: Array) -> None:
        channels = self.lows.size
        rows = _long_rows(array, channels)
        lows = rows.min(axis=0).reshape(-1, channels).min(axis=0)
        highs = rows.max(axis=0).reshape(-1, channels).max(axis=0)
        if not (np.isfinite(lows).all() and np.isfinite(highs).all()):
            self.is_finite = False
            self.add(np.nan_to_num(array, posinf=0, neginf=0))
            return
        np.minimum(self.lows, lows, out=self.lows)
        np.maximum(self.highs, highs, out=self.highs)
        with np.errstate(over="ignore"):
            sums = np.stack([np.ones(len(rows), F32) @ rows, np.einsum("ij,ij->j", rows, rows)])
        self._moments += sums.reshape(2, -1, channels).sum(axis=1, dtype=np.float64)
        self._rows += rows.size // channels
        bits = _thinned(rows).view(np.int32)
        bins = (((bits & 0x7FFFFFFF) >> _DROPPED_BITS) - _FIRST_KEY).clip(0, _BINS - 1)
        self._counts += np.bincount(bins + (bits < 0) * _BINS, minlength=2 * _BINS)

    def divided(self, gains: Array) -> "Statistics":
        """With each channel divided by its gain. Of the histogram, only the extremes are left."""
        result = Statistics.spanning(self.lows / gains, self.highs / gains)
        result._moments, result._rows = self._moments / [gains, gains**2], self._rows
        result.is_finite = self.is_finite
        return result

    def with_histogram_of(self, other: "Statistics") -> "Statistics":
        result = copy(self)
        result._counts = self._counts + other._counts
        return result

    def above(self, least: float) -> "Statistics":
        """With all lower values raised to this one."""
        result = copy(self)
        result.lows, result.highs = np.maximum([self.lows, self.highs], F32.type(least))
        return result

    @property
    def bounds(self) -> tuple[float, float]:
        """The extremes, with zero between them."""
        return min(float(self.lows.min()), 0.0), max(float(self.highs.max()), 0.0)

    @property
    def means(self) -> Array:
        return self._moments[0] / self._rows

    @property
    def variances(self) -> Array:
        return np.maximum(self._moments[1] / self._rows - self.means**2, 0)

    @property
    def rms(self) -> float:
        values, shares = self.histogram()
        return float(np.sqrt(values**2 @ shares))

    def histogram(self) -> tuple[Array, Array]:
        """Values in rising order, and the share of the elements that lie near each."""
        values = np.concatenate([-_SIZES[::-1], _SIZES])
        counts = np.concatenate([self._counts[_BINS:][::-1], self._counts[:_BINS]])
        return values[counts > 0].clip(*self.bounds), counts[counts > 0] / counts.sum()


def channel_sums(array: Array) -> Array:
    channels = array.shape[-1] if array.shape else 1
    rows = _long_rows(array, channels)
    return (np.ones(len(rows), F32) @ rows).reshape(-1, channels).sum(axis=0, dtype=np.float64)


def channel_means(array: Array) -> Array:
    sums = channel_sums(array)
    return sums * (sums.size / array.size)


def _long_rows(array: Array, channels: int) -> Array:
    """Several pixels to a row, since numpy is slow over short ones."""
    pixels, most = array.size // channels, max(_LONG_ROW // channels, 1)
    return array.reshape(-1, channels * next(n for n in range(most, 0, -1) if pixels % n == 0))


def _thinned(rows: Array) -> Array:
    """Enough of the elements for a histogram, from every channel."""
    step = -(-rows.size // _MOST_COUNTED)
    while gcd(step, rows.size) > 1:
        step += 1
    return np.ascontiguousarray(rows.ravel()[::step])
