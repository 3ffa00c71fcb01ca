"""The passes that keep narrow weights narrow, before and during lowering."""

from dataclasses import replace

from nnconv.conversion.options import Options
from nnconv.ir import ops
from nnconv.ir.graph import Graph
from nnconv.ir.runner import run_pass
from nnconv.lowering import Target
from nnconv.lowering.precision import NodeTest, never
from nnconv.spec.enums import Op

WEIGHTS_ONLY = "int8-weights"


def with_rounded_weights(graph: Graph, options: Options) -> tuple[Graph, Options]:
    """Also gives the options for lowering, to which such a graph is one of floats."""
    if options.quantization is None or options.quantize != WEIGHTS_ONLY:
        return graph, options
    from nnconv.quantize.weight_only import round_weights

    rounded = run_pass(round_weights, graph, options.quantization.keep_float)
    return rounded, replace(options, quantization=None)


def with_narrow_embeddings(graph: Graph, target: Target) -> Graph:
    if graph.weight_bits > 8 or ops.gather not in graph.ops or not target.has(Op.DEQUANTIZE):
        return graph
    from nnconv.quantize.embeddings import narrow_embeddings

    return run_pass(narrow_embeddings, graph)


def lookups_in_half(legal: Graph, target: Target) -> NodeTest:
    """The nodes that lose nothing in float16, and save a table's memory by it."""
    if legal.weight_bits != 16 or ops.gather not in legal.ops or not target.has(Op.CAST):
        return never
    from nnconv.quantize.embeddings import half_lookups

    return half_lookups(legal).__contains__
