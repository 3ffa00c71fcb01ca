"""Write one legal graph as one NNAPI model."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from nnconv.errors import Blocker, Refusal
from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node, Origin
from nnconv.ir.value import Value
from nnconv.lowering.eight_bit import prepare_eight_bit
from nnconv.lowering.precision import Precision
from nnconv.lowering.ranges import input_bounds
from nnconv.lowering.selection import Selector
from nnconv.lowering.storage import EXACT_IN_FLOAT, Holdings, Storage, natural_code, operand_shape
from nnconv.lowering.target import FLOAT, INT, Target
from nnconv.lowering.writer import ModelWriter
from nnconv.program.model import Provenance, SourceTensor
from nnconv.spec.checks import Violation, first_level
from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.graph import Model, Operand, OperandType
from nnconv.spec.partitioning import starts_on_constants


def _plain_type(value: Value) -> OperandType:
    """The type in which a value enters and leaves the body of an IF or a WHILE."""
    return OperandType(natural_code(value), operand_shape(value))


class Emitter:
    """Faults go to the graph's journal as blockers, and leave a model that must not be used."""

    def __init__(
        self,
        graph: Graph,
        target: Target,
        precision: Precision,
        provenance: dict[Model, Provenance],
    ) -> None:
        self.graph = graph = prepare_eight_bit(graph, target, precision.in_float)
        self.target, self.precision, self.provenance = target, precision, provenance
        self.writer = ModelWriter(target)
        self.storage = Storage(self.writer)
        self._selector = Selector(graph, self.storage, precision)
        self._outputs: list[int] = []
        for terminal in graph.inputs:
            is_exact_in_half = np.can_cast(terminal.dtype, np.float16)
            has_one_use = terminal.value.is_float and graph.sole_reader(terminal.value) is not None
            self.storage.holdings[terminal.value] = Holdings({}, is_exact_in_half or has_one_use)
        for state in graph.states:
            self.storage.holdings[state.current] = Holdings()
            if not state.current.is_float:
                self.entry(state.current)

    @contextmanager
    def blaming(self, origin: Origin) -> Iterator[None]:
        self.writer.origin = origin
        try:
            yield
        except (Refusal, Violation) as fault:
            self._block(fault)

    def _block(self, fault: Refusal | Violation) -> None:
        name, operator, _ = self.writer.origin
        remedy = fault.remedy if isinstance(fault, Refusal) else ""
        self.graph.journal.blockers.append(Blocker(name, operator, fault.rule, fault.found, remedy))

    def write_nodes(self) -> None:
        holdings = self.storage.holdings
        for node in self.graph.nodes:
            if node.outputs and node.outputs[0] in holdings:
                continue  # fused into an earlier operation
            self.writer.origin = node.origin
            try:
                self._write(node)
                if node.op is not ops.opaque:
                    continue
            except (Refusal, Violation) as fault:
                self._block(fault)
            for y in node.outputs:
                holdings[y] = Holdings()

    def _write(self, node: Node) -> None:
        if node.op is ops.reshape:
            self.storage.share(node.output, node.inputs[0])
        elif node.op is ops.snap:
            self._snap(node.inputs[0], node.output)
        elif node.op is ops.cast:
            self._cast(node.inputs[0], node.output, node.attrs["fits"])
        elif node.op is ops.if_ or node.op is ops.while_:
            self._control_flow(node)
        elif node.op is not ops.opaque:
            self._selector.write(node)

    def _fetch_any_shape(self, x: Value, code: OperandCode) -> int:
        return self.storage.fetch(x, OperandType(code, self.storage.any_type(x).shape))

    def _snap(self, x: Value, y: Value) -> None:
        assert y.quant
        type = self.storage.any_type(x)
        index = self.storage.fetch(x, type if type.scale else OperandType(FLOAT, type.shape))
        wanted = self.target.quantized_type(y.quant, type.shape)
        self.storage.put(y, self.storage.rescale(index, wanted))

    def _cast(self, x: Value, y: Value, fits: bool) -> None:
        storage = self.storage
        if (not x.is_float and not y.is_float) or x.dtype.kind == "b":
            storage.share(y, x)
        elif x.is_float and x.made_by(ops.floor) and not fits:
            storage.holdings[y] = Holdings({self._type(i := self._fetch_any_shape(x, FLOAT)): i})
        elif x.is_float and fits:
            storage.put(y, self._fetch_any_shape(x, FLOAT))
        elif x.is_float:
            self._convert(self._fetch_any_shape(x, FLOAT), y, INT)
        elif fits or x.dtype.itemsize <= 2 or storage.any_type(x).code is not INT:
            storage.limit(x, EXACT_IN_FLOAT)
            storage.share(y, x)
        else:  # a large integer rounds here as it does in the source
            self._convert(self._fetch_any_shape(x, INT), y, FLOAT)

    def _type(self, index: int) -> OperandType:
        return self.writer.operands[index].type

    def _convert(self, index: int, y: Value, code: OperandCode) -> None:
        type = OperandType(code, self._type(index).shape)
        self.storage.put(y, self.writer.add(Op.CAST, [index], type))

    def _control_flow(self, node: Node) -> None:
        op = Op.IF if node.op is ops.if_ else Op.WHILE
        if not self.target.has(op):
            found = "its condition depends on the model's inputs"
            raise Refusal(f"{op.name} needs API level {first_level(op):d}", found)
        blockers = len(self.graph.journal.blockers)
        kind = OperandType(OperandCode.MODEL)
        bodies = [Operand(kind, model=self._body(body)) for body in node.attrs.values()]
        if len(self.graph.journal.blockers) > blockers:
            self.storage.holdings.update({y: Holdings() for y in node.outputs})
            return
        indices = [self.storage.fetch(x, _plain_type(x)) for x in node.inputs]
        at = 1 if op is Op.IF else 0
        indices[at:at] = map(self.writer.constant, bodies)
        types = [_plain_type(y) for y in node.outputs]
        level = self.writer.check(op, [self.writer.operands[i] for i in indices], types)
        for y, index in zip(
            node.outputs, self.writer.append(op, indices, types, level), strict=True
        ):
            self.storage.put(y, index)

    def _body(self, graph: Graph) -> Model:
        inner = Emitter(graph, self.target, self.precision, self.provenance)
        inputs = [inner.storage.fetch(t.value, _plain_type(t.value)) for t in inner.graph.inputs]
        inner.write_nodes()
        for terminal in inner.graph.outputs:
            with inner.blaming(self.writer.origin):
                inner.output(terminal.value, _plain_type(terminal.value))
        input_bounds(inner.graph, inner.storage.limits, can_check=False)
        self.writer.level = max(self.writer.level, inner.writer.level)
        return inner.finish(inputs, is_body=True)

    def entry(self, value: Value) -> int:
        """The operand of an input, which even an unused one must have."""
        held = self.storage.held(value)
        return (
            next(iter(held.values()))
            if held
            else self.storage.fetch(value, self.storage.any_type(value))
        )

    def output(self, value: Value, type: OperandType) -> None:
        if value.size:
            index = self.storage.fetch(value, type)
        else:
            index = self.writer.constant(Operand(type, np.zeros(type.shape, type.dtype)))
        if index not in self.writer.computed or index in self._outputs:
            index = self.storage.copy(index)
        self._outputs.append(index)

    def finish(self, inputs: list[int], is_body: bool = False) -> Model:
        writer = self.writer
        is_cut_in_steps = is_body or {ops.if_, ops.while_} & self.graph.ops
        if is_cut_in_steps and starts_on_constants(writer.operands, writer.operations, inputs):
            self.storage.copy(inputs[0])  # unused, but it gives the first step an input
        model = Model(
            tuple(writer.operands), tuple(writer.operations), tuple(inputs), tuple(self._outputs)
        )
        tensors = {}
        for value, holdings in self.storage.holdings.items():
            if value.alias and holdings.operands:
                tensors[next(iter(holdings.operands.values()))] = SourceTensor(*value.alias)
        self.provenance[model] = Provenance(tuple(writer.layers), tensors)
        return model
