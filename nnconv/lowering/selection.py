"""Choose, for one node, the best type and the first call that the spec accepts, and write it.

This is where `dequantize, op, quantize` becomes one 8-bit operation.
"""

from typing import NamedTuple

from nnconv.errors import Refusal
from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node
from nnconv.ir.value import Value
from nnconv.lowering.calls.context import RULES, Bias, Call, CallContext, Memo, Use
from nnconv.lowering.calls.elementwise import COMPARISONS
from nnconv.lowering.constants import constant, parameter, quantized_bias, quantized_type
from nnconv.lowering.eight_bit import TAKES_ACTIVATION
from nnconv.lowering.expansions.arithmetic import FUSED_CLIPS
from nnconv.lowering.precision import Precision
from nnconv.lowering.storage import EXACT_IN_FLOAT, Holdings, Storage, natural_code
from nnconv.lowering.target import FLOAT, HALF, SIGNED, UNSIGNED
from nnconv.spec.checks import Violation, output_quantization
from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.graph import Operand, OperandType

_EIGHT_BIT = (UNSIGNED, SIGNED)
_ONLY_COMPARE = frozenset({*COMPARISONS, ops.maximum, ops.minimum})
_WEIGHTED = frozenset({ops.dense, ops.conv, ops.depthwise_conv, ops.conv_transpose, ops.lstm})
_HYBRID = (
    "layers with 8-bit weights and float data are computed in float; the source's runtime "
    "quantizes their data as it goes, so results can differ from it by up to 20% of full scale"
)
# A grid that NNAPI imposes may be this much coarser than the one that the source asks for.
_COARSEST_IMPOSED = 2.0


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
        for code in self._codes(node):
            ctx = CallContext(self.graph, self.storage, node, code, tail.activation, self._memo)
            for call in RULES[node.op](ctx, *node.inputs, **node.attrs):
                try:
                    self._write(ctx, call, tail)
                except Violation as violation:
                    faults.setdefault(code, violation)
                else:
                    if code in (FLOAT, HALF) and node.outputs[0].is_float:
                        self._tell_of_float(node, faults.get(self.target.eight_bit))
                    return
        fault = next(reversed(faults.values()))
        raise Refusal(fault.rule, fault.found)

    def _tail(self, node: Node) -> _Tail:
        result, activation = node.outputs[0], 0
        is_open = node.op in TAKES_ACTIVATION or self._is_quantized
        reader = self.graph.sole_reader(result) if is_open else None
        if reader and reader.op is ops.clip and node.op in TAKES_ACTIVATION:
            activation = FUSED_CLIPS[reader.attrs["low"], reader.attrs["high"]].value
            result = reader.output
            reader = self.graph.sole_reader(result)
        return _Tail(
            activation, result, reader.output if reader and reader.op is ops.fake_quantize else None
        )

    def _codes(self, node: Node) -> list[OperandCode]:
        """The types to try, best first."""
        data = node.inputs[1:] if node.op is ops.select else node.inputs
        live = [x for x in data if x.const is None and x.dtype == data[0].dtype]
        if not data[0].is_float:
            codes = [natural_code(data[0]), FLOAT]
            held = [{type.code for type in self.storage.held(x)} for x in live]
            is_carried = {FLOAT} in held and all(FLOAT in forms for forms in held)
            only_picks = node.op.moves or node.op in _ONLY_COMPARE or node.op is ops.select
            return codes[::-1] if is_carried and only_picks else codes
        codes = [HALF, FLOAT] if self.precision.in_half(node) else [FLOAT]
        on_grids = all(x.quant and x.quant.is_plain for x in live or data[:1])
        if on_grids and not self.precision.in_float(node):
            return [self.target.eight_bit, *codes]
        return codes

    def _tell_of_float(self, node: Node, fault: Violation | None) -> None:
        diagnostics, layer = self.writer.diagnostics, node.origin.name
        if self._is_quantized:
            diagnostics.notice(
                "float", fault.rule if fault else "its input is not quantized", layer
            )
        elif node.op in _WEIGHTED and node.inputs[1].quant and layer not in self._hybrid:
            diagnostics.notice("hybrid", _HYBRID, layer)

    def _write(self, ctx: CallContext, call: Call, tail: _Tail) -> None:
        storage, writer, node = self.storage, self.writer, ctx.node
        operands: list[Operand] = []
        values: list[Value | None] = []
        for argument in call.inputs:
            value, operand = self._operand(ctx, argument, operands)
            values.append(value)
            operands.append(operand)
        outputs = call.outputs or [Use(y) for y in node.outputs]
        data = next(o.type for o in operands if o.type.code is ctx.code)
        types = [self._output_type(ctx, call.op, use, data, tail) for use in outputs]
        level = writer.check(call.op, operands, types)
        indices = [
            self._index(call.op, value, operand)
            for value, operand in zip(values, operands, strict=True)
        ]
        for use, index in zip(outputs, writer.append(call.op, indices, types, level), strict=True):
            if use.value is node.outputs[0]:
                self._put_result(node, index, tail)
            elif use.value is not None:
                storage.put(use.value, index)

    def _index(self, op: Op, value: Value | None, operand: Operand) -> int:
        if value is not None:
            return self.storage.fetch(value, operand.type)
        if op is Op.SELECT and operand.value is not None and not all(operand.value.strides):
            return self.storage.spread(operand.value, operand.type)
        return self.writer.constant(operand)

    def _operand(
        self, ctx: CallContext, argument: object, before: list[Operand]
    ) -> tuple[Value | None, Operand]:
        """The operand for an argument, with the value to fetch for it unless it is constant."""
        if isinstance(argument, Value):
            argument = Use(argument)
        elif isinstance(argument, Bias):
            if ctx.code in _EIGHT_BIT:
                return None, quantized_bias(argument.value, before[0].type, before[1].type)
            argument = Use(argument.value)
        elif isinstance(argument, Operand):
            return None, argument
        elif not isinstance(argument, Use):
            return None, parameter(argument, ctx.code is HALF and isinstance(argument, float))
        value, shape, code = argument.value, argument.operand_shape, argument.code or ctx.code
        assert value is not None
        if code not in _EIGHT_BIT:
            type = OperandType(code, shape)
        elif value.const is None and value.quant:
            type = self.target.quantized_type(value.quant, shape)
        else:
            type = quantized_type(value, shape, self.target)
        if value.const is None:
            return value, Operand(type)
        only_compared = ctx.node.op in _ONLY_COMPARE
        if code is FLOAT and not only_compared:
            self.storage.limit(value, EXACT_IN_FLOAT)
        if (operand := self._constants.get((value, type))) is None:
            operand = self._constants[value, type] = constant(value, type, only_compared)
        return None, operand

    def _output_type(
        self, ctx: CallContext, op: Op, use: Use, data: OperandType, tail: _Tail
    ) -> OperandType:
        code, shape = use.code or ctx.code, use.operand_shape
        if code not in _EIGHT_BIT:
            return OperandType(code, shape)
        imposed = output_quantization(op, code)
        is_result = use.value is ctx.node.outputs[0]
        if imposed == "same" and (not is_result or tail.result.quant):
            return data._replace(shape=shape)
        quant = tail.result.quant or (tail.rounded.quant if tail.rounded is not None else None)
        if quant is None:
            raise Violation("its result is not quantized")
        if imposed == "free":
            return self.target.quantized_type(quant, shape)
        scale, zero_point = (data.scale, data.zero_point) if imposed == "same" else imposed
        if scale > _COARSEST_IMPOSED * quant.scale:
            if self.target.has(Op.QUANTIZE):
                raise Violation(f"{op.name} imposes a scale that is too coarse for its result")
            text = f"at this API level, 8-bit {op.name} rounds to steps of {scale:.2g}"
            self.writer.diagnostics.notice("approximation", text, ctx.node.origin.name)
        return OperandType(code, shape, scale, zero_point)

    def _put_result(self, node: Node, index: int, tail: _Tail) -> None:
        type, result = self.writer.operands[index].type, tail.result
        if type.scale and not result.quant and tail.rounded is not None and tail.rounded.quant:
            wanted = self.target.quantized_type(tail.rounded.quant, type.shape)
            index, result = self.storage.rescale(index, wanted), tail.rounded
        self.storage.put(result, index)
        if result is not tail.result:
            self.storage.holdings[tail.result] = Holdings()  # it is done, though held nowhere
