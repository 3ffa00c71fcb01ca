"""The ways to choose the range that a tensor's 256 codes span."""

from collections.abc import Callable

import numpy as np

from nnconv.quantize.statistics import Statistics

Range = tuple[float, float]
_STEPS = 255
_TAIL = 1e-5
_SHRINKS = 0.95 ** np.arange(90)
# Later data will reach further than the samples did, so a narrower range must be a clear gain.
_CLEAR_GAIN = 0.8


def min_max(seen: Statistics) -> Range:
    return seen.bounds


def percentile(seen: Statistics) -> Range:
    """All but the outer 0.001% on each side."""
    values, shares = seen.histogram()
    first, last = np.searchsorted(np.cumsum(shares), [_TAIL, 1 - _TAIL])
    low = min(values[first], 0) if first else seen.bounds[0]
    high = max(values[last], 0) if last < len(values) - 1 else seen.bounds[1]
    return (float(low), float(high)) if low < high else seen.bounds


def least_error(seen: Statistics) -> Range:
    """The range with the least squared error, from rounding and clipping together."""
    values, shares = seen.histogram()
    lows, highs = (bound * _SHRINKS for bound in seen.bounds)
    below = np.maximum(lows[:, None] - values, 0) ** 2 @ shares
    above = np.maximum(values - highs[:, None], 0) ** 2 @ shares
    rounding = ((highs - lows[:, None]) / _STEPS) ** 2 / 12 * shares[values != 0].sum()
    errors = below[:, None] + above + rounding
    row, column = np.unravel_index(errors.argmin(), errors.shape)
    if not 0 < errors[row, column] < _CLEAR_GAIN * errors[0, 0]:
        return seen.bounds
    return float(lows[row]), float(highs[column])


def rounding_error(seen: Statistics, scale: float) -> float:
    """The RMS error of rounding to multiples of `scale`, as a share of the values' own RMS."""
    values, shares = seen.histogram()
    return float(np.sqrt(np.minimum(values**2, scale**2 / 12) @ shares)) / (seen.rms or 1)


RANGE_METHODS: dict[str, Callable[[Statistics], Range]] = {
    "min-max": min_max,
    "percentile": percentile,
    "least-error": least_error,
}
