"""Find the nodes that need float32, whatever the data: no narrower type is safe for them."""

from collections.abc import Callable, Iterable
from math import inf

import numpy as np

from nnconv.ir import ops
from nnconv.ir.axes import unbroadcast
from nnconv.ir.graph import Graph, Node
from nnconv.ir.value import Value

Reasons = dict[Node, str]

INTEGERS = "it computes with integers, indices or coordinates, which must stay exact"
MASK = "it applies a mask or another very large constant"
POWERS = "squares, powers and exponentials span too wide a range"
SPECTRUM = "it leads to a logarithm or a magnitude, where the smallest values count too"
OVERLAPS = "it compares the overlaps of boxes, where a rounding keeps or drops a whole box"

_SUPPRESSIONS = ("NonMaxSuppression", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
_CONTROL_FLOW = (ops.if_, ops.while_)
_BOUNDED = (ops.softmax, ops.sigmoid, ops.tanh, ops.log, ops.sin, ops.l2_normalize)
_SMALLEST_MASK = 1e4  # BERT's


def has_weights(node: Node) -> bool:
    """Whether it is a layer or an embedding: the nodes that quantization is for."""
    if node.op is ops.gather:
        return node.inputs[0].const is not None and node.inputs[0].is_float
    return node.op.is_layer and node.inputs[1].const is not None


def reals(values: Iterable[Value]) -> list[Value]:
    """Those that are floats computed at run time."""
    return [x for x in values if x.is_float and x.const is None]


def hazards(graph: Graph) -> Reasons:
    return {
        **wide_range_nodes(graph, lambda node: bool(node.part_of) or _is_power(node), POWERS),
        **dict.fromkeys(_spectra(graph), SPECTRUM),
        **wide_range_nodes(graph, _has_huge_constant, MASK),
        **dict.fromkeys(_exact_nodes(graph), INTEGERS),
        **{node: OVERLAPS for node in graph.nodes if node.origin.operator in _SUPPRESSIONS},
    }


def wide_range_nodes(graph: Graph, starts: Callable[[Node], bool], reason: str) -> Reasons:
    """The nodes that make wild values, and those after them until the range is ordinary again."""
    found: Reasons = {}
    wild: set[Value] = set()
    for node in graph.nodes:
        if starts(node) or (not wild.isdisjoint(node.inputs) and not has_weights(node)):
            found[node] = reason
            if not _narrows_range(node):
                wild.update(reals(node.outputs))
    return found


def constant_sizes(node: Node) -> list[float]:
    """The largest size in each float constant of a node, padding and finite bounds included."""
    constants = [unbroadcast(x.const) for x in node.inputs if x.const is not None and x.is_float]
    sizes = [float(np.maximum(array.max(), -array.min())) for array in constants]
    return [inf if np.isnan(size) else size for size in sizes] + [abs(node.attrs.get("fill", 0))]


def _narrows_range(node: Node) -> bool:
    """A composite op keeps its squares to itself, and a division by a norm or a sum ends one."""
    if node.part_of or node.op in _BOUNDED:
        return True
    divides = node.op is ops.div or (node.op is ops.mul and any(map(_is_reciprocal, node.inputs)))
    return divides and len(reals(node.inputs)) == 2


def _is_reciprocal(x: Value) -> bool:
    node = x.unreshaped().made_by(ops.rsqrt, ops.div)
    return node is not None and (node.op is ops.rsqrt or node.inputs[0].const is not None)


def _is_power(node: Node) -> bool:
    is_square = node.op is ops.mul and node.inputs[0] is node.inputs[1] and node.output.is_float
    return is_square or node.op in (ops.pow_, ops.exp, ops.reduce_prod)


def _has_huge_constant(node: Node) -> bool:
    return not node.op.sums_products and max(constant_sizes(node)) >= _SMALLEST_MASK


def _spectra(graph: Graph) -> set[Node]:
    """A sound's front end: transforms with no bias, before a logarithm or a complex magnitude."""
    found: set[Node] = set()
    needed: set[Value] = set()
    for node in reversed(graph.nodes):
        is_learned = node.op.sums_products and (
            not node.op.is_layer or node.inputs[2].scalar() != 0
        )
        passes = not is_learned and node.op not in (*_BOUNDED, ops.exp, ops.clip)
        if node.op is ops.log or _is_magnitude(node) or (passes and needed & set(node.outputs)):
            found.add(node)
            needed.update(reals(node.inputs))
    return found


def _is_magnitude(node: Node) -> bool:
    return node.op is ops.add and all(x.node and _is_power(x.node) for x in node.inputs)


def _exact_nodes(graph: Graph) -> set[Node]:
    """Those that only integers feed, and those that lead to an integer, a floor or a phase.

    A layer in front of the latter only estimates, unless it too is fed by integers alone.
    """
    whole: set[Value] = set()
    wide: set[Value] = set()  # whole numbers that may not fit in 8 bits
    exact = set()
    for node in graph.nodes:
        given = reals(node.inputs)
        if node.op is ops.cast and not given:
            whole.update(node.outputs)
            wide.update(node.outputs if node.inputs[0].dtype.itemsize > 1 else ())
        elif whole.issuperset(given) and not (node.op is ops.gather and has_weights(node)):
            whole.update(node.outputs)
        if not wide.isdisjoint(given) and not has_weights(node):
            exact.add(node)
            wide.update(reals(node.outputs) if wide.issuperset(given) else ())
    needed: set[Value] = set()
    for node in reversed(graph.nodes):
        if sensitive := _sensitive_inputs(node):
            exact.add(node)
            needed.update(sensitive)
        elif needed & set(node.outputs) and (not node.op.sums_products or node.output in whole):
            exact.add(node)
            needed.update(reals(node.inputs))
    return exact


def _sensitive_inputs(node: Node) -> list[Value]:
    if node.op is ops.roi_align:
        return reals(node.inputs[1:])
    if node.op is ops.select and not node.output.is_float:
        return [node.inputs[0]]  # as where a tree's comparison chooses its next node
    is_sensitive = node.op in (ops.cast, ops.floor, ops.sin, *_CONTROL_FLOW)
    return reals(node.inputs) if is_sensitive else []
