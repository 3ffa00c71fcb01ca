"""IF and WHILE, whose bodies are models of their own."""

from typing import TYPE_CHECKING

from nnconv.errors import Refusal
from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node
from nnconv.ir.value import Value
from nnconv.lowering.ranges import input_bounds
from nnconv.lowering.storage import natural_code, operand_shape
from nnconv.spec.checks import first_level
from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.graph import Model, Operand, OperandType

if TYPE_CHECKING:
    from nnconv.lowering.emitter import Emitter


def write_control_flow(outer: "Emitter", node: Node) -> None:
    storage, writer, blockers = outer.storage, outer.writer, outer.diagnostics.blockers
    op = Op.IF if node.op is ops.if_ else Op.WHILE
    if not outer.target.has(op):
        found = "its condition depends on the model's inputs"
        raise Refusal(f"{op.name} needs API level {first_level(op):d}", found)
    known = len(blockers)
    kind = OperandType(OperandCode.MODEL)
    bodies = [Operand(kind, model=_body(outer, graph)) for graph in node.attrs.values()]
    if len(blockers) > known:
        storage.stand_in_for(node.outputs)
        return
    indices = [storage.fetch(x, _plain_type(x)) for x in node.inputs]
    at = 1 if op is Op.IF else 0  # IF takes its condition first
    indices[at:at] = map(writer.constant, bodies)
    types = [_plain_type(y) for y in node.outputs]
    level = writer.check(op, [writer.operands[index] for index in indices], types)
    for y, index in zip(node.outputs, writer.append(op, indices, types, level), strict=True):
        storage.put(y, index)


def _body(outer: "Emitter", graph: Graph) -> Model:
    inner = outer.nested(graph)
    inputs = [inner.storage.fetch(t.value, _plain_type(t.value)) for t in inner.graph.inputs]
    inner.write_nodes()
    for terminal in inner.graph.outputs:
        with inner.blaming(outer.writer.origin):
            inner.output(terminal.value, _plain_type(terminal.value))
    input_bounds(inner.graph, inner.storage.limits, outer.diagnostics, can_check=False)
    outer.writer.level = max(outer.writer.level, inner.writer.level)
    return inner.finish(inputs, is_body=True)


def _plain_type(value: Value) -> OperandType:
    """The type in which a value enters and leaves a body."""
    return OperandType(natural_code(value), operand_shape(value))
