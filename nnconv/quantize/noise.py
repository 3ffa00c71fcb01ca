"""Predict the squared error that each rounding gives the outputs, as a function of the gains.

Rounding to steps of size d adds noise of variance d^2 / 12. The step follows the largest value
that shares the grid, and the sensitivities say what the noise comes to.
"""

from collections.abc import Iterator
from math import prod
from typing import Protocol

import numpy as np

from nnconv.ir import ops
from nnconv.ir.graph import Node
from nnconv.ir.types import Array
from nnconv.ir.value import Value
from nnconv.quantize.statistics import Statistics

# For its slopes, a maximum is softened to this norm. That also leaves room above the peaks of
# the channels that matter least, for data that the samples did not show.
NORM = 8
_MOST_FILTERS = 256  # of a layer with a scale for each, to stand for them all
_QUIETEST = 1 / 64  # of the median channel: one that the samples never woke may wake later
_TINY = 1e-300
_WORTH_AN_OPERATION, _NEGLIGIBLE_NOISE = 0.005, 1e-3

# The numbers of some gains, and by how much the noise rises and falls with the logarithm of each.
Slopes = tuple[Array, Array, Array]


def price_of_an_operation(noise: float) -> float:
    """How much an added operation must take away, if so much is left with all of them."""
    return _WORTH_AN_OPERATION * max(noise, _NEGLIGIBLE_NOISE)


class Noise(Protocol):
    """`numbers` are those of the gains that it depends on."""

    numbers: Array

    def size(self, gains: Array) -> float: ...

    def slopes(self, gains: Array) -> Iterator[Slopes]: ...


class ValueNoise:
    """From rounding a computed value."""

    def __init__(self, numbers: Array, seen: Statistics) -> None:
        self.numbers, self._felt = numbers, seen.sensitivities / (12 * 255**2)
        reach = np.maximum([seen.highs, -seen.lows], 0, dtype=np.float64)
        least = np.median(reach, axis=1, keepdims=True) * _QUIETEST
        self._coarsest = 12 * 255**2 * seen.mean_squares  # all is rounded to zero
        self._reach = np.maximum(reach, np.maximum(least, reach.max() / 4096))

    def size(self, gains: Array) -> float:
        own = gains[self.numbers]
        spans = (self._reach / own).max(axis=1).sum() * own
        return float(self._felt @ np.minimum(spans**2, self._coarsest))

    def slopes(self, gains: Array) -> Iterator[Slopes]:
        own = gains[self.numbers]
        reach = self._reach / own
        unit = reach.max() + _TINY
        powers = (reach / unit) ** NORM
        sums = powers.sum(axis=1) + _TINY
        ends, felt = unit * sums ** (1 / NORM), self._felt * own**2
        yield self.numbers, ends.sum() ** 2 * felt, ends.sum() * felt.sum() * (ends / sums @ powers)


class WeightNoise:
    """From rounding a layer's weights, which take its input's gains and give up its result's.

    Arrays are laid out as [groups, filters of a group, channels that each reads].
    """

    def __init__(
        self,
        node: Node,
        numbers: tuple[Array, Array],
        seen: Statistics,
        sensitivity: Array,
        per_channel: bool,
    ) -> None:
        sizes, self._per_channel = _largest_taps(node), per_channel
        groups, filters, _ = sizes.shape
        step = -(-filters // _MOST_FILTERS) if per_channel else 1
        self._read = numbers[0].reshape(groups, 1, -1)
        self._made = numbers[1].reshape(groups, -1, 1)[:, ::step]
        self.numbers = numbers[0] if per_channel else np.concatenate(numbers)
        unit = float(sizes.max()) or 1
        self._sizes = sizes[:, ::step] / np.float64(unit)
        self._powers = self._sizes**NORM
        self._felt = sensitivity.reshape(groups, -1, 1)[:, ::step] * (step * (unit / 127) ** 2 / 12)
        # Bias correction takes back what the input's mean makes of the errors.
        self._data = seen.variances.reshape(groups, 1, -1) * _taps(node)

    def size(self, gains: Array) -> float:
        read, made = gains[self._read], gains[self._made]
        sizes = (self._sizes * read).max(axis=2, keepdims=True) / made
        steps = sizes if self._per_channel else sizes.max()
        data = (self._data / read**2).sum(axis=2, keepdims=True)
        return float((steps**2 * self._felt * made**2 * data).sum())

    def slopes(self, gains: Array) -> Iterator[Slopes]:
        read, made = gains[self._read], gains[self._made]
        own = self._powers @ read.mT**NORM / made**NORM
        sums = (own if self._per_channel else own.sum(keepdims=True)) + _TINY
        felt, data = sums ** (2 / NORM) * self._felt * made**2, self._data / read**2
        by_filter = felt * data.sum(axis=2, keepdims=True)
        pulls = (by_filter if self._per_channel else by_filter.sum()) / sums
        rising = (pulls / made**NORM).mT @ self._powers * read**NORM
        if not (self._per_channel and read.shape[2] == 1):  # such a filter's scale takes any gain
            yield self._read.ravel(), rising.ravel(), (felt.sum(1, keepdims=True) * data).ravel()
        if not self._per_channel:
            yield self._made.ravel(), by_filter.ravel(), (pulls * own).ravel()


def _largest_taps(node: Node) -> Array:
    weights, x = np.abs(node.inputs[1].known("")), node.inputs[0]
    if node.op is ops.depthwise_conv:
        return weights.max(axis=(0, 1, 2)).reshape(x.shape[3], -1, 1)
    filters, depth = len(weights), weights.shape[-1]
    return weights.reshape(filters, -1, depth).max(axis=1).reshape(x.shape[-1] // depth, -1, depth)


def _taps(node: Node) -> float:
    """How many cells of each channel go into one output."""
    weights: Value = node.inputs[1]
    spread = prod(node.attrs["strides"]) if node.op is ops.conv_transpose else 1
    return prod(weights.shape[1:-1]) / spread
