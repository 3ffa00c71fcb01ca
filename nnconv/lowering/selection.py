"""Choose, for one node, the best type in which the target takes a call, and write that call.

This is where `dequantize, op, quantize` becomes one 8-bit operation.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node
from nnconv.ir.layers import ACTIVATIONS, fused_clip
from nnconv.ir.value import Value
from nnconv.lowering.binding import COARSEST_IMPOSED, BoundCall, NoCall, first_taken
from nnconv.lowering.calls.context import CallContext, Memo
from nnconv.lowering.calls.elementwise import COMPARISONS
from nnconv.lowering.constants import constant
from nnconv.lowering.precision import Precision, data_of, exact_codes, is_on_grids
from nnconv.lowering.storage import EXACT_IN_FLOAT, Holdings, Storage
from nnconv.lowering.target import FLOAT, HALF
from nnconv.spec.checks import Violation
from nnconv.spec.enums import FuseCode, Op, OperandCode
from nnconv.spec.graph import Operand, OperandType

_ONLY_COMPARE = frozenset({*COMPARISONS, ops.maximum, ops.minimum})
_HYBRID = (
    "layers with 8-bit weights and float data are computed in float; the source's runtime "
    "quantizes their data as it goes, so results can differ from it by up to 20% of full scale"
)


class _Tail(NamedTuple):
    """`result` is the node's output after a fused clip, and `rounded` that after rounding too."""

    activation: int
    result: Value
    rounded: Value | None


class Selector:
    def __init__(self, graph: Graph, storage: Storage, precision: Precision) -> None:
        self.graph, self.storage, self.precision = graph, storage, precision
        self.writer, self.target = storage.writer, storage.target
        self._memo = Memo()
        self._constants: dict[tuple[Value, OperandType], Operand] = {}
        self._is_quantized = ops.fake_quantize in graph.ops
        self._hybrid = {notice.layer for notice in graph.notices if notice.kind == "hybrid"}

    def write(self, node: Node) -> None:
        tail = self._tail(node)
        faults: dict[OperandCode, Violation] = {}
        for ctx in self._contexts(node, tail):
            try:
                self._write(ctx, first_taken(ctx), tail)
            except NoCall as violation:
                faults = {ctx.code: violation, **faults}
            except Violation as violation:
                faults.setdefault(ctx.code, violation)
            else:
                if ctx.code in (FLOAT, HALF) and node.outputs[0].is_float:
                    self._tell_of_float(node, faults.get(self.target.eight_bit))
                return
        raise next(reversed(faults.values()))

    def _tail(self, node: Node) -> _Tail:
        result, activation = node.outputs[0], 0
        if clip := fused_clip(self.graph, node):
            activation = FuseCode[ACTIVATIONS[clip.attrs["low"], clip.attrs["high"]]].value
            result = clip.output
        reader = self.graph.sole_reader(result) if self._is_quantized else None
        is_rounded = reader is not None and reader.op is ops.fake_quantize
        return _Tail(activation, result, reader.output if reader and is_rounded else None)

    def _contexts(self, node: Node, tail: _Tail) -> Iterator[CallContext]:
        """Shapes that spare a RESHAPE come first, but the node's own are those that were judged."""
        own = tail.result.quant
        grid = own or (tail.rounded.quant if tail.rounded is not None else None)
        for target, code in product(self.target.choices, self._codes(node)):
            for storage in (self.storage, None):
                facts = tail.activation, grid, own is not None, self.graph, storage, self._memo
                yield CallContext(node, target, code, *facts)

    def _codes(self, node: Node) -> list[OperandCode]:
        """The types to try, best first."""
        data = data_of(node.op, node.inputs)
        if not data[0].is_float:
            codes = exact_codes(node.op, data[0])
            held = [{type.code for type in self.storage.held(x)} for x in data if x.const is None]
            is_carried = {FLOAT} in held and all(FLOAT in forms for forms in held)
            only_picks = node.op.moves or node.op in _ONLY_COMPARE or node.op is ops.select
            return codes[::-1] if is_carried and only_picks else codes
        codes = [HALF, FLOAT] if self.precision.in_half(node) else [FLOAT]
        if is_on_grids(data) and not self.precision.in_float(node):
            return [self.target.eight_bit, *codes]
        return codes

    def _tell_of_float(self, node: Node, fault: Violation | None) -> None:
        diagnostics, layer = self.writer.diagnostics, node.origin.name
        is_weighted = node.op.is_layer or node.op is ops.lstm
        if self._is_quantized:
            reason = fault.rule if fault else "its input is not quantized"
            diagnostics.notice("float", reason, layer)
        elif is_weighted and node.inputs[1].quant and layer not in self._hybrid:
            diagnostics.notice("hybrid", _HYBRID, layer)

    def _write(self, ctx: CallContext, call: BoundCall, tail: _Tail) -> None:
        node, pairs = ctx.node, zip(call.values, call.inputs, strict=True)
        indices = [self._index(node, call.op, value, operand) for value, operand in pairs]
        made = self.storage.append(call.op, indices, call.types, call.level)
        for use, index in zip(call.outputs, made, strict=True):
            if use.value is node.outputs[0]:
                self._put_result(ctx, call.op, index, tail)
            elif use.value is not None:
                self.storage.put(use.value, index)

    def _index(self, node: Node, op: Op, value: Value | None, operand: Operand) -> int:
        if value is None:
            return self.writer.constant(operand)
        type, only_compared = operand.type, node.op in _ONLY_COMPARE
        if value.const is None:
            return self.storage.fetch(value, type)
        if type.code is FLOAT and not only_compared:
            self.storage.limit(value, EXACT_IN_FLOAT)
        if (written := self._constants.get((value, type))) is None:
            written = self._constants[value, type] = constant(value, type, only_compared)
        return self.storage.constant(op, written)

    def _put_result(self, ctx: CallContext, op: Op, index: int, tail: _Tail) -> None:
        type, result = self.writer.operands[index].type, tail.result
        if type.scale and not ctx.keeps_grid and tail.rounded is not None and ctx.grid:
            if type.scale > COARSEST_IMPOSED * ctx.grid.scale:
                text = f"at this API level, 8-bit {op.name} rounds to steps of {type.scale:.2g}"
                self.writer.diagnostics.notice("approximation", text, ctx.node.origin.name)
            wanted = self.target.quantized_type(ctx.grid, type.shape)
            index, result = self.storage.rescale(index, wanted), tail.rounded
        self.storage.put(result, index)
        if result is not tail.result:
            self.storage.holdings[tail.result] = Holdings()  # it is done, though held nowhere
