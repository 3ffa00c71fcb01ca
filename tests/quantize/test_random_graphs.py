import numpy as np
import pytest

import nnconv
from tests.harness import open_session, run_source
from tests.random_graphs import RandomGraph


def error_of_graph(seed, level, quantize):
    """The largest error as a share of full scale, or None if even the float graph is refused."""
    graph = RandomGraph(seed)
    try:
        nnconv.convert(graph.model, api_level=level)
    except nnconv.UnsupportedError:
        return None
    program = nnconv.convert(
        graph.model, api_level=level, quantize=quantize, calibration=[graph.inputs]
    )
    with open_session(program) as session:
        pairs = zip(
            session.run(graph.inputs).values(), run_source(graph.model, graph.inputs), strict=True
        )
    return max(np.abs(1.0 * got - want).max() / np.abs(want).max(initial=1) for got, want in pairs)


@pytest.mark.parametrize(
    ("level", "quantize", "allowed"),
    [(27, "uint8", 0.05), (29, "uint8", 0.05), (33, "int8", 0.05), (29, "float16", 0.005)],
)
def test_what_converts_in_float_also_quantizes(level, quantize, allowed):
    errors = {seed: error_of_graph(seed, level, quantize) for seed in range(60)}
    assert {seed: e for seed, e in errors.items() if e is not None and not e <= allowed} == {}
