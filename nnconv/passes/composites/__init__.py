"""Recognise normalizations, GELU and attention where an exporter has spelled them out."""

from collections.abc import Callable
from dataclasses import replace

from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node, OpDef
from nnconv.passes.composites.attention import attention
from nnconv.passes.composites.gelu import gelu
from nnconv.passes.composites.normalization import folded_layer_norm, layer_norm, rms_norm
from nnconv.passes.matches import Match, inner_nodes, replace_matches

# By the op of a formula's last node.
_PATTERNS: dict[OpDef, tuple[Callable[[Node], Match | None], ...]] = {
    ops.mul: (layer_norm, rms_norm, gelu),
    ops.div: (layer_norm, rms_norm),
    ops.add: (folded_layer_norm,),
    ops.matmul: (attention,),
}
_TELLTALES = {ops.reduce_mean, ops.erf, ops.tanh, ops.matmul}


def recognise_composites(graph: Graph) -> Graph:
    """A formula is left alone if anything else needs one of its inner values."""
    found, absorbed = {}, dict(graph.absorbed)
    for node in graph.nodes if _TELLTALES & graph.ops else ():
        for pattern in _PATTERNS.get(node.op, ()):
            if (match := pattern(node)) and (inner := inner_nodes(graph, node, match)):
                found[node] = match
                absorbed |= {part.origin: node.origin for part in inner}
                break
    return replace_matches(replace(graph, absorbed=absorbed), found) if found else graph
