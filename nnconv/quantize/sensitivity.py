"""How much the outputs feel noise in each channel of each value.

Random signs at the outputs are carried back through the float graph. The square of an element's
gradient is then, on average, the squared error that a unit of noise in it gives the outputs. This
is Hutchinson's estimate, and one backward sweep makes it for all values at once.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nnconv.ir.graph import Graph, Node
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Value
from nnconv.quantize.gradients import input_gradient
from nnconv.quantize.hazards import reals
from nnconv.quantize.running import Arrays, Sample, Seen, inner_values

_FEWEST_SAMPLES, _MOST_SAMPLES, _ENOUGH_ELEMENTS = 4, 16, 2**25


def sense(
    graph: Graph,
    seen: Seen,
    samples: Sequence[Sample],
    also: Callable[[Arrays, Arrays], None] = lambda arrays, gradients: None,
) -> None:
    """Give the statistics their sensitivities, from as few of the samples as will do.

    `seen` must have the graph's results. `also` is shown each sample's arrays and gradients.
    """
    powers = {y: y.size * float(seen[y].mean_squares.mean()) for y in float_results(graph)}
    values = [x for node in graph.nodes for x in node.inputs + node.outputs if x.const is None]
    # Reading the unused indices of a top_k would need another form of it.
    values = [x for x in values if x.is_float or graph.is_used(x)]
    random = np.random.default_rng(0)
    for arrays in inner_values(graph, [*values, *powers], _enough_of(samples, graph)):
        seeds = {y: _signs(random, y, (power or np.inf) ** -0.5) for y, power in powers.items()}
        gradients = {x: g for x, g in backward(graph, arrays, seeds, random) if x in seen}
        for value, gradient in gradients.items():
            seen[value].feel(arrays[value], gradient)
        also(arrays, gradients)


def float_results(graph: Graph) -> list[Value]:
    return reals([t.value for t in graph.outputs] + [state.updated for state in graph.states])


def _enough_of(samples: Sequence[Sample], graph: Graph) -> Sequence[Sample]:
    elements = sum(y.size for node in graph.nodes for y in node.outputs) or 1
    count = min(max(_ENOUGH_ELEMENTS // elements, _FEWEST_SAMPLES), _MOST_SAMPLES, len(samples))
    step = 1 if graph.states else len(samples) / count
    return [samples[int(index * step)] for index in range(count)]


def backward(
    graph: Graph, arrays: Arrays, pending: dict[Value, Array], random: np.random.Generator
) -> Iterator[tuple[Value, Array]]:
    """Each float value with its gradient, given those of the results."""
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
