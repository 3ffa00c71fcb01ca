"""Rewrite what the target lacks in terms of what it has."""

from nnconv.ir.graph import Graph
from nnconv.lowering.boundary import peel_boundary
from nnconv.lowering.expansions import (  # noqa: F401 - each registers its expansions
    arithmetic,
    blocks,
    composites,
    convolution,
    functions,
    integers,
    masks,
    matmul,
    movement,
    ranks,
    recurrent,
    reductions,
    resize,
    windows,
)
from nnconv.lowering.expansions.branches import compute_both_branches
from nnconv.lowering.expansions.legalizer import expand_all
from nnconv.lowering.target import Target
from nnconv.spec.enums import Op


def legalize(graph: Graph, target: Target) -> Graph:
    """A graph in which each node is, nearly, one NNAPI operation."""
    if not target.has(Op.IF):
        graph = compute_both_branches(graph)
    return expand_all(peel_boundary(graph), target)
