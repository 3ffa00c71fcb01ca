"""Compute a graph in float16, but for the nodes where that would overflow or lose meaning."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from nnconv.errors import Blocker, InputError, UnsupportedError
from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node
from nnconv.lowering import Target, emit
from nnconv.lowering.target import HALF
from nnconv.program.model import Program
from nnconv.quantize.effects import Effects, causes_in_float16
from nnconv.quantize.floats import explain_floats
from nnconv.quantize.hazards import Reasons, constant_sizes, hazards, wide_range_nodes
from nnconv.quantize.plan import by_layer
from nnconv.quantize.running import Seen
from nnconv.spec.checks import first_level
from nnconv.spec.enums import Op

_LIMITS = np.finfo(np.float16)
_LARGEST, _SMALLEST = float(_LIMITS.max), float(_LIMITS.smallest_normal)
_HEADROOM = 4  # over the samples' largest value
_LONG_SUM = 256


def require_half(graph: Graph, target: Target) -> None:
    if ops.fake_quantize in graph.ops:
        remedy = "leave out quantize= (--quantize)"
        fault = "float16 is for float models", "this one is quantized already", remedy
    elif not target.on_cpu.has(Op.ADD, HALF):
        level = f"{first_level(Op.ADD, HALF):d}"
        remedy = f"convert for API level {level}, with api_level={level} (--api-level {level})"
        fault = f"float16 needs API level {level}", "", remedy
    elif lacking := [each.name for each in target.drivers if not each.implements(Op.ADD, HALF)]:
        raise InputError(
            f"the driver {lacking[0]} has no float16 tensors; quantize to 8 bits, or leave out "
            "quantize= (--quantize)"
        )
    else:
        return
    raise UnsupportedError([Blocker(graph.outputs[0].name, "output", *fault)])


class HalfPrecision:
    """`seen` holds what samples showed of the values, if there were any."""

    def __init__(self, graph: Graph, target: Target, seen: Seen) -> None:
        self._graph, self._target, self._seen = graph, target, seen
        self._needed = {
            **wide_range_nodes(graph, _is_long_sum, "a long sum may overflow float16"),
            **wide_range_nodes(graph, _has_misfit, "a constant of it is beyond float16's range"),
            **_out_of_range(graph, seen),
            **hazards(graph),
        }

    @cached_property
    def effects(self) -> Effects:
        narrow = [node for node in self._graph.nodes if node not in self._needed]
        return Effects(causes_in_float16(narrow, self._seen) if self._seen else ())

    def program(self, kept: Mapping[str, str]) -> Program:
        """`kept` gives, by name, the reason for each further layer that stays in float32."""
        graph = self._graph
        reasons = {**self._needed, **by_layer(graph, kept)}
        narrow = {node for node in graph.nodes if node not in reasons}
        program = emit(graph, self._target, narrow.__contains__)
        return explain_floats(program, {n.origin.name: why for n, why in reasons.items()}, True)


def _is_long_sum(node: Node) -> bool:
    return node.op is ops.reduce_sum and node.inputs[0].size > _LONG_SUM * node.output.size


def _has_misfit(node: Node) -> bool:
    """An epsilon that becomes zero, or a weight that becomes infinite. A tiny bias is harmless."""
    sizes = constant_sizes(node)
    vital = sizes if node.op.elementwise else sizes[:1]
    return max(sizes) > _LARGEST or any(0 < size < _SMALLEST for size in vital)


def _out_of_range(graph: Graph, seen: Seen) -> Reasons:
    sizes = {x: max(map(abs, found.bounds)) for x, found in seen.items()}
    misfits = {
        x for x, size in sizes.items() if size and not _SMALLEST < size < _LARGEST / _HEADROOM
    }
    return {
        node: "on the samples, its values are beyond float16's range"
        for node in graph.nodes
        if not misfits.isdisjoint(node.inputs + node.outputs)
    }
