"""Decide which nodes of a legal graph compute in 8 bits."""

from collections.abc import Mapping

from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node
from nnconv.ir.layers import fused_clip
from nnconv.ir.value import Value
from nnconv.lowering import Target
from nnconv.lowering.eight_bit.trials import eight_bit_objection
from nnconv.quantize.hazards import INTEGERS, Reasons, has_weights, hazards, reals
from nnconv.spec.enums import Op

BESIDE = "it lies next to a float operation, where 8 bits would add only noise"
AFTER = "it follows a float operation, and the target has no QUANTIZE (it needs API level 29)"
_UNSEEN = "it depends on a state that only other entries write, which calibration does not see"


def entries(graph: Graph) -> list[Value]:
    """The float inputs and state."""
    return reals([t.value for t in graph.inputs] + [state.current for state in graph.states])


def only_moves(node: Node) -> bool:
    """Whether it works as well on codes as on floats, and needs no grid of its own."""
    if node.op is ops.pad:
        return not node.attrs["fill"]
    return (node.op.moves and not has_weights(node)) or node.op in (ops.argmax, ops.argmin)


def needing_float(graph: Graph, target: Target) -> Reasons:
    """The nodes that have no 8-bit form, or no safe one."""
    reasons = {node: _why_float(node, target) for node in graph.nodes if _has_reals(node)}
    lacking = {node: why for node, why in reasons.items() if why}
    return {**_after_unwritten_state(graph), **hazards(graph), **lacking}


def _after_unwritten_state(graph: Graph) -> Reasons:
    unseen = {x.current for x in graph.states if x.is_shared and x.updated is x.current}
    found: Reasons = {}
    for node in graph.nodes:
        if not unseen.isdisjoint(node.inputs):
            unseen.update(node.outputs)
            if _has_reals(node):
                found[node] = _UNSEEN
    return found


def _has_reals(node: Node) -> bool:
    return any(x.is_float for x in (*node.inputs, *node.outputs))


def _why_float(node: Node, target: Target) -> str | None:
    if node.op is ops.cast:
        return INTEGERS
    if node.op in (ops.reshape, ops.fake_quantize):
        return None
    if node.op in (ops.if_, ops.while_):
        return "values enter and leave an IF or a WHILE as floats"
    if node.op is ops.rsqrt or node.outputs[0].dtype.kind == "b":
        return "one step of its input can change its result altogether"
    if node.op.is_layer and node.inputs[0].const is not None:
        return "its data is constant"
    return eight_bit_objection(node, target)


class Plan:
    """`floats` gives the reason for each node that computes on floats; the others use 8 bits.

    Float spreads from the `needed` nodes as far as the next layers. The `kept` ones stand alone.
    """

    def __init__(self, graph: Graph, target: Target, needed: Reasons, kept: Reasons) -> None:
        self.graph, self.target, self.floats = graph, target, dict(needed)
        self._activations = {
            clip: node for node in graph.nodes if (clip := fused_clip(graph, node))
        }
        for clip, node in self._activations.items():
            if has_weights(node) and node not in needed:
                self.floats.pop(clip, None)  # a layer's activation is part of the layer
        self._spread()
        self.floats.update(kept)
        for clip, node in self._activations.items():
            if reason := self.floats.get(node) or self.floats.get(clip):
                self.floats[node] = self.floats[clip] = reason
        self._wanted = self._wanted_as_codes()
        while not target.has(Op.QUANTIZE) and self._float_downstream():
            self._wanted = self._wanted_as_codes()

    def in_8_bits(self, node: Node) -> bool:
        return node not in self.floats and _has_reals(node) and node.op is not ops.fake_quantize

    def wants_codes(self, value: Value) -> bool:
        """Whether all that reads it, after any moves, would quantize it."""
        return value in self._wanted

    def is_activation(self, node: Node) -> bool:
        return node in self._activations

    def result_of(self, node: Node) -> Value:
        """Its output, after its activation."""
        return (fused_clip(self.graph, node) or node).output

    def _spread(self) -> None:
        floats, graph = self.floats, self.graph
        free = [
            node
            for node in graph.nodes
            if _has_reals(node)
            and node.op is not ops.fake_quantize
            and not has_weights(self._activations.get(node, node))
        ]
        for node in free:
            if any(x.node in floats for x in reals(node.inputs)):
                floats.setdefault(node, BESIDE)
        for node in reversed(free):
            readers = [reader for y in node.outputs for reader in graph.readers(y)]
            if readers and all(reader in floats for reader in readers):
                floats.setdefault(node, BESIDE)

    def _wanted_as_codes(self) -> set[Value]:
        """An input may be rounded on its way to an output; a float result is spared that."""
        graph, wanted = self.graph, set[Value]()
        refusing: set[Node] = set(self.floats)
        ending: set[Node] = set()
        for node in reversed(graph.nodes):
            readers = [reader for y in reals(node.outputs) for reader in graph.readers(y)]
            if only_moves(node):
                if not refusing.isdisjoint(readers) or _has_source_grid(readers):
                    refusing.add(node)
                if not readers or node.output in graph.results or not ending.isdisjoint(readers):
                    ending.add(node)
        unfit = refusing | ending
        for values, barred in (entries(graph), refusing), (self._float_results(), unfit):
            for value in values:
                readers = graph.readers(value)
                if readers and barred.isdisjoint(readers) and not _has_source_grid(readers):
                    wanted.add(value)
        # Each entry would choose a grid of its own for a state that they share.
        return wanted - {state.current for state in graph.states if state.is_shared}

    def _float_results(self) -> list[Value]:
        made = reals(y for node in self.floats for y in node.outputs)
        return [y for y in made if y not in self.graph.results]

    def _float_downstream(self) -> bool:
        """Only inputs can be quantized, so what reads a float is float. Whether any node was."""
        graph, count = self.graph, len(self.floats)
        plain = {x for x in entries(graph) if not x.quant and not self._may_enter_as_codes(x)}
        plain |= {state.current for state in graph.states if state.updated.node in self.floats}
        for node in graph.nodes:
            if any(x in plain or x.node in self.floats for x in reals(node.inputs)):
                self.floats.setdefault(node, AFTER)
        return len(self.floats) > count

    def _may_enter_as_codes(self, value: Value) -> bool:
        return value in self._wanted or _has_source_grid(self.graph.readers(value))


def _has_source_grid(readers: list[Node]) -> bool:
    """Whether the source itself gives the value a grid."""
    return any(reader.op is ops.fake_quantize for reader in readers)


def by_layer(graph: Graph, reasons: Mapping[str, str]) -> Reasons:
    """The nodes of the source layers with these names."""
    return {node: reasons[node.origin.name] for node in graph.nodes if node.origin.name in reasons}
