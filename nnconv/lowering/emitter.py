"""Write one legal graph as one NNAPI model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from nnconv.errors import Blocker, Refusal
from nnconv.ir import ops
from nnconv.ir.diagnostics import Diagnostics
from nnconv.ir.graph import Graph, Node, Origin
from nnconv.ir.value import Value
from nnconv.lowering.casts import write_cast, write_fake_quantize
from nnconv.lowering.eight_bit.preparation import prepare_eight_bit
from nnconv.lowering.precision import Precision
from nnconv.lowering.ranges import input_bounds
from nnconv.lowering.selection import Selector
from nnconv.lowering.storage import Holdings, Storage, natural_code, operand_shape
from nnconv.lowering.target import Target
from nnconv.lowering.writer import ModelWriter
from nnconv.program.model import Provenance, SourceTensor
from nnconv.spec.checks import Violation, first_level
from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.faults import READS_AN_OUTPUT
from nnconv.spec.graph import Model, Operand, OperandType
from nnconv.spec.partitioning import starts_on_constants


class Emitter:
    """Faults go to `diagnostics` as blockers, and leave a model that must not be used."""

    def __init__(
        self,
        graph: Graph,
        target: Target,
        precision: Precision,
        provenance: dict[Model, Provenance],
        diagnostics: Diagnostics,
    ) -> None:
        self.graph = graph = prepare_eight_bit(graph, target, precision.in_float)
        self.target, self.precision, self.provenance = target, precision, provenance
        self.diagnostics = diagnostics
        diagnostics.add(graph.blockers, graph.notices)
        self.writer = ModelWriter(target, diagnostics)
        self.storage = Storage(self.writer)
        self._selector = Selector(graph, self.storage, precision)
        self._outputs: list[int] = []
        self._given_out: set[int] = set()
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
        self.diagnostics.blockers.append(Blocker(name, operator, fault.rule, fault.found, remedy))

    def write_nodes(self) -> None:
        for node in self.graph.nodes:
            if node.outputs and node.outputs[0] in self.storage.holdings:
                continue  # fused into an earlier operation
            self.writer.origin = node.origin
            try:
                self._write(node)
            except (Refusal, Violation) as fault:
                self._block(fault)
                self.storage.stand_in_for(node.outputs)

    def _write(self, node: Node) -> None:
        if node.op is ops.reshape:
            self.storage.share(node.output, node.inputs[0])
        elif node.op is ops.fake_quantize:
            write_fake_quantize(self.storage, node.inputs[0], node.output)
        elif node.op is ops.cast:
            write_cast(self.storage, node.inputs[0], node.output, node.attrs["fits"])
        elif node.op is ops.if_ or node.op is ops.while_:
            self._write_control_flow(node)
        elif node.op is ops.opaque:
            self.storage.stand_in_for(node.outputs)
        else:
            self._selector.write(node)

    def _write_control_flow(self, node: Node) -> None:
        storage, writer, blockers = self.storage, self.writer, self.diagnostics.blockers
        op = Op.IF if node.op is ops.if_ else Op.WHILE
        found = "its condition depends on the model's inputs"
        if not self.target.on_cpu.has(op):
            raise Refusal(f"{op.name} needs API level {first_level(op):d}", found)
        for driver in self.target.choices[-1].drivers:
            if not driver.implements(op):  # said first, or its bodies' faults would hide it
                raise Refusal(f"{driver.name} does not implement {op.name}", found)
        known = len(blockers)
        kind = OperandType(OperandCode.MODEL)
        bodies = [Operand(kind, model=self._body(graph)) for graph in node.attrs.values()]
        if len(blockers) > known:
            storage.stand_in_for(node.outputs)
            return
        indices = [storage.fetch(x, _plain_type(x)) for x in node.inputs]
        at = 1 if op is Op.IF else 0  # IF takes its condition first
        indices[at:at] = map(writer.constant, bodies)
        types = [_plain_type(y) for y in node.outputs]
        level = self.target.choices[-1].check(
            op, [writer.operands[index] for index in indices], types
        )
        for y, index in zip(node.outputs, writer.append(op, indices, types, level), strict=True):
            storage.put(y, index)

    def _body(self, graph: Graph) -> Model:
        target = replace(self.target, in_body=True)
        inner = Emitter(graph, target, self.precision, self.provenance, self.diagnostics)
        inputs = [inner.storage.fetch(t.value, _plain_type(t.value)) for t in inner.graph.inputs]
        inner.write_nodes()
        for terminal in inner.graph.outputs:
            with inner.blaming(self.writer.origin):
                inner.output(terminal.value, _plain_type(terminal.value))
        input_bounds(inner.graph, inner.storage.limits, self.diagnostics, can_check=False)
        self.writer.level = max(self.writer.level, inner.writer.level)
        return inner.finish(inputs, is_body=True)

    def entry(self, value: Value) -> int:
        """The operand of an input, which even an unused one must have."""
        held = self.storage.held(value)
        if not held:
            self.storage.fetch(value, self.storage.any_type(value))
        return next(iter(held.values()))

    def output(self, value: Value, type: OperandType) -> None:
        if value.size:
            index = self.storage.fetch(value, type)
        else:
            index = self.writer.constant(Operand(type, np.zeros(type.shape, type.dtype)))
        if index not in self.writer.computed or index in self._given_out:
            index = self.storage.copy(index)
        self._outputs.append(index)
        self._given_out.add(index)

    def finish(self, inputs: list[int], is_body: bool = False) -> Model:
        """The constants that drivers want fed follow the other `inputs`."""
        writer = self.writer
        inputs = [*inputs, *writer.fed.values()]
        is_cut_in_steps = is_body or {ops.if_, ops.while_} & self.graph.ops
        if is_cut_in_steps and starts_on_constants(writer.operands, writer.operations, inputs):
            self.storage.copy(inputs[0])  # unused, but it gives the first step an input
        self._copy_outputs_that_are_read()
        model = Model(
            writer.kept_operands(), tuple(writer.operations), tuple(inputs), tuple(self._outputs)
        )
        tensors = {}
        for value, holdings in self.storage.holdings.items():
            if value.alias and holdings.operands:
                tensors[next(iter(holdings.operands.values()))] = SourceTensor(*value.alias)
        self.provenance[model] = Provenance(tuple(writer.layers), tensors)
        return model

    def _copy_outputs_that_are_read(self) -> None:
        writer = self.writer
        read = {index for operation in writer.operations for index in operation.inputs}
        if read.isdisjoint(self._outputs):
            return
        if self.target.avoids(READS_AN_OUTPUT):
            self._outputs = [self.storage.copy(i) if i in read else i for i in self._outputs]
        else:
            writer.level = max(writer.level, READS_AN_OUTPUT.mended_level)


def _plain_type(value: Value) -> OperandType:
    """The type in which a value enters and leaves a body."""
    return OperandType(natural_code(value), operand_shape(value))
