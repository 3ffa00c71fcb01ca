"""Keep integers exact: bound the inputs so that no integer outgrows the type that holds it."""

from collections.abc import Mapping
from functools import reduce
from math import inf
from operator import or_

import numpy as np

from nnconv.errors import Blocker
from nnconv.ir import ops
from nnconv.ir.diagnostics import Diagnostics
from nnconv.ir.graph import Graph, Node, Origin
from nnconv.ir.spans import Span, Spans
from nnconv.ir.value import Value
from nnconv.lowering.storage import EXACT_IN_FLOAT

Limits = Mapping[Value, tuple[int, Origin]]
_INT32 = np.iinfo(np.int32)
_BUILD_AN_INDEX = (ops.add, ops.mul, ops.reduce_sum, ops.select, ops.concat, ops.cast)


def input_bounds(
    graph: Graph, limits: Limits, diagnostics: Diagnostics, can_check: bool
) -> dict[Value, int]:
    """The largest size to allow in each input that needs a bound.

    What no bound can cure is refused, or told of if its range is simply not known.
    """
    if not limits:
        return {}
    indices = _only_indices(graph)
    limits = {value: limit for value, limit in limits.items() if value not in indices}
    # Data of 8 bits, such as pixels, fills its type, so a bound on it would only fail every run.
    integers = [t.value for t in graph.inputs if t.value.dtype.kind in "iu"]
    entries = [x for x in integers if can_check and x.dtype.itemsize > 1]

    def excess(bounds: Mapping[Value, int]) -> dict[Value, Span]:
        spans = Spans(graph.nodes, {x: _range_of(x, bounds.get(x, inf)) for x in entries})
        return {
            value: spans[value]
            for value, (limit, _) in limits.items()
            if spans[value].high > limit or spans[value].low < -limit - 1
        }

    _tell_of_wrapping(graph, limits, entries, diagnostics)
    if not excess({}):
        return {}
    hopeless = excess(dict.fromkeys(entries, 1))
    for value, span in hopeless.items():
        _report(diagnostics, span, *limits[value])
    limits = {value: limit for value, limit in limits.items() if value not in hopeless}
    bounds: dict[Value, int] = {}
    while found := excess(bounds):
        # Only inputs that still reach too far are narrowed, so token ids keep their room.
        reaching = reduce(or_, [span.inputs for span in found.values()])
        carried = reduce(or_, [s.inputs for v, s in found.items() if limits[v][0] < _INT32.max], 0)
        for at, entry in enumerate(entries):
            if not reaching >> at & 1:
                continue
            widest = EXACT_IN_FLOAT if carried >> at & 1 else _INT32.max // 2
            reach = max(map(abs, _range_of(entry, bounds.get(entry, inf))))
            bounds[entry] = max(min(int(reach) // 2, widest), 1)
    return bounds


def _tell_of_wrapping(
    graph: Graph, limits: Limits, entries: list[Value], diagnostics: Diagnostics
) -> None:
    """Below zero, a wide unsigned integer would become one that no NNAPI type holds."""
    unsigned = [x for x in limits if x.dtype.kind == "u" and x.dtype.itemsize > 2]
    if unsigned:
        spans = Spans(graph.nodes, {x: _range_of(x, inf) for x in entries})
        for value in unsigned:
            if spans[value].low < 0:
                text = "unsigned integers of 32 and 64 bits do not wrap around below zero"
                diagnostics.notice("integer", text, limits[value][1].name)


def _range_of(entry: Value, bound: float) -> tuple[float, float]:
    limits = np.iinfo(entry.dtype)
    return max(limits.min, _INT32.min, -bound), min(limits.max, _INT32.max, bound)


def _only_indices(graph: Graph) -> set[Value]:
    """Integers that only add up to an index: where one is too large, the source fails too."""
    found: set[Value] = set()

    def is_harmless(reader: Node, value: Value) -> bool:
        if reader.op is ops.gather and reader.inputs[0] is not value:
            return reader.inputs[0].shape[reader.attrs["axis"]] <= EXACT_IN_FLOAT
        if reader.op is ops.less:
            # The test for an index from the back, which itself goes only into that index.
            return reader.inputs[1].scalar() == 0 and reader.output in found
        return (reader.op.moves or reader.op in _BUILD_AN_INDEX) and reader.output in found

    computed = [y for node in graph.nodes for y in node.outputs if not y.is_float]
    for value in reversed(computed):
        readers = graph.readers(value)
        if value not in graph.results and all(is_harmless(node, value) for node in readers):
            found.add(value)
    return found


def _report(diagnostics: Diagnostics, span: Span, limit: int, origin: Origin) -> None:
    exact = f"exact up to 2^{limit.bit_length()}"
    if span.size == inf:
        text = f"integers whose range is not known at conversion are {exact}"
        diagnostics.notice("integer", text, origin.name)
    else:
        rule = f"at this API level, this operation's integers are {exact}"
        found = f"they may reach {span.size:.3g}"
        diagnostics.blockers.append(Blocker(origin.name, origin.operator, rule, found, ""))
