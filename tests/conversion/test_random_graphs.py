import pytest

import nnconv
from tests.harness import check
from tests.random_graphs import RandomGraph


def converts(seed, level):
    """True if the graph equals onnxruntime, and False if it is refused. Anything else fails."""
    graph = RandomGraph(seed)
    try:
        check(graph.model, graph.inputs, level, tolerance=1e-4)
    except nnconv.UnsupportedError:
        return False
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise
    return True


def test_nine_in_ten_of_500_graphs_convert_and_none_is_wrong():
    assert sum(converts(seed, 29) for seed in range(500)) >= 450


@pytest.mark.parametrize(("level", "least"), [(27, 30), (28, 40), (30, 90), (33, 90)])
def test_graphs_at_other_levels_are_right_or_refused(level, least):
    assert sum(converts(seed, level) for seed in range(1000 * level, 1000 * level + 100)) >= least
