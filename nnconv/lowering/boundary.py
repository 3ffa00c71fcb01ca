"""Take off the graph what the caller's side can do: moving and decoding inputs and outputs."""

from dataclasses import replace

from nnconv.ir import ops
from nnconv.ir.graph import Graph, Move, Node, Terminal
from nnconv.ir.value import Value

_MOVES = (ops.reshape, ops.transpose)


def peel_boundary(graph: Graph) -> Graph:
    """The graph without those nodes. Its inputs may be values that a dropped node made."""
    peeled: set[Node] = set()
    inputs = tuple([_peel_input(graph, terminal, peeled) for terminal in graph.inputs])
    entries = {terminal.value for terminal in inputs}
    updates = {state.updated for state in graph.states}
    for node in reversed(graph.nodes):
        is_step = node.op in _MOVES or (node.op is ops.encode and node.attrs["quant"].is_plain)
        is_shared = is_step and (node.output in updates or node.output in entries)
        if is_step and not is_shared and peeled.issuperset(graph.readers(node.output)):
            peeled.add(node)
    if not peeled:
        return graph
    outputs = tuple([_peel_output(terminal, peeled, entries) for terminal in graph.outputs])
    nodes = tuple([node for node in graph.nodes if node not in peeled])
    return replace(graph, inputs=inputs, outputs=outputs, nodes=nodes)


def _move(node: Node) -> Move:
    return Move(node.inputs[0].shape, node.output.shape, node.attrs.get("axes"))


def _peel_input(graph: Graph, terminal: Terminal, peeled: set[Node]) -> Terminal:
    value, moves = terminal.value, list(terminal.moves)
    while (node := graph.sole_reader(value)) and node.op in _MOVES:
        peeled.add(node)
        moves.append(_move(node))
        value = node.output
    return terminal._replace(value=value, moves=tuple(moves))


def _peel_output(terminal: Terminal, peeled: set[Node], entries: set[Value]) -> Terminal:
    value, quant, moves = terminal.value, terminal.quant, list(terminal.moves)
    if (node := value.made_by(ops.encode)) and node.attrs["quant"].is_plain:
        value, quant = node.inputs[0], node.attrs["quant"]
    while (node := value.node) in peeled and node and value not in entries:
        if node.op is ops.encode:
            quant = node.attrs["quant"]
        else:
            moves.insert(0, _move(node))
        value = node.inputs[0]
    return terminal._replace(value=value, quant=quant, moves=tuple(moves))
