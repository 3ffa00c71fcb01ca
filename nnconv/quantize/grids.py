"""Choose the grid of each computed value, within NNAPI's rules on scales."""

from collections.abc import Sequence
from math import inf, prod, sqrt

import numpy as np

from nnconv.ir import ops
from nnconv.ir.builder import NO_PADS
from nnconv.ir.graph import Graph, Node
from nnconv.ir.layers import fused_clip
from nnconv.ir.types import Quant
from nnconv.ir.value import Value
from nnconv.lowering import Target
from nnconv.lowering.eight_bit.grids import downstream_grids
from nnconv.lowering.eight_bit.trials import imposed_grid
from nnconv.quantize.hazards import Reasons, has_weights, reals
from nnconv.quantize.plan import Plan, entries, only_moves
from nnconv.quantize.ranges import RANGE_METHODS, Range, clipping_noise, rounding_error
from nnconv.quantize.running import Seen
from nnconv.quantize.statistics import Statistics
from nnconv.quantize.swishes import swish_of
from nnconv.spec.enums import Op

# Rounding to the result's grid before one of these loses nothing more than rounding after it.
_PASS_ON_A_GRID = (ops.concat, ops.clip, ops.maximum, ops.minimum, ops.pad, ops.max_pool)
_REARRANGE = (ops.reshape, ops.transpose)
# Beyond these bounds, an op's 8-bit result no longer changes.
_SATURATION = {ops.sigmoid: (-7.0, 7.0), ops.tanh: (-3.5, 3.5)}
_FINEST_SCALE = 2.0**-60  # the product of two scales must still be a normal float32
DEAD_SCALE = 2.0**-20  # small, so that the rules do not coarsen the layers after a dead one
_SMALL_WINDOW = 16  # the mean of fewer cells has about the range of its input
_MARGIN = 1.001  # the rules on scales are strict inequalities, in float32
_WORST_FIXED_GRID = 0.05
_MOST_UNEVEN_PARTS = 16
_FEWEST_TRUNCATED_STEPS = 5
_PRICE_OF_ROOM = 0.002  # of the noise of all tensors


def values_to_observe(plan: Plan) -> list[Value]:
    """All that may need a grid, whichever further layers are kept in float."""
    graph, values = plan.graph, list[Value]()
    for node in graph.nodes:
        if plan.in_8_bits(node) and not only_moves(node):
            values += node.inputs if not plan.is_activation(node) else ()
            values += node.outputs if not fused_clip(graph, node) else ()
    values += [y for node in plan.floats for y in node.outputs if plan.wants_codes(y)]
    return list(dict.fromkeys(reals(values + [x for x in entries(graph) if plan.wants_codes(x)])))


def float_by_data(plan: Plan, target: Target, seen: Seen) -> Reasons:
    """The nodes whose results the samples show to be lost on the grid that they would get."""
    reasons, before_layers = {}, set[Node | None]()
    for node in reversed(plan.graph.nodes):
        if has_weights(node) or node in before_layers:
            before_layers.update(x.node for x in node.inputs)
        if not plan.in_8_bits(node) or (y := node.outputs[0]) not in seen:
            continue
        if node in before_layers and not target.has(Op.QUANTIZE):
            continue  # all those layers would be float too
        grid = imposed_grid(node, target)
        if grid and rounding_error(seen[y], grid.scale) > _WORST_FIXED_GRID:
            reasons[node] = "the scale that NNAPI fixes for its 8-bit result is too coarse here"
        elif node.op is ops.resize_linear:
            # Truncation moves even a real zero by a step, unless its code is 0.
            grid = Quant.covering(*seen[node.inputs[0]].bounds, target.codes)
            if grid.zero_point and 0 < seen[y].rms < _FEWEST_TRUNCATED_STEPS * grid.scale:
                reasons[node] = "Android's 8-bit resize truncates, and its values are few steps"
        elif node.op is ops.concat and node not in before_layers:
            spans = [high - low for low, high in (seen[x].bounds for x in reals(node.inputs))]
            if max(spans) > _MOST_UNEVEN_PARTS * min(filter(None, spans), default=inf):
                reasons[node] = "it joins results whose ranges are too far apart to share a scale"
    return reasons


