"""Find which channels must share a gain, and where a gain costs an operation.

A channel with the gain g is stored as x / g. Layers take gains into their weights for nothing, and
many ops pass them on. A swish needs its true input for the gate, and float operations need theirs.
"""

from math import inf

import numpy as np

from nnconv.ir import ops
from nnconv.ir.graph import Node
from nnconv.ir.types import Array
from nnconv.ir.value import Value
from nnconv.lowering.target import FLOAT
from nnconv.quantize.hazards import reals
from nnconv.quantize.plan import Plan
from nnconv.quantize.statistics import channels
from nnconv.quantize.swishes import Swish, swish_of, takes_gains
from nnconv.quantize.weights import layers_with_own_weights
from nnconv.spec.enums import Op

FIXED = 0  # the number of the gain that stays 1

# Flat element i of the input and of the result both have the gain of channel i mod channels.
_REGROUPING = (
    *(ops.reshape, ops.tile, ops.depth_to_space, ops.space_to_depth),
    *(ops.reduce_sum, ops.reduce_mean, ops.reduce_max, ops.reduce_min),
    *(ops.max_pool, ops.average_pool, ops.resize_linear, ops.resize_nearest),
    *(ops.space_to_batch, ops.batch_to_space),
)
_PAIRING = (ops.add, ops.sub, ops.maximum, ops.minimum)


