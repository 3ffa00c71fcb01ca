import pytest

from nnconv.passes import PASSES
from nnconv.passes.projections import merge_projections
from nnconv.passes.state import settle_state_layout
from tests.ir_text import parse


@pytest.mark.parametrize("rewrite", [*PASSES, merge_projections, settle_state_layout])
def test_a_pass_with_nothing_to_do_rebuilds_nothing(rewrite):
    graph = parse("output('y', softmax(tanh(input('x', float32[2, 3])), axis=1))")
    assert rewrite(graph) is graph
