"""Find the grid to which each value is going to be rounded."""

from nnconv.ir import ops
from nnconv.ir.graph import Graph
from nnconv.ir.types import Quant
from nnconv.ir.value import Value

# Rounding before one of these gives what rounding after it does.
_MONOTONIC = (ops.concat, ops.clip, ops.maximum, ops.minimum)


def downstream_grids(graph: Graph) -> dict[Value, Quant]:
    """Values that nothing sees before they are rounded, moved perhaps, to an 8-bit grid."""
    grids: dict[Value, Quant] = {}
    for node in reversed(graph.nodes) if ops.fake_quantize in graph.ops else ():
        if node.op is ops.fake_quantize:
            quant = node.attrs["quant"] if node.attrs["quant"].is_plain else None
        elif node.op in _MONOTONIC or (node.op.moves and node.op is not ops.top_k):
            quant = grids.get(node.output)
        else:
            continue
        for x in node.inputs if quant else ():
            if quant and x.is_float and graph.sole_reader(x):
                grids[x] = quant
    return grids
