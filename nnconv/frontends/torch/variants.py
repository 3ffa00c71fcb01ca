"""Inputs like the example's, and others that differ from them by little more than rounding."""

from collections.abc import Iterator, Sequence

import numpy as np

from nnconv.ir.types import Array


def variants(example: Sequence[Array]) -> Iterator[list[Array]]:
    """Floats of the example's size: positive, of both signs, then negative."""
    random = np.random.default_rng(0)
    for low, high in ((0, 1), (-2, 2), (-1, 0)):
        yield [_like(x, low, high, random) for x in example]


def nudged(example: Array, share: float, seed: int) -> Array:
    if example.dtype.kind != "f":
        return example
    noise = np.random.default_rng(seed).standard_normal(example.shape)
    sizes = np.where(np.isfinite(example), np.abs(example), 0) + _size(example)
    return np.asarray(example + noise * sizes * share).astype(example.dtype)


def _like(x: Array, low: int, high: int, random: np.random.Generator) -> Array:
    if x.dtype.kind != "f":
        least, most = int(x.min(initial=1)), int(x.max(initial=1))
        least = 0 if x.dtype.kind == "b" else least
        return np.asarray(random.integers(least, most, x.shape, endpoint=True)).astype(x.dtype)
    values = random.uniform(low, high, x.shape) * _size(x)
    # An infinity, or nearly one, belongs to a mask.
    return np.asarray(np.where(_is_ordinary(x), values, x)).astype(x.dtype)


def _is_ordinary(x: Array) -> Array:
    return np.abs(x) < min(float(np.finfo(x.dtype).max) / 2, 1e8)


def _size(x: Array) -> float:
    ordinary = x[_is_ordinary(x)].astype(np.float64)
    return float(np.sqrt(np.mean(ordinary**2))) if ordinary.any() else 1.0
