"""Read a model's own arithmetic on shapes as sizes, element by element."""

import operator
from collections.abc import Callable
from math import ceil, floor, isfinite
from typing import Any

import numpy as np

from nnconv.frontends.bounded import counts
from nnconv.frontends.bounded.counts import Size, Unknowns
from nnconv.ir import ops
from nnconv.ir.graph import Node, OpDef
from nnconv.ir.spans import Span, Spans
from nnconv.ir.types import Array
from nnconv.ir.value import Value

LONGEST_SHAPE = 64  # elements; a larger tensor is data
_DEEPEST = 100
# numpy does these on an array of sizes as it does on numbers.
_FOLDED = (ops.reshape, ops.transpose, ops.slice_, ops.concat, ops.tile, ops.reduce_prod)


def _decided(holds: Callable[[Any, Any], bool]) -> Callable[[Size, Size], int | None]:
    def compare(first: Size, second: Size) -> int | None:
        low, high = counts.span(first - second)
        outcomes = {holds(gap, 0) for gap in (low, high, min(max(0, low), high))}
        return int(outcomes.pop()) if len(outcomes) == 1 else None

    return compare


# Each gives a size, or None where the element is one more unknown.
_ELEMENTWISE: dict[OpDef, Callable[..., Size | None]] = {
    ops.cast: lambda x: x,
    ops.floor: lambda x: x,
    ops.neg: operator.neg,
    ops.abs_: lambda x: x if counts.span(x)[0] >= 0 else None,
    ops.add: operator.add,
    ops.sub: operator.sub,
    ops.mul: operator.mul,
    ops.floor_div: lambda x, y: x // y if counts.span(y)[0] > 0 else None,
    ops.minimum: counts.minimum,
    ops.maximum: counts.maximum,
    ops.select: lambda choice, x, y: (x if choice else y) if isinstance(choice, int) else None,
    ops.logical_not: lambda x: 1 - x,
    ops.logical_and: lambda x, y: x * y if isinstance(x, int) or isinstance(y, int) else None,
    ops.equal: _decided(operator.eq),
    ops.not_equal: _decided(operator.ne),
    ops.less: _decided(operator.lt),
    ops.less_equal: _decided(operator.le),
    ops.greater: _decided(operator.gt),
    ops.greater_equal: _decided(operator.ge),
}


class Tracer:
    def __init__(self, unknowns: Unknowns) -> None:
        self._unknowns = unknowns
        self._traced: dict[Value, Array | None] = {}
        self._spans, self._spanned = Spans(), set[Node]()

    def sizes(self, x: Value) -> list[Size] | None:
        """Its elements in order, or None for floats that are not known to be whole."""
        elements = self._elements(x, _DEEPEST)
        return None if elements is None else elements.ravel().tolist()

    def _elements(self, x: Value, depth: int) -> Array | None:
        if x.size > LONGEST_SHAPE:
            return None
        if x in self._unknowns.sizes:
            return _array([self._unknowns.sizes[x]], x)
        if x.const is not None:
            numbers = x.const.ravel().tolist()
            is_whole = all(isfinite(n) and n == int(n) for n in numbers)
            return _array(list(map(int, numbers)), x) if is_whole else None
        if x not in self._traced:
            found = self._through(x.node, depth - 1) if x.node and depth else None
            items = [None] * x.size if found is None else np.ravel(found).tolist()
            if x.is_float and None in items:
                self._traced[x] = None
            else:
                sizes = [self._unknown(x, at) if n is None else n for at, n in enumerate(items)]
                self._traced[x] = _array(sizes, x)
        return self._traced[x]

    def _through(self, node: Node, depth: int) -> Any:
        op, y = node.op, node.output
        picks = op is ops.gather and node.inputs[1].const is not None
        wraps = y.dtype.kind == "u" or (y.dtype.kind == "i" and y.dtype.itemsize < 4)
        is_truth = op is ops.cast and y.dtype.kind == "b"
        if wraps or is_truth or not (picks or op in _FOLDED or op in _ELEMENTWISE):
            return None
        operands = [self._elements(x, depth) for x in node.inputs]
        if any(operand is None for operand in operands):
            return None
        if op in _ELEMENTWISE:
            return np.frompyfunc(_ELEMENTWISE[op], len(operands), 1)(*operands)
        if picks:
            operands[1] = node.inputs[1].const
        assert op.fold
        return op.fold(*operands, **node.attrs)

    def _unknown(self, x: Value, at: int) -> Size:
        low, high, _ = self._span(x)
        low, high = floor(low) if isfinite(low) else low, ceil(high) if isfinite(high) else high
        return self._unknowns.count(x.reshape(-1)[at], low, high)

    def _span(self, x: Value) -> Span:
        """Interval arithmetic over all that leads to it."""
        pending = [x.node] if x.node else []
        while pending:
            node = pending[-1]
            earlier = [v.node for v in node.inputs if v.node and v.node not in self._spanned]
            if earlier:
                pending += earlier
            elif pending.pop() not in self._spanned:
                self._spanned.add(node)
                self._spans.add(node)
        return self._spans[x]


def _array(sizes: list[Size], like: Value) -> Array:
    return np.array(sizes, object).reshape(like.shape)
