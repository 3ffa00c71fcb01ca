"""Choose a gain for each channel, so that the channels of a tensor fill the grid that they share.

The gains minimize the noise that is predicted at the outputs. In their logarithms that is a convex
problem, which covers both cross-layer equalization (Nagel et al.) and SmoothQuant (Xiao et al.).
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from nnconv.ir.graph import Node
from nnconv.ir.types import Array
from nnconv.ir.value import Value
from nnconv.quantize.hazards import has_weights
from nnconv.quantize.noise import NORM, Noise, ValueNoise, WeightNoise, price_of_an_operation
from nnconv.quantize.plan import Plan, only_moves
from nnconv.quantize.running import Seen
from nnconv.quantize.swishes import GATE_STEPS
from nnconv.quantize.ties import FIXED, Ties
from nnconv.quantize.weights import has_per_channel

_LEAST_GAIN = 1 / 4096
_ROUNDS = 24
_ABOVE_PEAK = 1.25
_CLEAR_GAIN = 10 ** (-0.5 / 10)


def noises(ties: Ties, plan: Plan, seen: Seen) -> dict[Value | Node, Noise]:
    """One for each value that the plan rounds, and one for each layer's weights."""
    found: dict[Value | Node, Noise] = {}
    closing = {swish.x: swish.closes_at for swish in ties.swishes}
    for node in filter(plan.in_8_bits, plan.graph.nodes):
        if only_moves(node) or plan.is_activation(node):
            continue
        y = plan.result_of(node)
        entering = [x for x in node.inputs if not (x.node and plan.in_8_bits(x.node))]
        for x in (*entering, y):
            if x in seen:
                useful = seen[x].above(closing[x]) if x in closing else seen[x]
                found[x] = ValueNoise(ties.of(x), useful)
        if node.op.is_layer and has_weights(node):
            x, numbers = node.inputs[0], (ties.of(node.inputs[0]), ties.of(node.output))
            per_channel = has_per_channel(node, plan.target)
            found[node] = WeightNoise(node, numbers, seen[x], seen[y].sensitivities, per_channel)
    return found


def choose_gains(ties: Ties, noises: Sequence[Noise], seen: Seen) -> Array | None:
    """Each gain, by its number; or None, if they would make little difference."""
    groups, least = ties.groups(), _least_gains(ties, seen)
    gains = _descend(noises, np.ones(ties.count), least, groups, _ROUNDS)
    for group in _not_worth_it(ties, noises, gains, groups):
        least[groups == group] = 1
    gains = _descend(noises, np.maximum(gains, least), least, groups, _ROUNDS // 4)
    gated = np.concatenate([[FIXED], *(ties.of(swish.x) for swish in ties.swishes)])
    gains[gated] = np.ceil(gains[gated] * GATE_STEPS) / GATE_STEPS
    before, after = (_total(noises, each) for each in (np.ones(ties.count), gains))
    return gains if after < _CLEAR_GAIN * before else None


def _least_gains(ties: Ties, seen: Seen) -> Array:
    """A gain lowers the cap of a ReLU6, which must stay above the channel's peak."""
    least = np.full(ties.count, _LEAST_GAIN)
    least[FIXED] = 1
    for swish in ties.swishes:
        np.maximum.at(least, ties.of(swish.x), 1 / GATE_STEPS)
    for value, cap in ties.caps.items():
        peaks = np.maximum(seen[value].highs, seen[value].highs.max() / 16)
        np.maximum.at(least, ties.of(value), np.minimum(_ABOVE_PEAK * peaks / cap, 1))
    return least


def _descend(
    noises: Sequence[Noise], gains: Array, least: Array, groups: Array, rounds: int
) -> Array:
    """Each step nearly balances the noise that rises with a gain against that which falls."""
    moving = [noise for noise in noises if (least[noise.numbers] < 1).any()]
    for _ in range(rounds if moving else 0):
        slopes = [each for noise in moving for each in noise.slopes(gains)] or [(groups[:0],) * 3]
        numbers, *pulls = map(np.concatenate, zip(*slopes, strict=True))
        rising, falling = (np.bincount(numbers, pull, len(gains)) + 1e-300 for pull in pulls)
        steps = np.nan_to_num((np.log(falling) - np.log(rising)) / (NORM + 2))
        gains = np.clip(gains * np.exp(steps.clip(-1, 1)), least, 1)
    largest = np.zeros(len(gains))
    np.maximum.at(largest, groups, gains)
    for numbers in (noise.numbers for noise in moving if isinstance(noise, ValueNoise)):
        largest[groups[numbers]] = np.maximum(largest[groups[numbers]], FIXED in numbers)
    return gains / largest[groups]


def _not_worth_it(ties: Ties, noises: Sequence[Noise], gains: Array, groups: Array) -> list[int]:
    """The groups of gains that need more operations than they repay."""
    touching: Mapping[int, list[Noise]] = defaultdict(list)
    for noise in noises:
        for group in np.unique(groups[noise.numbers]):
            touching[group].append(noise)
    price = price_of_an_operation(_total(noises, gains))
    sites = [swish.x for swish in ties.swishes if not swish.is_spelled_out]
    sites += [*ties.entering, *ties.leaving]
    costs = Counter(group for x in sites for group in np.unique(groups[ties.of(x)]))
    return [
        group
        for group, count in costs.items()
        if _total(touching[group], np.where(groups == group, 1, gains))
        < _total(touching[group], gains) + count * price
    ]


def _total(noises: Iterable[Noise], gains: Array) -> float:
    return sum(noise.size(gains) for noise in noises)
