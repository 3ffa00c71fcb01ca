"""The backward sweep, against difference quotients of onnxruntime's results."""

import numpy as np
import pytest

from nnconv.frontends.options import ImportOptions
from nnconv.frontends.source import import_source
from nnconv.lowering import Target, legalize
from nnconv.passes import simplify
from nnconv.quantize.running import inner_values
from nnconv.quantize.sensitivity import backward
from nnconv.spec.enums import FeatureLevel
from tests.harness import run_source
from tests.quantize.models import model_of, normal

CONSTANTS = {
    "grouped": normal(8, 4, 3, 2),
    "doubling": normal(16, 1, 3, 3),
    "square": normal(6, 6),
    "sizes": np.array([1, 8, 9, 11]),
    "margins": np.array([0, 0, 1, 2, 0, 0, 2, 1]),
    "split": np.array([1, 2, 4, 6, 6]),
    "whole": np.array([1, 8, 6, 6]),
    "picks": np.array([3, 0, 3, 1]),
    "gamma": normal(6),
}


def moved(array, moves):
    for before, after, axes in moves:
        array = array.reshape(before).transpose(axes) if axes else array.reshape(after)
    return array


@pytest.mark.parametrize(
    "text",
    [
        "y = Conv<pads=[1,0,2,1], strides=[2,1]>(x, w2)",
        "y = Conv<group=2, dilations=[2,1]>(x, grouped)",
        "y = Conv<group=8, strides=[2,2], pads=[1,1,1,1]>(x, doubling)",
        "y = ConvTranspose<strides=[2,3], pads=[1,0,0,1], output_padding=[1,0]>(x, w2)",
        "y = MaxPool<kernel_shape=[3,3], strides=[2,1], pads=[1,1,1,1]>(x)",
        "y = AveragePool<kernel_shape=[3,2], pads=[1,1,1,0]>(x)",
        'y = Resize<mode="linear">(x, "", "", sizes)',
        'y = Resize<mode="nearest">(x, "", "", sizes)',
        'y = Pad<mode="reflect">(x, margins)',
        "a = Reshape(x, split) t = Transpose<perm=[0,2,1,3,4]>(a) r = Reshape(t, whole) "
        "y = Conv(r, w2)",
        "d = DepthToSpace<blocksize=2>(x) y = Gather<axis=2>(d, picks)",
        "s = Sigmoid(x) m = Mul(x, s) h = HardSwish(x) t = Tanh(x) y = Concat<axis=1>(m, h, t)",
        "m = GlobalAveragePool(x) e = Exp(m) y = Div(x, e)",
        "q = MatMul(x, square) s = MatMul(q, x) y = Softmax(s)",
        "n = LayerNormalization(x, gamma) g = Gelu(n) y = LogSoftmax(g)",
        "n = LpNormalization<axis=1>(x) y = ReduceMax<keepdims=0>(n)",
    ],
)
def test_a_gradient_predicts_a_small_change(text):
    x, step = normal(1, 8, 6, 6), normal(1, 8, 6, 6, scale=2e-4, seed=1)
    model = model_of(text, [{"x": x}], **CONSTANTS)
    (above,), (below,) = (run_source(model, {"x": x + sign * step}) for sign in (1, -1))
    change = (above.astype(float) - below) / 2

    graph = simplify(import_source(model, ImportOptions()))
    graph = legalize(graph, Target(max(FeatureLevel), quantizing=True))
    values = [v for node in graph.nodes for v in node.inputs + node.outputs if v.const is None]
    (arrays,) = inner_values(graph, values, [{"x": x}])
    (first,), (last,) = graph.inputs, graph.outputs
    seed = np.empty(last.value.size, np.float32)
    seed[moved(np.arange(seed.size), last.moves).ravel()] = change.ravel()
    seeds = {last.value: seed.reshape(last.value.shape)}
    gradient = dict(backward(graph, arrays, seeds, np.random.default_rng(0)))[first.value]
    assert np.sum(gradient * moved(step, first.moves)) == pytest.approx(np.sum(change**2), rel=0.01)
