"""Rewrites of the IR that suit any target."""

from collections.abc import Callable

from nnconv.ir.collector import collector_paused
from nnconv.ir.graph import Graph
from nnconv.ir.runner import run_pass
from nnconv.passes.composites import recognise_composites
from nnconv.passes.fuse import fuse
from nnconv.passes.layout import settle_layout
from nnconv.passes.quantized_inputs import lift_quantized_inputs
from nnconv.passes.shuffles import recognise_shuffles

PASSES: tuple[Callable[[Graph], Graph], ...] = (
    lift_quantized_inputs,
    recognise_composites,
    recognise_shuffles,
    settle_layout,
    fuse,
)


@collector_paused()
def simplify(graph: Graph) -> Graph:
    """Run each of `PASSES` once, in order."""
    for rewrite in PASSES:
        graph = run_pass(rewrite, graph)
    return graph
