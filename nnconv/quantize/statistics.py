"""What calibration remembers of a tensor, in a size that the number of samples does not change."""

from copy import copy
from math import gcd, inf

import numpy as np

from nnconv.ir.types import F32, Array, Shape

# A bin is the leading bits of a float32's size: 32 to an octave, from 2^-24 to 2^24. So the
# range need not be known beforehand, and an outlier costs the other values no resolution.
_DROPPED_BITS = 18
_FIRST_KEY, _BINS = (127 - 24) * 32, 48 * 32
_EDGES = ((np.arange(_BINS + 1, dtype=np.int32) + _FIRST_KEY) << _DROPPED_BITS).view(F32)
_SIZES = np.concatenate([[0], (_EDGES[1:-1] + _EDGES[2:]) / 2.0])
_MOST_COUNTED = 2**16
_LONG_ROW = 1024
_NEAR_PEAK = 0.7


class Statistics:
    """The extremes, moments and sensitivities of each channel, and a histogram of all.

    Channels lie on the last axis.
    """

    def __init__(self, channels: int) -> None:
        self.lows, self.highs = np.full(channels, inf, F32), np.full(channels, -inf, F32)
        self.is_finite = True
        self._moments, self._rows = np.zeros((2, channels)), 0
        self._counts = np.zeros(2 * _BINS, np.int64)
        # The sums of each sample's own extremes, and of their squares.
        self._extremes, self.samples = np.zeros((2, 2, channels)), 0
        # Squared gradients, summed over a channel, and as they would be if all were like its peaks.
        self._felt, self._sweeps = np.zeros((2, channels)), 0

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
        extremes = np.array([lows, highs], np.float64)
        self._extremes, self.samples = (
            self._extremes + np.stack([extremes, extremes**2]),
            self.samples + 1,
        )
        with np.errstate(over="ignore", invalid="ignore"):
            sums = np.stack([np.ones(len(rows), F32) @ rows, np.einsum("ij,ij->j", rows, rows)])
        self._moments += sums.reshape(2, -1, channels).sum(axis=1, dtype=np.float64)
        self._rows += rows.size // channels
        self.count(rows)

    def count(self, array: Array) -> None:
        """Add to the histogram alone."""
        bits = _thinned(array).view(np.int32)
        bins = (((bits & 0x7FFFFFFF) >> _DROPPED_BITS) - _FIRST_KEY).clip(0, _BINS - 1)
        self._counts += np.bincount(bins + (bits < 0) * _BINS, minlength=2 * _BINS)

    def feel(self, array: Array, gradient: Array) -> None:
        """Take note of the outputs' gradient. An exact zero is never rounded, so is left out."""
        count = self.lows.size
        with np.errstate(all="ignore"):
            sizes, squares = (
                np.abs(_long_rows(array, count)),
                np.square(_long_rows(gradient, count)),
            )
            squares *= sizes != 0
            peaks = sizes.max(axis=0).reshape(-1, count).max(axis=0)
            near = (sizes >= np.resize(peaks * _NEAR_PEAK, sizes.shape[1])).astype(F32)
            parts = (channel_sums(x.reshape(-1, count)) for x in (squares, squares * near, near))
            overall, at_peaks, cells = parts
            sums = [overall, at_peaks / cells * (array.size // count)]
        self._felt, self._sweeps = self._felt + np.nan_to_num(sums, posinf=0), self._sweeps + 1

    def felt_as(self, other: "Statistics") -> "Statistics":
        result = copy(self)
        result._felt, result._sweeps = other._felt, other._sweeps
        return result

    def unfelt(self) -> "Statistics":
        return self.felt_as(Statistics(self.lows.size))

    def divided(self, gains: Array) -> "Statistics":
        """With each channel divided by its gain. Of the histogram, only the extremes are left."""
        result = Statistics.spanning(self.lows / gains, self.highs / gains)
        result._moments, result._rows = self._moments / [gains, gains**2], self._rows
        result._extremes, result.samples = self._extremes / [[gains], [gains**2]], self.samples
        result._felt, result._sweeps = self._felt * gains**2, self._sweeps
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
        result._extremes = self._extremes * np.array([self.lows > least, self.highs > least])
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
        return np.maximum(self.mean_squares - self.means**2, 0)

    @property
    def mean_squares(self) -> Array:
        return self._moments[1] / self._rows

    @property
    def cells(self) -> int:
        """Of one channel, in one sample."""
        return self._rows // self.samples

    @property
    def spreads(self) -> Array:
        """How much each channel's least and greatest values differ from sample to sample."""
        means, squares = self._extremes / self.samples
        return np.sqrt(np.maximum(squares - means**2, 0))

    @property
    def sensitivities(self) -> Array:
        """What noise of variance 1 in each channel adds to the outputs' relative squared error."""
        return self._felt[0] / max(self._sweeps, 1)

    @property
    def peak_emphasis(self) -> float:
        """How much more the outputs feel noise in the largest values than in the average one."""
        peaks = np.maximum(self.highs, -self.lows).astype(np.float64)
        if not self._felt[0].any() or not peaks.any():
            return 1
        shares = (peaks / peaks.max()) ** 4
        return float(self._felt[1] @ shares / shares.sum() / self._felt[0].mean())

    @property
    def rms(self) -> float:
        values, shares = self.histogram()
        return float(np.sqrt(values**2 @ shares))

    def histogram(self) -> tuple[Array, Array]:
        """Values in rising order, and the share of the elements that lie near each."""
        values = np.concatenate([-_SIZES[::-1], _SIZES])
        counts = np.concatenate([self._counts[_BINS:][::-1], self._counts[:_BINS]])
        return values[counts > 0].clip(*self.bounds), counts[counts > 0] / counts.sum()


def channels(shape: Shape) -> int:
    return shape[-1] if shape else 1


def channel_sums(array: Array) -> Array:
    rows = _long_rows(array, count := channels(array.shape))
    return (np.ones(len(rows), F32) @ rows).reshape(-1, count).sum(axis=0, dtype=np.float64)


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
