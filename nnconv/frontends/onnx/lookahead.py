"""How many rows of a node's result the graph goes on to read."""

from onnx import TensorProto, numpy_helper

from nnconv.frontends.onnx.registry import NodeContext
from nnconv.frontends.onnx.source import SourceGraph, SourceNode

_FURTHEST = 8  # nodes


def rows_read(ctx: NodeContext) -> int | None:
    """For a matrix: the number of leading rows, if every way from it leads to a Slice of those."""
    return _rows_read(ctx, ctx.node.outputs[0], 3, _FURTHEST)


def _rows_read(ctx: NodeContext, name: str, width: int, reach: int) -> int | None:
    """`width` is the number of columns, or 0 for a vector."""
    graph = ctx.graphs[0]
    if not reach or name in ctx.results:
        return None
    most = 0
    for node in graph.nodes:
        if name in node.reads and any(output in ctx.needed for output in node.outputs):
            if node.inputs[:1] != [name] or node.reads.count(name) > 1:
                return None
            rows = _leading_rows(graph, node)
            if rows is None and (left := _width_after(graph, node, width)) is not None:
                rows = _rows_read(ctx, node.outputs[0], left, reach - 1)
            if rows is None:
                return None
            most = max(most, rows)
    return most


def _operands(graph: SourceGraph, node: SourceNode, *names: str) -> list[list[int] | None]:
    """Small constants, from the inputs after the first or from attributes. [] is an absent one."""
    found: list[list[int] | None] = []
    for name, tensor in zip(names, [*node.inputs[1:], *[""] * len(names)], strict=False):
        stored = graph.initializers.get(tensor)
        if not tensor:
            found.append(node.attributes.get(name, []))
        elif isinstance(stored, TensorProto) and not stored.external_data:
            found.append(None if tensor in graph.inputs else numpy_helper.to_array(stored).tolist())
        else:
            found.append(None)
    return found


def _leading_rows(graph: SourceGraph, node: SourceNode) -> int | None:
    if node.operator != "Slice":
        return None
    starts, ends, axes, steps = _operands(graph, node, "starts", "ends", "axes", "steps")
    is_leading = starts == [0] and axes in ([], [0]) and steps in ([], [1])
    return ends[0] if is_leading and ends and ends[0] > 0 else None


def _width_after(graph: SourceGraph, node: SourceNode, width: int) -> int | None:
    """None unless each row of the result comes from the same row of the input."""
    match node.operator:
        case "Cast" | "Identity":
            return width
        case "Gather" if width and node.attributes.get("axis") in (1, -1):
            (columns,) = _operands(graph, node, "indices")
            return 0 if isinstance(columns, int) else 1 if columns in ([0], [1], [2]) else None
        case "Slice" if width == 3:
            starts, ends, axes, steps = _operands(graph, node, "starts", "ends", "axes", "steps")
            is_last = starts == [2] and ends and ends[0] > 2 and steps in ([], [1])
            return 1 if is_last and axes in ([1], [-1]) else None
        case "Squeeze" if width == 1:
            return 0 if _operands(graph, node, "axes")[0] in ([1], [-1]) else None
        case "Reshape" if width <= 1:
            return 0 if _operands(graph, node, "shape") == [[-1]] else None
    return None
