from dataclasses import replace

import numpy as np
import pytest

from nnconv.ir.runner import run_pass
from nnconv.ir.types import I32, Quant
from nnconv.ir.verifier import graph_faults
from tests.ir.test_text import BRANCH, PLAIN
from tests.ir_text import parse

TEXT = """
x = input('x', float32[2, 3])
h = state('h', float32[2, 3])
y = softmax(add(x, h), axis=1)
output('y', y)
update('h', y)
"""


def setting(position, **fields):
    def damage(graph):
        for name, value in fields.items():
            node = graph.nodes[position]
            setattr(node if name == "attrs" else node.output, name, value)
        return graph

    return damage


def other_initial(graph):
    return replace(graph, states=(graph.states[0]._replace(initial=np.zeros(1)),))


@pytest.mark.parametrize("text", [TEXT, PLAIN, BRANCH])
def test_a_sound_graph_has_no_faults(text):
    assert list(graph_faults(parse(text))) == []


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda g: replace(g, nodes=g.nodes[::-1]), "reads a value that nothing has made yet"),
        (lambda g: replace(g, nodes=g.nodes[:1]), "an output reads a value"),
        (lambda g: replace(g, nodes=g.nodes + g.nodes[1:]), "a second time"),
        (lambda g: replace(g, inputs=g.inputs * 2), "listed twice"),
        (lambda g: replace(g, outputs=(), states=()), "is not needed"),
        (other_initial, "state 'h' changes its shape"),
        (setting(0, shape=(3, 2)), "should give"),
        (setting(0, dtype=np.dtype("float64")), "every float is float32"),
        (setting(0, node=None), "not its own"),
        (setting(0, quant=Quant.of(I32, [1, 2], axis=1)), "grid does not suit"),
        (setting(0, attrs={"axes": (-1,)}), "negative axis"),
    ],
)
def test_each_kind_of_damage_is_named(damage, fault):
    assert fault in "\n".join(graph_faults(damage(parse(TEXT))))


def test_a_fault_in_a_body_is_found():
    graph = parse(BRANCH)
    graph.nodes[0].attrs["then"].nodes[0].output.node = None
    assert "has a body in which clip" in "\n".join(graph_faults(graph))


def test_tests_verify_every_pass():
    def drop_nodes(graph):
        return replace(graph, nodes=())

    with pytest.raises(AssertionError, match="the pass drop_nodes broke the IR"):
        run_pass(drop_nodes, parse(TEXT))
