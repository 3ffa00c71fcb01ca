"""Find the narrow form of float32 weights that were widened from one.

Passes move, join and rescale weights in many ways, so the form is read from the values themselves.
It gives them back exactly, or within the rounding of a factor that was folded into them.
"""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from nnconv.program.packed import Encoding, Numbers, Packed
from nnconv.spec.graph import Array

# A few roundings of float32.
_TOLERANCE = 2.0**-21
_BLOCKS = (256, 128, 64, 32, 16)
_SMALLEST_GROUP = 8
_SAMPLED_GROUPS, _SAMPLED_WEIGHTS = 4, 64
_MANY = 4096
_CHUNK = 1 << 18
_FLOAT16_DIGITS = np.arange(1024, 2048, dtype=np.float32) * 16


class _Fit(NamedTuple):
    """Codes by group, and a scale and a zero point for each group."""

    codes: Array
    scales: Array
    zero_points: Array


_Fitter = Callable[[Array], _Fit | None]


def narrowed(weights: Array, bits: int) -> Packed | None:
    """The first form that fits, from the smallest. `bits` are those of the source's narrowest."""
    if weights.ndim == 1 and weights.size < _MANY:  # a bias, on which a search would be wasted
        return as_halves(weights)
    if bits <= 8 and (packed := on_grids(weights) or _from_palette(weights)):
        return packed
    return as_halves(weights) or _in_groups(weights, _channels(weights.shape), _scaled_halves)


def on_grids(weights: Array, by_rows: bool = False) -> Packed | None:
    """As integer codes. With `by_rows`, a scale is for all, or stays within one row."""
    layouts = [*_channels(weights.shape), *_blocks(weights.shape)]
    layouts = [(weights.size, 1), *(each for each in layouts if not by_rows or each[1] == 1)]
    for holds_zero in True, False:
        if packed := _in_groups(weights, layouts, partial(_grids, holds_zero=holds_zero)):
            return packed
    return None


def _channels(shape: tuple[int, ...]) -> list[tuple[int, int]]:
    """The block and the inner size for a scale on the first axis, and on the last."""
    return [(prod(shape[1:]), 1), (prod(shape[:-1]), shape[-1])]


