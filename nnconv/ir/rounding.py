"""Where the last bit of a value matters, so that a rewrite must not round it in another way."""

import numpy as np

from nnconv.ir import ops
from nnconv.ir.graph import Graph
from nnconv.ir.types import Array
from nnconv.ir.value import Value

_STEPS = (
    ops.floor,
    *(ops.equal, ops.not_equal, ops.less, ops.less_equal, ops.greater, ops.greater_equal),
)
# These give a round number for round numbers, so a wrong last bit is as telling after them.
_KEEP_ROUND_NUMBERS = (
    *(ops.add, ops.sub, ops.mul, ops.div, ops.neg, ops.abs_, ops.sqrt),
    *(ops.clip, ops.prelu, ops.maximum, ops.minimum, ops.select, ops.concat),
    *(ops.reduce_sum, ops.reduce_mean),
)
_MOST_VISITED = 24
_FINEST_ROUND = 2.0**-8


def reaches_a_step(graph: Graph, value: Value) -> bool:
    """Whether a floor, a cast to an integer or a comparison follows, by plain arithmetic alone."""
    if graph.ops.isdisjoint(_STEPS) and ops.cast not in graph.ops:
        return False
    found = [value]
    for x in found:
        for reader in graph.readers(x):
            if reader.op in _STEPS or (reader.op is ops.cast and not reader.output.is_float):
                return True
            goes_on = reader.op.moves or reader.op in _KEEP_ROUND_NUMBERS
            if reader.op.sums_products:
                weights = reader.inputs[1].const
                goes_on = weights is not None and are_round(weights)
            if (
                goes_on
                and len(found) < _MOST_VISITED
                and all(reader.output is not y for y in found)
            ):
                found.append(reader.output)
    return False


def scales_exactly(factors: Array) -> bool:
    return bool((np.abs(np.frexp(factors)[0]) == 0.5).all())


def are_round(weights: Array) -> bool:
    """Whether their products with whole numbers add up exactly, as trained weights' never do."""
    return all((np.fmod(part, _FINEST_ROUND) == 0).all() for part in (weights.flat[:64], weights))