class Grids:
    """Each range is worked out once, since an error budget asks for it many times."""

    def __init__(self, graph: Graph, target: Target, seen: Seen, method: str) -> None:
        self._graph, self._target, self._seen = graph, target, seen
        self._method = RANGE_METHODS[method]
        self._given = downstream_grids(graph)  # by the source itself
        self._all_noise = sum(map(_rounding_noise, seen.values()))
        self._ranges: dict[Value, Range] = {}

    def knows(self, value: Value) -> bool:
        """A kept move's result was not observed. What reads it further on was."""
        return value in self._seen

    def of(self, value: Value, plan: Plan) -> Quant:
        """The grid that suits a value and what is done with it next."""
        if value in self._given:
            return self._given[value]
        owner, last = self._followed(value, plan)
        low, high = self._useful(last, self._range(owner, last))
        grid = Quant.covering(low, max(high, low + 255 * _FINEST_SCALE), self._target.codes)
        return grid if low < high else grid._replace(scales=(DEAD_SCALE,))

    def cuts_off(self, value: Value, plan: Plan) -> bool:
        """Whether its grid leaves out values that would make no difference further on."""
        owner, last = self._followed(value, plan)
        (low, high), own = self._useful(last, self._seen[owner].bounds), self._seen[value].bounds
        return low > own[0] or high < own[1]

    def noise(self, value: Value, plan: Plan) -> float:
        """What its rounding and clipping give the outputs, as a share of their power."""
        seen, node = self._seen[value], value.node
        fixed = node and plan.in_8_bits(node) and imposed_grid(node, self._target)
        rounding = _rounding_noise(seen, (fixed or self.of(value, plan)).scale)
        owner, last = self._followed(value, plan)
        is_clipped = not fixed and owner is value
        clipping = clipping_noise(seen, self._range(owner, last)) if is_clipped else 0
        return rounding + float(seen.sensitivities.sum()) * clipping

    def of_result(self, node: Node, inputs: Sequence[Value], y: Value, plan: Plan) -> Quant:
        """The grid of `y`, which is the node's output after its activation."""
        if fixed := imposed_grid(node, self._target):
            return fixed
        if inputs[0].quant and _keeps_its_grid(node):
            return inputs[0].quant
        grid = self.of(y, plan)
        finest = _finest_scale(node, [max(x.quant.scales) for x in inputs if x.quant])
        return Quant.of(grid.dtype, max(grid.scale, finest * _MARGIN), grid.zero_point)

    def _followed(self, value: Value, plan: Plan) -> tuple[Value, Value]:
        """The last observed value whose range will do for this one, and the last of all such."""
        owner = value
        while (node := self._graph.sole_reader(value)) and plan.in_8_bits(node):
            if node.op not in _PASS_ON_A_GRID + _REARRANGE:
                break
            value = node.output
            owner = value if value in self._seen else owner
        return owner, value

    def _range(self, owner: Value, last: Value) -> Range:
        """Outputs and logits are never clipped: their largest values are the ones that count."""
        if owner not in self._ranges:
            lows, highs = zip(
                self._method(self._seen[owner]), _limits(owner), self._widest(owner), strict=True
            )
            self._ranges[owner] = max(lows), min(highs)
        readers, ranges = self._graph.readers(last), [self._ranges[owner]]
        ranks = any(node.op in (ops.softmax, ops.argmax, ops.top_k) for node in readers)
        ranges += [self._seen[owner].bounds] if ranks or last in self._graph.results else []
        return min(low for low, _ in ranges), max(high for _, high in ranges)

    def _widest(self, value: Value) -> Range:
        """Room for data that was not seen is a guess, so it may cost only a little noise."""
        own, (low, high) = _rounding_noise(self._seen[value]), self._seen[value].bounds
        factor = sqrt(1 + _PRICE_OF_ROOM * self._all_noise / own) if own else 1
        return low * factor, high * factor

    def _useful(self, value: Value, bounds: Range) -> Range:
        reader = self._graph.sole_reader(value)
        low, high = _SATURATION.get(reader.op, (-inf, inf)) if reader else (-inf, inf)
        if swish := swish_of(self._graph, value):
            low = swish.closes_at
        return max(bounds[0], low), min(bounds[1], high)


def _rounding_noise(seen: Statistics, scale: float | None = None) -> float:
    """By default, on the grid of its whole range. A channel can lose no more than it has."""
    step = (seen.bounds[1] - seen.bounds[0]) / 255 if scale is None else scale
    return float(seen.sensitivities @ np.fmin(step**2 / 12, seen.variances))


def _limits(value: Value) -> Range:
    """What no data will take it beyond, with zero between."""
    if clip := value.made_by(ops.clip):
        return min(clip.attrs["low"], 0), max(clip.attrs["high"], 0)
    cap = node.inputs[1].scalar() if (node := value.made_by(ops.minimum)) else None
    return -inf, inf if cap is None else max(cap, 0)


def _cells(node: Node) -> int:
    if node.op is ops.average_pool:
        return prod(node.attrs["window"])
    return node.inputs[0].size // node.output.size


def _keeps_its_grid(node: Node) -> bool:
    """A large mean does not: the lowering makes it a convolution, which can rescale."""
    if node.op is ops.average_pool:
        return node.attrs["pads"] != NO_PADS or _cells(node) < _SMALL_WINDOW
    return node.op.moves or node.op in (ops.clip, ops.resize_linear)


def _finest_scale(node: Node, scales: Sequence[float]) -> float:
    """What a result's scale must exceed, given those of the node's quantized inputs."""
    if node.op.sums_products or node.op is ops.mul:
        return scales[0] * scales[1]
    if node.op in (ops.average_pool, ops.reduce_mean):
        return scales[0] / _cells(node)
    if node.op is ops.reduce_sum:
        return scales[0]
    return max(scales) * (2**-7 if node.op is ops.hard_swish else 2**-19)
