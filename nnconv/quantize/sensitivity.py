"""How much the outputs feel noise in each channel of each value.

Random signs at the outputs are carried back through the float graph. The square of an element's
gradient is then, on average, the squared error that a unit of noise in it gives the outputs. This
is Hutchinson's estimate, and one backward sweep makes it for all values at once.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nnconv.ir.graph import Graph, Node
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Value
from nnconv.quantize.gradients import input_gradient
from nnconv.quantize.hazards import reals
from nnconv.quantize.running import Sample, inner_values
from nnconv.quantize.statistics import channel_sums

# By channel: what noise of variance 1 adds to the outputs' squared error, as a share of their own.
Sensitivities = Mapping[Value, Array]
Arrays = Mapping[Value, Array]

_FEWEST_SAMPLES, _MOST_SAMPLES, _ENOUGH_ELEMENTS = 4, 16, 2**26


def sensitivities(graph: Graph, samples: Sequence[Sample]) -> Sensitivities:
    """An exact zero, as after a ReLU, is never rounded, and so does not count."""
    samples, sums = _enough_of(samples, graph), dict[Value, Array]()
    for arrays, gradients in sweeps(graph, samples):
        for value, gradient in gradients:
            with np.errstate(all="ignore"):  # a mask's gradient may be anything
                squares = channel_sums(np.square(gradient * (arrays[value] != 0)))
            sums[value] = sums.get(value, 0) + np.nan_to_num(squares, posinf=0)
    return {value: total / len(samples) for value, total in sums.items()}


def sweeps(
    graph: Graph, samples: Sequence[Sample]
) -> Iterator[tuple[Arrays, Iterator[tuple[Value, Array]]]]:
    """For each sample, the arrays of a legal graph's values, and then their gradients."""
    results = [y for y in _results(graph) if y.is_float and y.const is None]
    power = np.zeros(len(results))
    for found in inner_values(graph, results, samples):
        power += [_power(array) / len(samples) for array in found]
    sizes = dict(zip(results, np.sqrt(np.where(power > 0, power, np.inf)), strict=True))
    values = [x for node in graph.nodes for x in node.inputs + node.outputs if x.const is None]
    values, random = list(dict.fromkeys(values + results)), np.random.default_rng(0)
    for found in inner_values(graph, values, samples):
        arrays = dict(zip(values, found, strict=True))
        seeds = {y: _signs(random, y, 1 / size) for y, size in sizes.items()}
        yield arrays, _backward(graph, arrays, seeds, random)


def _results(graph: Graph) -> list[Value]:
    listed = [t.value for t in graph.outputs] + [state.updated for state in graph.states]
    return list(dict.fromkeys(listed))


def _enough_of(samples: Sequence[Sample], graph: Graph) -> Sequence[Sample]:
    elements = sum(y.size for node in graph.nodes for y in node.outputs) or 1
    count = min(max(_ENOUGH_ELEMENTS // elements, _FEWEST_SAMPLES), _MOST_SAMPLES, len(samples))
    step = 1 if graph.states else len(samples) / count
    return [samples[int(index * step)] for index in range(count)]


def _backward(
    graph: Graph, arrays: Arrays, pending: dict[Value, Array], random: np.random.Generator
) -> Iterator[tuple[Value, Array]]:
    for node in reversed(graph.nodes):
        given = {y: pending.pop(y) for y in node.outputs if y in pending}
        yield from given.items()
        for index, x in enumerate(node.inputs):
            if reals([x]):
                with np.errstate(all="ignore"):
                    gradient = _exact(node, index, given, arrays)
                    if gradient is None:
                        gradient = _signs(random, x, _guessed_size(node, x, given, arrays))
                    pending[x] = pending[x] + gradient if x in pending else gradient
    yield from pending.items()


def _exact(node: Node, index: int, given: Arrays, arrays: Arrays) -> Array | None:
    if node.output not in given:
        return None
    inputs = [arrays[x] if x.const is None else x.const for x in node.inputs]
    return input_gradient(node, index, given[node.output], arrays[node.output], inputs)


def _guessed_size(node: Node, x: Value, given: Arrays, arrays: Arrays) -> float:
    """Without a rule, the result is taken to be as noisy for its size as the input.

    An index or a truth value counts as an output.
    """
    felt = sum(_power(gradient) * _power(arrays[y]) / y.size for y, gradient in given.items())
    felt = felt if reals(node.outputs) else 1
    return float(np.sqrt(felt / (_power(arrays[x]) or np.inf)))


def _power(array: Array) -> float:
    return float(np.square(array, dtype=np.float64).sum(where=np.isfinite(array)))


def _signs(random: np.random.Generator, value: Value, size: float) -> Array:
    return np.array([-size, size], F32)[random.integers(0, 2, value.shape, np.uint8)]
