"""Rewrites of the IR that suit any target."""

from nnconv.ir.collector import collector_paused
from nnconv.ir.graph import Graph
from nnconv.passes.fuse import fuse
from nnconv.passes.layout import settle_layout
from nnconv.passes.quantized_inputs import lift_quantized_inputs
from nnconv.passes.shuffles import recognise_shuffles


@collector_paused()
def simplify(graph: Graph) -> Graph:
    return fuse(settle_layout(recognise_shuffles(lift_quantized_inputs(graph))))
