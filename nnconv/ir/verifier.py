"""What every pass may assume of a graph, and must leave true."""

from collections.abc import Iterator

from nnconv.errors import ModelError
from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node
from nnconv.ir.runner import PassRun
from nnconv.ir.types import computed_as
from nnconv.ir.value import Value


def verify_pass(run: PassRun) -> None:
    """A watcher that raises `AssertionError` at the first pass to leave a broken graph."""
    if isinstance(run.result, Graph) and (fault := next(graph_faults(run.result), None)):
        raise AssertionError(f"the pass {run.name} broke the IR: {fault}")


def graph_faults(graph: Graph) -> Iterator[str]:
    """A sentence for each invariant that does not hold, in the graph or in its bodies."""
    entries = [t.value for t in graph.inputs] + [state.current for state in graph.states]
    defined = set(entries)
    if len(defined) < len(entries) or any(x.const is not None for x in entries):
        yield "an input is a constant, or is listed twice"
    for node in graph.nodes:
        faults = [fault for x in node.inputs for fault in _value_faults(x, defined)]
        faults += _node_faults(node)
        if not defined.isdisjoint(node.outputs):
            faults.append("defines a value a second time")
        if node.op is not ops.opaque and not any(map(graph.is_used, node.outputs)):
            faults.append("is not needed")
        yield from (f"{node.op} of {node.origin.name!r} {fault}" for fault in faults)
        defined.update(node.outputs)
    for value in graph.results:
        yield from (f"an output {fault}" for fault in _value_faults(value, defined))
    for name, current, updated, initial, *_ in graph.states:
        if len({(x.shape, x.dtype) for x in (current, updated, initial)}) > 1:
            yield f"state {name!r} changes its shape or type"


def _value_faults(x: Value, defined: set[Value]) -> Iterator[str]:
    if x.const is None and x not in defined:
        yield "reads a value that nothing has made yet"
    if x.const is not None and (x.const.shape, x.const.dtype) != (x.shape, x.dtype):
        yield "reads a constant whose array has another type"
    if x.dtype != computed_as(x.dtype):
        yield f"reads {x.dtype}, where every float is float32"
    if (quant := x.quant) and quant.axis is not None:
        channels = x.shape[quant.axis : quant.axis + 1]
        if not channels == (len(quant.scales),) == (len(quant.zero_points),):
            yield "reads a value whose grid does not suit its shape"


def _node_faults(node: Node) -> Iterator[str]:
    if any(y.node is not node or y.const is not None for y in node.outputs):
        yield "has a result that is not its own"
    if node.op is ops.opaque:
        return
    if not all(y.size for y in node.outputs):
        yield "has an empty result, which should be a constant"
    if min([node.attrs.get("axis", 0), *node.attrs.get("axes", ())]) < 0:
        yield "has a negative axis"
    try:
        inferred = node.op.infer(*node.inputs, **node.attrs)
    except (ModelError, TypeError, ValueError) as error:
        yield f"has operands that do not suit it: {error}"
    else:
        results = inferred if isinstance(inferred, list) else [inferred]
        if results != [(y.shape, y.dtype) for y in node.outputs]:
            yield f"should give {results}"
    for body in node.attrs.values():
        if isinstance(body, Graph):
            yield from (f"has a body in which {fault}" for fault in graph_faults(body))
