"""Interval arithmetic: bounds on each value's elements."""

from collections.abc import Iterable, Mapping
from functools import reduce
from math import inf, isnan, log2, prod
from operator import or_
from typing import NamedTuple

import numpy as np

from nnconv.ir import ops
from nnconv.ir.graph import Node
from nnconv.ir.value import Value

_HULL = (ops.concat, ops.select, ops.reduce_mean, ops.cast, ops.fake_quantize)
_LARGEST_SCANNED = 2**20  # a larger float constant is weights, whose bounds nothing needs


class Span(NamedTuple):
    """Bounds. `inputs` has a bit for each input with given bounds, set if they follow from it."""

    low: float
    high: float
    inputs: int = 0

    @property
    def size(self) -> float:
        return max(-self.low, self.high)


UNKNOWN = Span(-inf, inf)


class Spans(dict[Value, Span]):
    """The span of any value of the nodes, given those of some inputs."""

    def __init__(
        self, nodes: Iterable[Node] = (), given: Mapping[Value, tuple[float, float]] | None = None
    ) -> None:
        super().__init__(
            {x: Span(*ends, 1 << at) for at, (x, ends) in enumerate((given or {}).items())}
        )
        for node in nodes:
            self.add(node)

    def add(self, node: Node) -> None:
        """The nodes that it reads from have been added."""
        # A layer's result matters only where it is a product of integers.
        if node.op.sums_products and self[node.inputs[0]].size == inf:
            return
        for index, y in enumerate(node.outputs):
            span, whole = self._result(node, index), _of_type(y)
            self[y] = Span(max(span.low, whole.low), min(span.high, whole.high), span.inputs)

    def __missing__(self, value: Value) -> Span:
        array = value.const
        if array is None or not array.size or (value.is_float and array.size > _LARGEST_SCANNED):
            return _of_type(value)
        low, high = float(array.min()), float(array.max())
        self[value] = UNKNOWN if isnan(low) else Span(low, high)
        return self[value]

    def _result(self, node: Node, index: int) -> Span:
        op, data = node.op, node.inputs
        if op in (ops.argmax, ops.argmin) or (op is ops.top_k and index):
            return Span(0, data[0].shape[node.attrs.get("axis", -1)] - 1)
        if op is ops.detection_postprocess and index > 1:
            return Span(0, max(data[0].shape))
        spans = [
            self[x] for x in (data[:1] if op.moves else data[1:] if op is ops.select else data)
        ]
        if not spans:
            return UNKNOWN
        if op is ops.sub and (divisor := _divisor_of_remainder(*data)) is not None:
            by = self[divisor]
            return Span(min(by.low + 1, 0), max(by.high - 1, 0), by.inputs)
        low, high = _bounds(node, spans)
        if isnan(low) or isnan(high):
            low, high = -inf, inf
        return Span(low, high, reduce(or_, [span.inputs for span in spans]))


def _uncast(x: Value) -> Value:
    """The integer that a chain of exact casts started from."""
    while (node := x.made_by(ops.cast)) and (
        node.attrs["fits"] or np.can_cast(node.inputs[0].dtype, x.dtype)
    ):
        x = node.inputs[0]
    return x


def _divisor_of_remainder(x: Value, multiple: Value) -> Value | None:
    """`n`, where the difference of these integers is x - x // n * n."""
    product = None if x.is_float else _uncast(multiple).made_by(ops.mul)
    for quotient, divisor in (product.inputs, product.inputs[::-1]) if product else ():
        whole = _uncast(quotient)
        rounded = whole.made_by(ops.floor)
        division = (rounded.inputs[0] if rounded else whole).made_by(ops.div, ops.floor_div)
        if division and _uncast(division.inputs[0]) is _uncast(x):
            by = _uncast(division.inputs[1])
            if by is _uncast(divisor) or (by.scalar() and by.scalar() == divisor.scalar()):
                return divisor
    return None


def _of_type(value: Value) -> Span:
    if value.dtype.kind == "b":
        return Span(0, 1)
    if value.quant and value.quant.is_plain:
        return Span(*value.quant.bounds)
    if value.is_float or value.dtype.itemsize > 2:
        return UNKNOWN
    return Span(np.iinfo(value.dtype).min, np.iinfo(value.dtype).max)


def _gain(product: Node, weights_span: Span) -> float:
    """The most that the weights of one result add up to, in size."""
    weights, filters = product.inputs[1], product.output.shape[-1]
    if product.op is ops.matmul:
        return weights_span.size * weights.shape[-2]
    if weights.const is None or product.op is ops.depthwise_conv or weights_span.size == inf:
        return weights_span.size * (weights.size // filters)
    return float(np.abs(weights.const).reshape(filters, -1).sum(1, np.float64).max())


def _bounds(node: Node, spans: list[Span]) -> tuple[float, float]:
    op, attrs, x, y = node.op, node.attrs, spans[0], spans[-1]
    if op is ops.fake_quantize or (op is ops.cast and node.output.dtype.itemsize <= 2):
        return -inf, inf  # it may round or wrap; the result's type bounds it
    if op.moves or op in _HULL:
        fills = [attrs["fill"]] if attrs.get("mode") == "constant" else []
        low, high = min([s.low for s in spans] + fills), max([s.high for s in spans] + fills)
        return (min(low, 0), max(high, 0)) if op is ops.cast else (low, high)
    if op.is_layer or op is ops.matmul:
        size = x.size * _gain(node, spans[1]) + (0 if op is ops.matmul else y.size)
        return -size, size
    count = prod(node.inputs[0].shape[axis] for axis in attrs.get("axes", ()))
    match op:
        case ops.add:
            return x.low + y.low, x.high + y.high
        case ops.sub:
            return x.low - y.high, x.high - y.low
        case ops.mul:
            products = [a * b if a and b else 0 for a in (x.low, x.high) for b in (y.low, y.high)]
            return min(products), max(products)
        case ops.div | ops.floor_div:
            is_whole = op is ops.floor_div or node.inputs[1].made_by(ops.cast)
            least = max(y.low, -y.high, 1 if is_whole else 0)
            size = x.size / least if least > 0 else inf
            return (0 if min(x.low, y.low) >= 0 else -size - 1), size
        case ops.floor:
            return np.floor(x.low), np.floor(x.high)
        case ops.neg:
            return -x.high, -x.low
        case ops.abs_:
            return 0, x.size
        case ops.maximum:
            return max(x.low, y.low), max(x.high, y.high)
        case ops.minimum:
            return min(x.low, y.low), min(x.high, y.high)
        case ops.clip:
            low, high = (min(max(end, attrs["low"]), attrs["high"]) for end in (x.low, x.high))
            return low, high
        case ops.sigmoid | ops.softmax | ops.tanh | ops.sin:
            return -1, 1
        case ops.reduce_sum:
            return x.low * count, x.high * count
        case ops.reduce_prod:
            size = x.size if x.size == inf else 2 ** min(count * log2(max(x.size, 1)), 1000)
            return -size, size
    return -inf, inf
