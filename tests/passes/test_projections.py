import numpy as np
import pytest

from nnconv.passes.projections import merge_projections
from tests.ir_text import assert_leaves, assert_rewrites, giving, parse

START = """
x, other = input('x', float32[3, 1]), input('other', float32[3, 1])
vector = lambda values, type=float32: const(type[len(values)], values)
matrix = lambda values, q=None: const(float32[len(values), 1] @ q, values)
layer = lambda v, *w, q=None: dense(v, matrix(w, q), vector([-n for n in w]))
heads = lambda v, d=2, axes=(1, 0, 2): transpose(
    reshape(v, shape=(3, v.size // 3 // d, d)), axes=axes)
part = lambda v, a, z: slice(v, ranges=(range(a, z), range(3), range(2)))
"""


def test_three_projections_become_one():
    before = "concat(*[heads(layer(x, *w)) for w in ((1, 2, 3, 4), (5, 6), (7, 8))], axis=0)"
    first = "part(y := heads(layer(x, *range(1, 9))), 0, 2)"
    after = f"concat({first}, part(y, 2, 3), part(y, 3, 4), axis=0)"
    assert_rewrites(merge_projections, giving(START, before), giving(START, after))


def test_weights_on_two_grids_get_one_for_each_filter():
    pair = [f"heads(layer(x, 1, 2, 3, 4, q=grid(int8, {scale})))" for scale in (1, 0.5)]
    merged = merge_projections(parse(giving(START, "add({}, {})".format(*pair))))
    weights = merged.nodes[0].inputs[1]
    assert (weights.quant.scales, weights.quant.axis) == ((1,) * 4 + (0.5,) * 4, 0)
    np.testing.assert_array_equal(weights.const.ravel(), [1, 2, 3, 4] * 2)


@pytest.mark.parametrize(
    "second",
    [
        pytest.param("heads(layer(other, 5, 6, 7, 8))", id="another input"),
        pytest.param("heads(layer(x, 5, 6, 7, 8), d=1)", id="another depth"),
        pytest.param("heads(layer(x, 5, 6, 7, 8), axes=(2, 0, 1))", id="another order"),
        pytest.param("heads(tanh(layer(x, 5, 6, 7, 8)))", id="a step in between"),
        pytest.param("heads(layer(x, 5, 6, 7, 8, q=grid(int8, 1)))", id="one on a grid"),
        pytest.param("heads(y := layer(x, 5, 6, 7, 8))); output('z', y", id="a result is needed"),
    ],
)
def test_other_layers_stay_apart(second):
    text = giving(START, "heads(layer(x, 1, 2, 3, 4))") + f"\noutput('second', {second})"
    assert_leaves(merge_projections, text)
