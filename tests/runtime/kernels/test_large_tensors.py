"""The quicker paths that only large tensors take, against the plain numpy formula."""

import numpy as np
import pytest

from nnconv.spec.enums import Op
from nnconv.spec.graph import Operand
from tests.runtime.kernels.running import Graph, compute, constant, run
from tests.spec.operands import f32

pytestmark = pytest.mark.filterwarnings("error")

IMAGE = f32(2, 60, 50, 3)
X = np.random.default_rng(0).standard_normal(IMAGE.shape).astype(np.float32)
CHANNELS = np.array([0.25, -0.5, 3], np.float32)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("vector", [f32(3), f32(1, 1, 1, 3)])
def test_a_vector_of_channels_on_either_side(vector):
    channels = CHANNELS.reshape(vector.shape)
    assert_close(compute(Op.SUB, [IMAGE, Operand(vector, channels), 0], IMAGE, X), X - channels)
    assert_close(compute(Op.SUB, [vector, IMAGE, 0], IMAGE, channels, X), channels - X)


@pytest.mark.parametrize("slopes", [CHANNELS, CHANNELS / 3], ids=["steep", "gentle"])
def test_prelu(slopes):
    actual = compute(Op.PRELU, [IMAGE, Operand(f32(3), slopes)], IMAGE, X)
    assert_close(actual, np.where(X < 0, X * slopes, X))


@pytest.mark.parametrize("exponent", [2, 3, 4])
def test_a_constant_power(exponent):
    assert_close(compute(Op.POW, [IMAGE, constant(f32(1), exponent)], IMAGE, X), X**exponent)


def test_softmax_over_a_short_axis():
    odds = np.exp(X)
    assert_close(compute(Op.SOFTMAX, [IMAGE, 1.0], IMAGE, X), odds / odds.sum(3, keepdims=True))


def test_joining_and_transposing_few_channels_of_strided_views():
    g = Graph()
    x = g.input(IMAGE)
    views = [g.op(Op.REVERSE, [x, [axis]], IMAGE) for axis in (2, 3)]
    joined = g.op(Op.CONCATENATION, [x, *views, 3], f32())
    batch_last = g.op(Op.TRANSPOSE, [views[1], [3, 1, 2, 0]], f32())
    actual = run(g.model(joined, batch_last), X)
    assert_close(actual[0], np.concatenate([X, X[:, :, ::-1], X[..., ::-1]], 3))
    assert_close(actual[1], X[..., ::-1].transpose(3, 1, 2, 0))


def test_a_pool_with_a_long_window():
    actual = compute(Op.AVERAGE_POOL_2D, [IMAGE, 2, 25, 20, 25, 20, 0], f32(), X)
    assert_close(actual, X.reshape(2, 3, 20, 2, 25, 3).mean((2, 4)))
