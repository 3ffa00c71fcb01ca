"""Keep integers exact: bound the inputs so that no integer outgrows the type that holds it."""

from collections.abc import Mapping
from math import inf, prod
from typing import NamedTuple

import numpy as np

from nnconv.errors import Blocker
from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node, Origin
from nnconv.ir.value import Value

Limits = Mapping[Value, tuple[int, Origin]]
_INT32 = np.iinfo(np.int32)
_HULL = (ops.concat, ops.select, ops.reduce_mean, ops.cast, ops.snap)


class Span(NamedTuple):
    """Bounds on a value's elements, and the integer inputs that they follow from."""

    low: float
    high: float
    inputs: frozenset[Value] = frozenset()

    @property
    def size(self) -> float:
        return max(-self.low, self.high)


def input_bounds(graph: Graph, limits: Limits, can_check: bool) -> dict[Value, int]:
    """The largest size to allow in each input that needs a bound.

    What no bound can cure is refused, or told of if its range is simply not known.
    """
    entries = [t.value for t in graph.inputs if can_check and t.value.dtype.kind in "iu"]
    if not limits or not (excess := _excess(graph, limits, {})):
        return {}
    hopeless = _excess(graph, limits, dict.fromkeys(entries, 1))
    for value, span in hopeless.items():
        _report(graph, span, *limits[value])
    limits = {value: limit for value, limit in limits.items() if value not in hopeless}
    bounds: dict[Value, int] = {}
    excess = {value: span for value, span in excess.items() if value in limits}
    while excess:
        # Only inputs that still reach too far are narrowed, so token ids keep their room.
        for entry in frozenset().union(*[span.inputs for span in excess.values()]):
            bounds[entry] = max(bounds.get(entry, 2**25 - 1) // 2, 1)
        excess = _excess(graph, limits, bounds)
    return bounds


def _report(graph: Graph, span: Span, limit: int, origin: Origin) -> None:
    exact = f"exact up to 2^{limit.bit_length()}"
    if span.size == inf:
        text = f"integers whose range is not known at conversion are {exact}"
        graph.journal.notice("integer", text, origin.name)
    else:
        rule = f"at this API level, this operation's integers are {exact}"
        found = f"they may reach {span.size:.0f}"
        graph.journal.blockers.append(Blocker(origin.name, origin.operator, rule, found, ""))


def _excess(graph: Graph, limits: Limits, bounds: Mapping[Value, int]) -> dict[Value, Span]:
    spans = {t.value: _entry_span(t.value, bounds, bool(t.name)) for t in graph.inputs}

    def span_of(value: Value) -> Span:
        if value not in spans:
            is_table = value.const is not None and (not value.is_float or value.size <= 2**20)
            spans[value] = _constant_span(value) if is_table else _type_span(value)
        return spans[value]

    for node in graph.nodes:
        for index, y in enumerate(node.outputs):
            # Floats matter only where they come from integers, or bound one that is cast.
            if y.is_float and not node.op.elementwise and not any(x in spans for x in node.inputs):
                continue
            span, whole = _result_span(node, index, list(map(span_of, node.inputs))), _type_span(y)
            spans[y] = Span(max(span.low, whole.low), min(span.high, whole.high), span.inputs)
    return {
        v: span_of(v)
        for v, (limit, _) in limits.items()
        if span_of(v).size > limit + (limit > 2**24)
    }


def _constant_span(value: Value) -> Span:
    array = value.known("")
    low, high = float(array.min()), float(array.max())
    return Span(low, high) if low == low else Span(-inf, inf)


def _type_span(value: Value) -> Span:
    if value.dtype.kind == "b":
        return Span(0, 1)
    if value.is_float or value.dtype.itemsize > 2:
        return Span(-inf, inf)
    return Span(np.iinfo(value.dtype).min, np.iinfo(value.dtype).max)


def _entry_span(value: Value, bounds: Mapping[Value, int], is_checked: bool) -> Span:
    if value.dtype.kind not in "iu" or not is_checked:
        return _type_span(value)
    limits, bound = np.iinfo(value.dtype), bounds.get(value, inf)
    low, high = max(limits.min, _INT32.min, -bound), min(limits.max, _INT32.max, bound)
    return Span(low, high, frozenset([value]))


def _result_span(node: Node, index: int, spans: list[Span]) -> Span:
    op, attrs = node.op, node.attrs
    if op in (ops.argmax, ops.argmin) or (op is ops.top_k and index):
        return Span(0, node.inputs[0].shape[attrs.get("axis", -1)] - 1)
    if op is ops.detection_postprocess and index > 1:
        return Span(0, max(node.inputs[0].shape))
    spans = spans[:1] if op.moves else spans[1:] if op is ops.select else spans
    if not spans or node.outputs[index].dtype.kind == "b":
        return Span(-inf, inf)
    low, high = _bounds(node, spans[0], spans[-1], spans)
    if low != low or high != high:
        low, high = -inf, inf
    return Span(low, high, frozenset().union(*[span.inputs for span in spans]))


def _bounds(node: Node, x: Span, y: Span, spans: list[Span]) -> tuple[float, float]:
    op, attrs = node.op, node.attrs
    if op.moves or op in _HULL:
        fills = [attrs["fill"]] if attrs.get("mode") == "constant" else []
        low, high = min([s.low for s in spans] + fills), max([s.high for s in spans] + fills)
        return (min(low, 0), max(high, 0)) if op in (ops.cast, ops.snap) else (low, high)
    count = prod(node.inputs[0].shape[axis] for axis in attrs.get("axes", ()))
    match op:
        case ops.add:
            return x.low + y.low, x.high + y.high
        case ops.sub:
            return x.low - y.high, x.high - y.low
        case ops.mul:
            products = [a * b if a and b else 0 for a in x[:2] for b in y[:2]]  # type: ignore[operator]
            return min(products), max(products)
        case ops.div | ops.floor_div:
            is_whole = op is ops.floor_div or node.inputs[1].made_by(ops.cast)
            least = max(y.low, -y.high, 1 if is_whole else 0)
            size = x.size / least if least > 0 else inf
            return (0 if min(x.low, y.low) >= 0 else -size - 1), size
        case ops.floor:
            return np.floor(x.low), x.high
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
            size = x.size**count if count * np.log2(max(x.size, 1)) < 1000 else 2.0**1000
            return -size, size
        case ops.matmul | ops.dense | ops.conv | ops.depthwise_conv:
            weights = node.inputs[1]
            terms = weights.shape[-2] if op is ops.matmul else weights.size // node.output.shape[-1]
            size = x.size * spans[1].size * terms + (0 if op is ops.matmul else y.size)
            return -size, size
    return -inf, inf
