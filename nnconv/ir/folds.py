"""What ops give on constants, where that takes more than one call to numpy."""

import math
from collections.abc import Sequence
from math import pi, prod, sqrt
from typing import Any

import numpy as np

from nnconv.ir.types import Array, Pair, Shape

# The factors of x and x³ within the tanh of GELU's approximation.
TANH_GELU = (sqrt(2 / pi), 0.044715 * sqrt(2 / pi))
erf = np.vectorize(math.erf, otypes=[np.float64])


def pad(x: Array, pads: Sequence[Pair], mode: Any, fill: float) -> Array:
    return np.pad(x, pads, constant_values=fill) if mode == "constant" else np.pad(x, pads, mode)


def tile(x: Array, repeats: Shape) -> Array:
    if all(n == 1 or r == 1 for n, r in zip(x.shape, repeats, strict=True)):
        return np.broadcast_to(x, [n * r for n, r in zip(x.shape, repeats, strict=True)])
    return np.tile(x, repeats)


def depth_to_space(x: Array, block: int) -> Array:
    n, h, w, _ = x.shape
    return x.reshape(n, h, w, block, -1).swapaxes(2, 3).reshape(n, h * block, w * block, -1)


def space_to_depth(x: Array, block: int) -> Array:
    n, h, w = x.shape[0], x.shape[1] // block, x.shape[2] // block
    return x.reshape(n, h, block, w, -1).swapaxes(2, 3).reshape(n, h, w, -1)


def mean(x: Array, axes: Shape, keepdims: bool) -> Array:
    """numpy's own warns of an empty axis."""
    return x.sum(axes, np.float64, keepdims=keepdims) / prod(x.shape[axis] for axis in axes)


def rms_norm(x: Array, axes: Shape, epsilon: float) -> Array:
    return x / np.sqrt(mean(np.square(x), axes, True) + epsilon)


def layer_norm(x: Array, axes: Shape, epsilon: float) -> Array:
    return rms_norm(x - mean(x, axes, True), axes, epsilon)


def gelu(x: Array, approximate: bool) -> Array:
    linear, cubic = TANH_GELU
    return x / 2 * (1 + (np.tanh(linear * x + cubic * x**3) if approximate else erf(x / sqrt(2))))


def top_k(x: Array, k: int) -> list[Array]:
    order = (x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable"))[..., ::-1][..., :k]
    return [np.take_along_axis(x, order, -1), order]


def log_softmax(x: Array, axis: int) -> Array:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def resize(x: Array, rows: Sequence[float], columns: Sequence[float]) -> Array:
    for axis, places in ((1, np.array(rows)), (2, np.array(columns))):
        below = np.floor(places).astype(int)
        share = (places - below).reshape(-1, *[1] * (3 - axis))
        low, high = x.take(below, axis), x.take(below + 1, axis, mode="clip")
        x = low + (high - low) * share if share.any() else low
    return x
