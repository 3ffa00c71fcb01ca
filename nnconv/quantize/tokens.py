"""Scale each token by its own peak around a dense layer that lies between float operations.

In a transformer a few tokens may be hundreds of times larger than the others, in many channels at
once, so that no gain helps. A layer is linear: W x = peak * W (x / peak).
"""

from collections.abc import Collection, Sequence

import numpy as np

from nnconv.errors import UnsupportedError
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Node
from nnconv.ir.recorder import terminal
from nnconv.ir.types import F32
from nnconv.ir.value import Value
from nnconv.lowering import Target, emit
from nnconv.quantize.calibrated import Calibrated, CalibratedRewriter
from nnconv.quantize.hazards import has_weights
from nnconv.quantize.noise import price_of_an_operation
from nnconv.quantize.plan import Plan
from nnconv.quantize.running import Arrays, Sample, observe
from nnconv.quantize.statistics import Statistics, channels

_ADDED_OPERATIONS = 6
_LEAST_PEAK = 1e-20


class TokenScales:
    """What each suited layer's input and result would be like, were its tokens scaled."""

    def __init__(self, plan: Plan) -> None:
        self._target = plan.target
        self.layers = [node for node in plan.graph.nodes if _is_suited(node, plan)]
        self.seen = {
            (node, x): Statistics(channels(x.shape)) for node in self.layers for x in _ends(node)
        }

    def feel(self, arrays: Arrays, gradients: Arrays) -> None:
        for node in self.layers:
            x, y = _ends(node)
            peaks = np.abs(arrays[x]).max(axis=-1, keepdims=True) + F32.type(_LEAST_PEAK)
            for value, array in (x, arrays[x]), (y, arrays[y] - node.inputs[2].known("")):
                self.seen[node, value].add(scaled := array / peaks)
                self.seen[node, value].feel(scaled, gradients[value] * peaks)

    def worth_it(self, known: Calibrated) -> list[Node]:
        savings = {
            node: sum(_noise(known.seen[x]) - _noise(self.seen[node, x]) for x in _ends(node))
            for node in self.layers
        }
        ends = {x: None for node in self.layers for x in _ends(node)}
        left = sum(_noise(known.seen[x]) for x in ends) - sum(max(s, 0) for s in savings.values())
        least = _ADDED_OPERATIONS * price_of_an_operation(left)
        return [n for n, s in savings.items() if s > least and _is_taken(n.inputs[0], self._target)]


def scale_tokens(
    known: Calibrated, scales: TokenScales, layers: Collection[Node], samples: Sequence[Sample]
) -> Calibrated:
    scaler = _Scaler(known, layers)
    graph = scaler.run()
    for new, found in observe(graph, scaler.scaled, samples).items():
        scaler.seen[new] = found.felt_as(scales.seen[scaler.scaled[new]])
    return known._replace(graph=graph, seen=scaler.seen, needed=scaler.needed)


def _ends(layer: Node) -> tuple[Value, Value]:
    return layer.inputs[0], layer.output


def _is_suited(node: Node, plan: Plan) -> bool:
    """Layers that share their input follow a normalization, which has evened out the tokens."""
    if node.op is not ops.dense or not has_weights(node) or not plan.in_8_bits(node):
        return False
    (x, y), graph = _ends(node), plan.graph
    leaves = y not in graph.results and all(n in plan.floats for n in graph.readers(y))
    return leaves and x.node in plan.floats and x.size > x.shape[-1] and bool(graph.sole_reader(x))


def _noise(seen: Statistics) -> float:
    """With the gains that suit this tensor alone."""
    spans = np.maximum(seen.highs, 0) - np.minimum(seen.lows, 0)
    return float(seen.sensitivities @ (spans.astype(np.float64) / 255) ** 2 / 12)


def _divided(b: Builder, x: Value) -> tuple[Value, ...]:
    """Each step to the tokens' peaks, and then the tokens divided by them."""
    sizes = b.abs(x)
    largest = b.max(sizes, -1)
    peaks = largest + _LEAST_PEAK
    return sizes, largest, peaks, x / peaks


def _is_taken(old: Value, target: Target) -> bool:
    x = (b := Builder()).input(old.shape, F32)
    try:
        emit(b.finish([terminal(x, "x")], [terminal(_divided(b, x)[-1], "y")]), target)
    except UnsupportedError:
        return False
    return True


class _Scaler(CalibratedRewriter):
    def __init__(self, known: Calibrated, layers: Collection[Node]) -> None:
        super().__init__(known)
        self._layers = layers
        self.scaled: dict[Value, tuple[Node, Value]] = {}

    def rewrite(self, node: Node, *inputs: Value) -> Value | None:
        if node not in self._layers:
            return None
        (x, weights, bias), (old_x, old_y) = inputs, _ends(node)
        with self.as_part_of(old_x.node):
            *_, peaks, x = map(self.in_float, _divided(self.b, x))
        y = self.b.dense(x, weights)
        self.scaled |= {x: (node, old_x), y: (node, old_y)}
        with self.as_part_of(self.graph.readers(old_y)[0]):
            return self.in_float(self.in_float(y * peaks) + bias)
