"""Rebuild a legal float graph with a grid on every edge and weight of its 8-bit nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node, StateVariable, Terminal
from nnconv.ir.layers import fused_clip
from nnconv.ir.rewrite import Rewriter
from nnconv.ir.types import F32, Array, Quant
from nnconv.ir.value import Value
from nnconv.lowering import Target
from nnconv.quantize.grids import DEAD_SCALE, Grids
from nnconv.quantize.hazards import has_weights, reals
from nnconv.quantize.plan import Plan, only_moves
from nnconv.quantize.rounding import Rounding
from nnconv.quantize.running import Seen
from nnconv.quantize.swishes import is_gate
from nnconv.quantize.weights import has_per_channel, mean_shift, weight_grid


@dataclass(frozen=True)
class Corrections:
    """Without `rounding`, each weight goes to its nearest code.

    A layer's bias takes back what rounded weights make of its input's `means`, and what the
    weights make of that input's `drifts`.
    """

    rounding: Rounding | None = None
    means: Seen = field(default_factory=dict)
    drifts: Mapping[Value, Array] = field(default_factory=dict)


def mark(plan: Plan, target: Target, grids: Grids, corrections: Corrections) -> Graph:
    return Marker(plan, target, grids, corrections).run()


class Marker(Rewriter):
    def __init__(self, plan: Plan, target: Target, grids: Grids, corrections: Corrections) -> None:
        super().__init__(plan.graph)
        self.plan, self._target, self._grids = plan, target, grids
        self._corrections = corrections
        self._rounded: dict[tuple[Value, Quant], Value] = {}

    def enter(self, old: Terminal) -> Terminal:
        return old._replace(value=self._enter(old.value))

    def enter_state(self, old: StateVariable) -> StateVariable:
        return old._replace(current=self._enter(old.current))

    def leave_state(self, entered: StateVariable) -> StateVariable:
        updated, grid = self.new(entered.updated), entered.current.quant
        return entered._replace(updated=self.b.fake_quantize(updated, grid) if grid else updated)

    def _enter(self, old: Value) -> Value:
        if old.quant or not self.plan.wants_codes(old):
            return self.enter_as_it_is(old)
        self.renewed[old] = self.b.input(old.shape, F32, self._grids.of(old, self.plan))
        return self.renewed[old]

    def visit(self, node: Node) -> None:
        plan = self.plan
        if plan.in_8_bits(node) and not only_moves(node):
            if node.output not in self.renewed:  # an activation is written with its node
                self.write_in_8_bits(node)
            return
        super().visit(node)
        for y in reals(node.outputs) if node in plan.floats else ():
            if plan.wants_codes(y) and self._grids.knows(y):
                self._put(y, self.on_grid(y))

    def write_in_8_bits(self, node: Node) -> None:
        clip = fused_clip(self.graph, node)
        old = (clip or node).output
        if node.op.is_layer and has_weights(node):
            inputs = self._layer_inputs(node, old)
        elif node.op in (ops.concat, ops.pad):
            inputs = self._parts(node)
        else:
            data = node.inputs[:2] if node.op.is_layer else node.inputs
            inputs = [*map(self.on_grid, data), *node.inputs[len(data) :]]
        y = self.copy(node, *inputs)[0]
        y = self.copy(clip, y)[0] if clip else y
        if y.quant is None:
            y = self.b.fake_quantize(y, self._grids.of_result(node, inputs, old, self.plan))
        self._put(old, y)

    def _put(self, old: Value, new: Value) -> None:
        """A tensor that is cut off on purpose is no longer the source's, to be compared with it."""
        self.renewed[old] = new
        if new.node and not self._grids.cuts_off(old, self.plan):
            new.alias = old.alias

    def on_grid(self, old: Value) -> Value:
        x = self.new(old)
        if not x.is_float or (x.quant and x.quant.is_plain):
            return x
        if x.const is None:
            return self.b.fake_quantize(x, self._grids.of(old, self.plan))
        low, high = float(x.const.min()), float(x.const.max())
        grid = Quant.covering(low, high, self._target.codes)
        return self._round(x, grid if low or high else grid._replace(scales=(DEAD_SCALE,)))

    def _parts(self, node: Node) -> list[Value]:
        """Padding and constants take the result's grid. The lowering rescales other parts."""
        grid = self._grids.of(node.output, self.plan)
        if node.op is ops.pad:
            return [self.b.fake_quantize(self.new(node.inputs[0]), grid)]
        parts = map(self.new, node.inputs)
        return [x if x.quant and x.const is None else self.b.fake_quantize(x, grid) for x in parts]

    def _layer_inputs(self, node: Node, result: Value) -> list[Value]:
        old, weights, bias = node.inputs
        x, wanted = self.on_grid(old), self._grids.of(result, self.plan)
        assert x.quant
        per_channel = has_per_channel(node, self._target)
        grid = weight_grid(node, x.quant, wanted, per_channel, self._target.codes)
        rounded, known = self._weights_on(grid, node), self._corrections
        if old in known.means and rounded is not weights:
            errors = rounded.known("") - weights.known("")
            bias = self.b.const(bias.known("") - mean_shift(node, errors, known.means[old].means))
        if old in known.drifts and not is_gate(self.graph, node):
            shift = mean_shift(node, rounded.known(""), known.drifts[old])
            bias = self.b.const(bias.known("") - shift)
        return [x, rounded, bias]

    def _weights_on(self, grid: Quant, node: Node) -> Value:
        weights, rounding = node.inputs[1], self._corrections.rounding
        if grid == weights.quant:
            return weights
        if rounding and (weights, grid) not in self._rounded:
            self._rounded[weights, grid] = self.b.const(rounding.weights(node, grid), quant=grid)
        return self._round(weights, grid)

    def _round(self, constant: Value, grid: Quant) -> Value:
        """Weights that several layers share stay shared."""
        if (constant, grid) not in self._rounded:
            self._rounded[constant, grid] = self.b.fake_quantize(constant, grid)
        return self._rounded[constant, grid]
