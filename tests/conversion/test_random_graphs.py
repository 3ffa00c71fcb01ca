import pytest

import nnconv
from tests.harness import check
from tests.random_graphs import RandomGraph

# Before level 29 there are no bools, no exponentials, and no minimum or maximum of two tensors.
FROM_29 = {"LESS", "GREATER", "NOT_EQUAL", "LOGICAL_AND", "SELECT"}
FROM_29 |= {"EXP", "ELU", "LOG", "LOG_SOFTMAX", "MINIMUM", "MAXIMUM"}


def lacking(seed, level):
    """The operations for want of which the graph is refused. If none, it equals onnxruntime."""
    graph = RandomGraph(seed)
    try:
        check(graph.model, graph.inputs, level, tolerance=1e-4)
    except nnconv.UnsupportedError as error:
        return {blocker.rule.split()[0] for blocker in error.blockers}
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise
    return set()


@pytest.mark.parametrize(
    ("level", "seeds", "most_refused", "reasons"),
    [
        (27, range(27000, 27100), 47, FROM_29 | {"DIV"}),
        (28, range(28000, 28100), 43, FROM_29),
        (29, range(500), 0, set()),
        (30, range(30000, 30100), 0, set()),
        (33, range(33000, 33100), 0, set()),
    ],
)
def test_graphs_are_right_or_refused_for_a_named_reason(level, seeds, most_refused, reasons):
    refused = {seed: found for seed in seeds if (found := lacking(seed, level))}
    assert {seed: found for seed, found in refused.items() if not found <= reasons} == {}
    assert len(refused) <= most_refused
