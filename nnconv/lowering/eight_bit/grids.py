"""Find the grid to which each value is going to be rounded."""

from nnconv.ir import ops
from nnconv.ir.graph import Graph, OpDef
from nnconv.ir.types import Quant
from nnconv.ir.value import Value

_MONOTONIC = (ops.concat, ops.clip, ops.maximum, ops.minimum)


def passes_grid_back(op: OpDef) -> bool:
    """Whether rounding before it gives what rounding after it does."""
    return op in _MONOTONIC or (op.moves and op is not ops.top_k)


def downstream_grids(graph: Graph) -> dict[Value, Quant]:
    """Values that nothing sees before they are rounded, moved perhaps, to an 8-bit grid."""
    grids: dict[Value, Quant] = {}
    for node in reversed(graph.nodes) if ops.fake_quantize in graph.ops else ():
        if node.op is ops.fake_quantize:
            quant = node.attrs["quant"] if node.attrs["quant"].is_plain else None
        elif passes_grid_back(node.op):
            quant = grids.get(node.output)
        else:
            continue
        for x in node.inputs if quant else ():
            if quant and x.is_float and graph.sole_reader(x):
                grids[x] = quant
    return grids