class Ties:
    """Gains are numbered, and tied channels have one number.

    `made` has the numbers of the channels of 8-bit results. `entering` has those of float results
    as layers read them, and `leaving` the 8-bit results that float operations read. `caps` gives
    the bound of each clip that would move with the gain.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan, graph = plan, plan.graph
        self.made: dict[Value, Array] = {}
        self.entering: dict[Value, Array] = {}
        self.leaving: dict[Value, None] = {}
        self.caps: dict[Value, float] = {}
        self.swishes: list[Swish] = []
        self._sets = _Sets()
        self.layers = set(filter(plan.in_8_bits, layers_with_own_weights(graph)))
        done = set[Node]()
        for node in graph.nodes:
            if node not in done:
                done.update(self._visit(node))
        for value in graph.results:
            self._fix(value)
        roots = self._sets.roots()
        self.count = len(roots)
        for numbers in self.made, self.entering:
            numbers.update({value: roots[each] for value, each in numbers.items()})

    def of(self, value: Value) -> Array:
        """The numbers of a value's channels, as 8-bit operations read it."""
        numbers = self.made.get(value, self.entering.get(value))
        return np.full(channels(value.shape), FIXED) if numbers is None else numbers

    def groups(self) -> Array:
        """For each gain, the first of all those that it meets in some tensor."""
        sets = _Sets()
        sets.new(self.count - 1)
        for numbers in (*self.made.values(), *self.entering.values()):
            free = numbers[numbers != FIXED]
            sets.join(free, np.repeat(free[:1], len(free)))
        return sets.roots()

    def _visit(self, node: Node) -> tuple[Node, ...]:
        """The nodes that this has dealt with."""
        given, scales_floats = reals(node.inputs), self.plan.target.has(Op.MUL, FLOAT)
        if node in self.layers:
            if (
                scales_floats
                and given[0].node in self.plan.floats
                and given[0] not in self.entering
            ):
                self.entering[given[0]] = self._sets.new(channels(given[0].shape))
            self.made[node.output] = self._sets.new(channels(node.output.shape))
        elif node in self.plan.floats and scales_floats:
            self.leaving.update({x: None for x in given if x in self.made})
        elif not any(x in self.made for x in given):
            pass
        elif swish := self._swish_of(given[0]):
            self.swishes.append(swish)
            self.made[swish.y] = self.made[swish.x]
            return swish.nodes
        elif self.plan.in_8_bits(node) and (numbers := self._passed_on(node)) is not None:
            self.made[node.output] = numbers
        else:
            for x in given:
                self._fix(x)
        return (node,)

    def _swish_of(self, x: Value) -> Swish | None:
        """A hard one leaves its 1/6 to the layer before it, and its gate to a depthwise one."""
        swish = swish_of(self.plan.graph, x)
        if swish is None or not all(map(self.plan.in_8_bits, swish.nodes)):
            return None
        is_suited = (x.node in self.layers and x.rank == 4) if swish.is_hard else x.rank > 0
        return swish if is_suited and takes_gains(swish, self.plan.target) else None

    def _passed_on(self, node: Node) -> Array | None:
        """The numbers of the result's channels, if the node commutes with gains."""
        op, attrs, x, y = node.op, node.attrs, node.inputs[0], node.output
        if op in _REGROUPING:
            return self._regrouped(x, y)
        if op is ops.concat and attrs["axis"] == y.rank - 1:
            return np.concatenate([self._made(part) for part in node.inputs])
        if op is ops.concat or op in _PAIRING:
            return self._paired(node)
        if op is ops.mul:
            data, gate = sorted(node.inputs, key=_is_gate_like)
            self._fix(gate)
            return self._regrouped(data, y) if data.size == y.size else None
        if op is ops.clip and attrs["low"] == 0:
            self.caps.update({y: attrs["high"]} if attrs["high"] < inf else {})
            return self._made(x)
        if op is ops.prelu and node.inputs[1].const is not None and x.shape == y.shape:
            return self._made(x)
        return self._rearranged(node, self._made(x))

    def _rearranged(self, node: Node, numbers: Array) -> Array | None:
        op, attrs, last = node.op, node.attrs, node.output.rank - 1
        if op is ops.slice_:
            return numbers[list(attrs["ranges"][last])]
        if op is ops.transpose and attrs["axes"][last] == last:
            return numbers
        if op is ops.gather and attrs["axis"] < node.inputs[0].rank - 1:
            return numbers
        if op is ops.channel_shuffle and attrs["axis"] == last:
            return numbers.reshape(attrs["groups"], -1).T.ravel()
        if op is ops.pad and attrs["mode"] == "constant" and not attrs["fill"]:
            before, after = map(self._sets.new, attrs["pads"][last])
            return np.concatenate([before, numbers, after])
        return None

    def _regrouped(self, x: Value, y: Value) -> Array | None:
        numbers, count = self._made(x), channels(y.shape)
        if count % len(numbers) == 0:
            return np.tile(numbers, count // len(numbers))
        if len(numbers) % count:
            return None
        self._sets.join(numbers, np.resize(numbers[:count], len(numbers)))
        return numbers[:count]

    def _paired(self, node: Node) -> Array:
        first, *others = (
            np.resize(self._made(x), channels(node.output.shape)) for x in node.inputs
        )
        for numbers in others:
            self._sets.join(first, numbers)
        return first

    def _made(self, value: Value) -> Array:
        return self.made.get(value, np.full(channels(value.shape), FIXED))

    def _fix(self, value: Value) -> None:
        if value in self.made:
            self._sets.join(self.made[value], np.full(channels(value.shape), FIXED))


def _is_gate_like(factor: Value) -> tuple[bool, int, bool]:
    """Of two factors, the one that sorts last gets no gain."""
    is_bounded = factor.made_by(ops.sigmoid, ops.tanh, ops.minimum) is not None
    return factor.const is not None, -factor.size, is_bounded


class _Sets:
    """Union-find on whole arrays of numbers. The root of a set is its least number."""

    def __init__(self) -> None:
        self._count, self._pairs = FIXED + 1, [np.zeros((2, 0), int)]

    def new(self, count: int) -> Array:
        self._count += count
        return np.arange(self._count - count, self._count)

    def join(self, first: Array, second: Array) -> None:
        self._pairs.append(np.stack([first, second]))

    def roots(self) -> Array:
        roots, pairs = np.arange(self._count), np.concatenate(self._pairs, axis=1)
        while ((ends := roots[pairs])[0] != ends[1]).any():
            np.minimum.at(roots, ends.max(axis=0), ends.min(axis=0))
            while (roots != roots[roots]).any():
                roots = roots[roots]
        return roots