def _blocks(shape: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    row = prod(shape[1:])
    yield from ((block, 1) for block in _BLOCKS if row % block == 0 and block < row)
    if len(shape) > 1:
        yield from ((block, shape[-1]) for block in _BLOCKS if shape[-2] % block == 0)


def _in_groups(weights: Array, layouts: list[tuple[int, int]], fit: _Fitter) -> Packed | None:
    flat = np.ascontiguousarray(weights)
    for block, inner in layouts:
        if block < _SMALLEST_GROUP:
            continue
        view = flat.reshape(-1, block, inner).transpose(0, 2, 1)
        is_small = weights.size == block <= _CHUNK // 4  # as quick to fit as a sample of it
        if not is_small and not _checked(_sample(view), fit):
            continue
        groups, parts = view.reshape(-1, block), []
        rows = max(_CHUNK // max(block, _BLOCKS[0]), 1)
        for start in range(0, len(groups), rows):
            if not (part := _checked(groups[start : start + rows], fit)):
                break
            parts.append(part)
        else:
            codes, scales, zero_points = map(np.concatenate, zip(*parts, strict=True))
            if codes.dtype == np.uint8:
                _align_zeros(codes, zero_points)
            codes = codes.reshape(-1, inner, block).transpose(0, 2, 1)
            packed = Packed(_numbers(codes), block, inner, _numbers(scales))
            if (zero_points == zero_points[0]).all():
                return packed._replace(zero_point=float(zero_points[0]))
            return packed._replace(zero_points=_numbers(zero_points))
    return None


def _sample(view: Array) -> Array:
    """A few weights from each of a few groups, of weights laid out as [outer, inner, block]."""
    outer, inner, block = view.shape
    picked = np.arange(_SAMPLED_GROUPS) * (outer * inner - 1) // (_SAMPLED_GROUPS - 1)
    return view[picked // inner, picked % inner, :: max(block // _SAMPLED_WEIGHTS, 1)]


def _align_zeros(codes: Array, zero_points: Array) -> None:
    """Give all groups one zero point, if their codes then need no more bits."""
    shifts, tops = zero_points.max() - zero_points, codes.max(1)
    room = next(most for most in (3, 15, 255) if tops.max() <= most)
    if (shifts == np.rint(shifts)).all() and (tops + shifts).max() <= room:
        codes += shifts.astype(np.uint8)[:, None]
        zero_points += shifts


def _checked(groups: Array, fit: _Fitter) -> _Fit | None:
    with np.errstate(all="ignore"):
        found = fit(groups)
        if found is None:
            return None
        codes, scales, zero_points = found.codes, found.scales[:, None], found.zero_points[:, None]
        errors, sizes = np.abs((codes - zero_points) * scales - groups), np.abs(groups)
        if (zero_points != np.rint(zero_points)).any():
            # The source too lost digits near zero, but weights of one code were equal there.
            levels = np.empty((len(groups), int(codes.max()) + 1), np.float32)
            np.put_along_axis(levels, codes, groups, 1)
            if (np.take_along_axis(levels, codes, 1) != groups).any():
                return None
            sizes = sizes.max(1, keepdims=True)
    return found if (errors <= _TOLERANCE * sizes).all() else None


def _grids(groups: Array, holds_zero: bool) -> _Fit | None:
    """In each group, the fewest equal steps from its least to its greatest that meet them all."""
    if holds_zero and (symmetric := _full_int8(groups)):
        return symmetric
    low, high = groups.min(1, keepdims=True), groups.max(1, keepdims=True)
    if holds_zero:
        low, high = np.minimum(low, 0), np.maximum(high, 0)
    span = np.where(high > low, high - low, 1)
    shares = (groups - low) / span
    known = [-low / span] * holds_zero
    slack = _TOLERANCE * np.maximum(-low, high) / span

    def misfit(places: Array, steps: Array) -> Array:
        return np.abs(places - np.rint(places)) / steps

    for most in 15, 255:
        counts = np.arange(1, most + 1, dtype=np.float32)
        if (steps := _first_factors(shares, counts, misfit, slack, known)) is not None:
            break
    else:
        return None
    codes, zero_points = np.rint(shares * steps), -low / span * steps
    if not holds_zero:
        return _Fit(codes.astype(np.uint8), (span / steps).ravel(), zero_points.ravel())
    zero_points = np.rint(zero_points)
    peak = np.where(high > -low, high, -low)
    levels = np.where(high > -low, steps - zero_points, zero_points)
    scales = _exact_scales(groups, codes - zero_points, np.where(peak > 0, peak / levels, 1))
    return _Fit(codes.astype(np.uint8), scales, zero_points.ravel())


def _full_int8(groups: Array) -> _Fit | None:
    """The commonest grid needs no search: the largest weight is 127 steps from zero."""
    peaks = np.abs(groups).max(1, keepdims=True)
    scales = np.where(peaks > 0, peaks / 127, 1)
    places = groups / scales
    levels = np.rint(places)
    if not np.abs(places - levels).max() <= 127 * _TOLERANCE or not (levels[:64] % 127).any():
        return None
    zero_points = np.full(len(groups), 128, np.float32)
    return _Fit((levels + 128).astype(np.uint8), _exact_scales(groups, levels, scales), zero_points)


def _scaled_halves(groups: Array) -> _Fit | None:
    """Float16 values times a factor, which the digits of each group's largest give away."""
    peak = np.abs(groups).max(1, keepdims=True)
    shares = groups / np.where(peak > 0, peak, 1)

    def misfit(places: Array, digits: Array) -> Array:
        return np.abs(places - places.astype(np.float16)) / np.maximum(np.abs(places), 1)

    slack = np.full(peak.shape, _TOLERANCE, np.float32)
    digits = _first_factors(shares, _FLOAT16_DIGITS, misfit, slack, [])
    if digits is None:
        return None
    codes = (shares * digits).astype(np.float16)
    scales = _exact_scales(groups, codes.astype(np.float32), peak / digits)
    return _Fit(codes, scales, np.zeros(len(groups), np.float32))


def _first_factors(
    shares: Array,
    factors: Array,
    misfit: Callable[[Array, Array], Array],
    slack: Array,
    known: list[Array],
) -> Array | None:
    """For each row, the first factor that makes codes of its shares, and of those in `known`.

    The share that fits a factor worst rules out most others with it, so few rounds are needed.
    """
    possible = np.ones((len(shares), len(factors)), bool)
    for column in (*known, shares[:, :1], shares[:, -1:]):
        possible &= misfit(column * factors, factors) <= slack
    pending, chosen = np.arange(len(shares)), np.empty((len(shares), 1), np.float32)
    while possible.any(1).all():
        first = possible.argmax(1)
        tried = chosen[pending] = factors[first, None]
        possible[np.arange(len(first)), first] = False
        errors = misfit(shares * tried, tried)
        wrong = np.flatnonzero(~(errors.max(1, keepdims=True) <= slack))
        if not wrong.size:
            return chosen
        column = shares[wrong, errors[wrong].argmax(1), None]
        pending, shares, slack = pending[wrong], shares[wrong], slack[wrong]
        possible = possible[wrong] & (misfit(column * factors, factors) <= slack)
    return None


def _exact_scales(groups: Array, levels: Array, estimates: Array) -> Array:
    """The source's own scale is the estimate or a neighbour, and gives each weight to the bit."""
    best = estimates.astype(np.float32)
    wrong = np.flatnonzero((levels * best != groups).any(1))
    if not wrong.size:
        return best.ravel()
    for direction in np.array([0, np.inf], np.float32):
        other = np.nextafter(estimates[wrong].astype(np.float32), direction)
        is_exact = (levels[wrong] * other == groups[wrong]).all(1)
        best[wrong[is_exact]] = other[is_exact]
    return best.ravel()


def _from_palette(weights: Array) -> Packed | None:
    """Narrow floats and clustered weights have few values, on no grid."""
    if weights.size < _MANY or np.unique(weights.flat[:1024]).size > 256:
        return None
    values = np.unique(weights)
    if values.size > 256 or not np.isfinite(values).all():
        return None
    codes = _numbers(np.searchsorted(values, weights).astype(np.uint8))
    levels = np.pad(values, (0, 2**codes.encoding.bits - values.size))
    return Packed(codes, weights.size, levels=Numbers.of(Encoding.FLOAT32, levels))


def as_halves(weights: Array) -> Packed | None:
    """As float16 or bfloat16, exactly."""
    for encoding in Encoding.FLOAT16, Encoding.BFLOAT16:
        if _holding(encoding, weights.flat[:_SAMPLED_WEIGHTS]) and (
            codes := _holding(encoding, weights)
        ):
            return Packed(codes, weights.size)
    return None


def _numbers(values: Array) -> Numbers:
    """In the smallest encoding that holds them exactly."""
    if values.dtype == np.float16:
        return Numbers.of(Encoding.FLOAT16, values)
    if values.dtype == np.uint8 or (values.min() >= 0 and (values == np.rint(values)).all()):
        top = values.max()
        for encoding in Encoding.UINT2, Encoding.UINT4, Encoding.UINT8:
            if top <= 2**encoding.bits - 1:
                return Numbers.of(encoding, values)
    halves = _holding(Encoding.FLOAT16, values) or _holding(Encoding.BFLOAT16, values)
    return halves or Numbers.of(Encoding.FLOAT32, values)


def _holding(encoding: Encoding, values: Array) -> Numbers | None:
    values = np.ascontiguousarray(values).reshape(-1)  # numpy converts strided halves slowly
    with np.errstate(over="ignore"):
        numbers = Numbers.of(encoding, values)
    return numbers if np.array_equal(numbers.read(values.size), values) else None
