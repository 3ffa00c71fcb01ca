"""The ways to choose the range that a tensor's 256 codes span."""

from collections.abc import Callable

import numpy as np

from nnconv.ir.types import Array
from nnconv.quantize.statistics import Statistics

Range = tuple[float, float]
_STEPS = 255
_TAIL = 1e-5
_FACTORS = 0.95 ** np.r_[0:90, -20:0]
_TAIL_OF_SPREAD = 0.78  # as in the Gumbel distribution
# The estimates are rough, so a range other than the one that was seen must be a clear gain.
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
    """The range with the least squared error at the outputs, from rounding and clipping."""
    values, shares = seen.histogram()
    lows, highs = (bound * _FACTORS for bound in seen.bounds)
    below, above = _clipping(seen, lows, highs)
    rounding = ((highs - lows[:, None]) / _STEPS) ** 2 / 12 * shares[values != 0].sum()
    errors = below[:, None] + above + rounding
    row, column = np.unravel_index(errors.argmin(), errors.shape)
    if not 0 < errors[row, column] < _CLEAR_GAIN * errors[0, 0]:
        return seen.bounds
    return float(lows[row]), float(highs[column])


def clipping_noise(seen: Statistics, bounds: Range) -> float:
    return float(np.sum(_clipping(seen, *np.array(bounds)[:, None])))


def _clipping(seen: Statistics, lows: Array, highs: Array) -> tuple[Array, Array]:
    """The mean square of what each bound cuts off, weighted as the outputs feel it."""
    (values, shares), emphasis = seen.histogram(), max(seen.peak_emphasis, 1)
    below = np.maximum(lows[:, None] - values, 0) ** 2 @ shares
    above = np.maximum(values - highs[:, None], 0) ** 2 @ shares
    below += _unseen(seen, seen.lows - lows[:, None], seen.spreads[0])
    above += _unseen(seen, highs[:, None] - seen.highs, seen.spreads[1])
    return below * emphasis, above * emphasis


def _unseen(seen: Statistics, room: Array, spreads: Array) -> Array:
    """What other samples will lose, given the room beyond each channel's extreme.

    After n samples, the next sets a record once in n + 1 times, by an amount that is taken to be
    exponential. That counts most in a tensor with few cells, such as a pooled one.
    """
    tails, felt = spreads * _TAIL_OF_SPREAD + 1e-30, seen.sensitivities + 1e-300
    squares = 2 * tails**2 * np.exp(-np.clip(room / tails, 0, 50))
    return squares @ (felt / felt.sum()) / seen.cells / (seen.samples + 1)


def rounding_error(seen: Statistics, scale: float) -> float:
    """The RMS error of rounding to multiples of `scale`, as a share of the values' own RMS."""
    values, shares = seen.histogram()
    return float(np.sqrt(np.minimum(values**2, scale**2 / 12) @ shares)) / (seen.rms or 1)


RANGE_METHODS: dict[str, Callable[[Statistics], Range]] = {
    "min-max": min_max,
    "percentile": percentile,
    "least-error": least_error,
}
