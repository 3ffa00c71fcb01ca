"""Choose, for one node, the best type and the first call that the spec accepts, and write it.

This is where `dequantize, op, quantize` becomes one 8-bit operation.
"""

from collections.abc import Callable
from typing import NamedTuple

from nnconv.errors import Refusal
from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node
from nnconv.ir.value import Value
from nnconv.lowering.calls.elementwise import COMPARISONS
from nnconv.lowering.calls.site import RULES, Bias, Call, Site, Use
from nnconv.lowering.constants import constant, parameter, quantized_bias, quantized_type
from nnconv.lowering.eight_bit import TAKES_ACTIVATION
from nnconv.lowering.expansions.arithmetic import FUSED_CLIPS
from nnconv.lowering.storage import EXACT_IN_FLOAT, Storage, natural_code, operand_shape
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
    """`result` is the node's output after a fused clip, and `rounded` that after a snap too."""

    activation: int
    result: Value
    rounded: Value | None


class Selector:
    def __init__(self, graph: Graph, storage: Storage, in_half: Callable[[Node], bool]) -> None:
        self.graph, self.storage, self.in_half = graph, storage, in_half
        self.writer, self.target = storage.writer, storage.target
        self._memo: dict[object, object] = {}
        self._constants: dict[tuple[Value, OperandType], Operand] = {}
        self._is_quantized = ops.snap in graph.ops

    def write(self, node: Node) -> None:
        tail, faults = self._tail(node), {}
        for code in self._codes(node):
            site = Site(self.graph, self.storage, node, code, tail.activation, self._memo)
            for call in RULES[node.op](site, *node.inputs, **node.attrs):
                try:
                    self._write(site, call, tail)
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
            activation, result, reader.output if reader and reader.op is ops.snap else None
        )

    def _codes(self, node: Node) -> list[OperandCode]:
        """The types to try, best first."""
        data = node.inputs[1:] if node.op is ops.select else node.inputs
        live = [x for x in data if x.const is None and x.dtype == data[0].dtype]
        if not data[0].is_float:
            held = [type.code for x in live for type in self.storage.held(x)]
            is_carried = bool(held) and natural_code(data[0]) not in held
            prefers_carrier = is_carried and (node.op.moves or node.op in _ONLY_COMPARE)
            return [natural_code(data[0]), FLOAT][:: -1 if prefers_carrier else 1]
        codes = [HALF, FLOAT] if self.in_half(node) else [FLOAT]
        if all([x.quant and x.quant.is_plain for x in live or data[:1]]):  # noqa: C419
            return [self.target.eight_bit, *codes]
        return codes

    def _tell_of_float(self, node: Node, fault: Violation | None) -> None:
        notice, layer = self.graph.journal.notice, node.origin.name
        weights = node.inputs[1] if node.op in _WEIGHTED else None
        if weights is not None and weights.quant and not node.inputs[0].quant and not fault:
            if not self._is_quantized:
                notice("hybrid", _HYBRID, layer)
                return
        if self._is_quantized:
            notice("float", fault.rule if fault else "its input is not quantized", layer)

    def _write(self, site: Site, call: Call, tail: _Tail) -> None:
        storage, writer, node = self.storage, self.writer, site.node
        operands: list[Operand] = []
        values: list[Value | None] = []
        for argument in call.inputs:
            value, operand = self._operand(site, argument, operands)
            values.append(value)
            operands.append(operand)
        outputs = call.outputs or [Use(y) for y in node.outputs]
        data = next(o.type for o in operands if o.type.code is site.code)
        types = [self._output_type(site, call.op, use, data, tail) for use in outputs]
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
        self, site: Site, argument: object, before: list[Operand]
    ) -> tuple[Value | None, Operand]:
        """The operand for an argument, with the value to fetch for it unless it is constant."""
        if isinstance(argument, Value):
            argument = Use(argument)
        elif isinstance(argument, Bias):
            if site.code in _EIGHT_BIT:
                return None, quantized_bias(argument.value, before[0].type, before[1].type)
            argument = Use(argument.value)
        elif isinstance(argument, Operand):
            return None, argument
        elif not isinstance(argument, Use):
            return None, parameter(argument, site.code is HALF and isinstance(argument, float))
        value, shape, code = argument
        assert value is not None
        shape, code = shape or operand_shape(value), code or site.code
        if code not in _EIGHT_BIT:
            type = OperandType(code, shape)
        elif value.const is None and value.quant:
            type = self.target.quantized_type(value.quant, shape)
        else:
            type = quantized_type(value, shape, self.target)
        if value.const is None:
            return value, Operand(type)
        only_compared = site.node.op in _ONLY_COMPARE
        if code is FLOAT and not only_compared:
            self.storage.limit(value, EXACT_IN_FLOAT)
        if (operand := self._constants.get((value, type))) is None:
            operand = self._constants[value, type] = constant(value, type, only_compared)
        return None, operand

    def _output_type(
        self, site: Site, op: Op, use: Use, data: OperandType, tail: _Tail
    ) -> OperandType:
        code = use.code or site.code
        shape = use.shape or operand_shape(use.value)  # type: ignore[arg-type]
        if code not in _EIGHT_BIT:
            return OperandType(code, shape)
        imposed = output_quantization(op, code)
        is_result = use.value is site.node.outputs[0]
        if imposed == "same" and (not is_result or tail.result.quant):
            return data._replace(shape=shape)
        quant = tail.result.quant or (tail.rounded.quant if tail.rounded is not None else None)
        if quant is None:
            raise Violation("its result is not quantized")
        if imposed == "free":
            return self.target.quantized_type(quant, shape)
        scale, zero_point = (data.scale, data.zero_point) if imposed == "same" else imposed
        if scale > _COARSEST_IMPOSED * quant.scale and self.target.has(Op.QUANTIZE):
            raise Violation(f"{op.name} imposes a scale that is too coarse for its result")
        return OperandType(code, shape, scale, zero_point)

    def _put_result(self, node: Node, index: int, tail: _Tail) -> None:
        type, result = self.writer.operands[index].type, tail.result
        if type.scale and not result.quant and tail.rounded is not None and tail.rounded.quant:
            wanted = self.target.quantized_type(tail.rounded.quant, type.shape)
            index, result = self.storage.rescale(index, wanted), tail.rounded
        self.storage.put(result, index)
        if result is not tail.result:
            self.storage.share(tail.result, result)  # so that the fused clip is known to be done
