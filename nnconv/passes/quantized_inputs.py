"""Let 8-bit inputs and state enter the graph as real numbers on their grid."""

import numpy as np

from nnconv.ir import ops
from nnconv.ir.graph import Graph, StateVariable, Terminal
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import F32, Quant
from nnconv.ir.value import Value


def lift_quantized_inputs(graph: Graph) -> Graph:
    may_lift = graph.states or any(t.value.dtype.itemsize == 1 for t in graph.inputs)
    return (
        _Lifter(graph).run() if may_lift and {ops.decode, ops.fake_quantize} & graph.ops else graph
    )


class _Lifter(Rewriter):
    def enter(self, old: Terminal) -> Terminal:
        quant = self._grid_read_on(old.value)
        if quant is None:
            return super().enter(old)
        return old._replace(value=self._enter_as_reals(old.value, quant), quant=quant)

    def enter_state(self, old: StateVariable) -> StateVariable:
        if quant := self._grid_read_on(old.current):
            current = self._enter_as_reals(old.current, quant)
            initial = quant.decode(old.initial)
            return old._replace(current=current, initial=initial, dtype=quant.dtype, quant=quant)
        quant = old.updated.quant
        if quant and quant.is_plain and np.array_equal(quant.rounded(old.initial), old.initial):
            self.renewed[old.current] = self.b.input(old.current.shape, F32, quant)
            return old._replace(current=self.renewed[old.current])
        return super().enter_state(old)

    def leave_state(self, entered: StateVariable) -> StateVariable:
        updated, quant = self.new(entered.updated), entered.current.quant
        if quant and not updated.is_float:
            updated = self.b.dequantize(updated, quant)
        return entered._replace(updated=updated)

    def _enter_as_reals(self, codes: Value, quant: Quant) -> Value:
        reals = self.b.input(codes.shape, F32, quant)
        self.renewed[codes] = self.b.quantize(reals, quant)
        return reals

    def _grid_read_on(self, codes: Value) -> Quant | None:
        """The grid of a dequantization that these codes reach by being moved alone."""
        pending, seen = [codes], {codes}
        while pending and codes.dtype.itemsize == 1:
            for node in self.graph.readers(value := pending.pop()):
                if node.op is ops.decode:
                    quant: Quant = node.attrs["quant"]
                    if quant.is_plain and quant.dtype == codes.dtype:
                        return quant
                is_move = node.op is ops.concat or (node.op.moves and node.inputs[0] is value)
                if is_move and node.output not in seen:
                    seen.add(node.output)
                    pending.append(node.output)
        return None
