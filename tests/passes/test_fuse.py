"""Each local rewrite on IR text, and beside it the cases in which it must not fire."""

import pytest

from nnconv.passes.fuse import fuse
from tests.ir_text import assert_leaves, assert_rewrites, giving

START = """
x, image = input('x', float32[2, 2]), input('image', float32[1, 4, 4, 1])
vector = lambda *values: const(float32[len(values)], values)
layer = lambda v, w=(1, 2, 3, 4), bias=(5, 6): dense(v, const(float32[2, 2], w), vector(*bias))
relu = lambda v, high=inf: clip(v, low=0.0, high=high)
blur = lambda v, pad=0, w=1, bias=0: conv(
    v, const(float32[1, 2, 2, 1], [w] * 4), vector(bias),
    strides=(1, 1), dilations=(1, 1), pads=((pad, pad), (pad, pad)))
framed = lambda n, fill=0.0: pad(
    image, pads=((0, 0), (n, n), (n, n), (0, 0)), mode='constant', fill=fill)
flat = lambda v: reshape(v, shape=(4,))
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("add(layer(x), vector(1, 2))", "layer(x, bias=(6, 8))"),
        ("mul(layer(x), vector(2, -1))", "layer(x, (2, 4, -3, -4), (10, -6))"),
        ("div(layer(x), 0.5)", "layer(x, (2, 4, 6, 8), (10, 12))"),
        ("layer(mul(x, vector(2, 3)))", "layer(x, (2, 6, 6, 12))"),
        ("layer(sub(x, 1.0))", "layer(x, bias=(2, -1))"),
        ("blur(add(image, 1.0))", "blur(image, bias=4)"),
        ("blur(mul(image, 2.0), pad=1)", "blur(image, pad=1, w=2)"),
        ("blur(framed(1))", "blur(image, pad=1)"),
        ("mul(mul(x, 2.0), 3.0)", "mul(x, 6.0)"),
        ("mul(x, div(relu(add(x, 3.0), 6.0), 6.0))", "hard_swish(x)"),
        ("div(mul(x, relu(add(x, 3.0), 6.0)), 6.0)", "hard_swish(x)"),
        ("sub(relu(x), mul(relu(neg(x)), 0.5))", "prelu(x, 0.5)"),
        ("add(mul(clip(x, low=-inf, high=0.0), 0.5), relu(x))", "prelu(x, 0.5)"),
        ("maximum(mul(x, 0.5), x)", "prelu(x, 0.5)"),
        ("select(greater(x, 0.0), x, mul(x, 2.0))", "prelu(x, 2.0)"),
        ("minimum(maximum(x, 0.0), 6.0)", "relu(x, 6.0)"),
        ("div(1.0, sqrt(x))", "rsqrt(x)"),
        ("pow(x, 3.0)", "mul(mul(x, x), x)"),
        ("tanh(flat(neg(x)))", "flat(tanh(neg(x)))"),
        ("concat(flat(x), flat(neg(x)), axis=0)", "reshape(concat(x, neg(x), axis=0), shape=(8,))"),
        ("concat(concat(x, neg(x), axis=1), x, axis=1)", "concat(x, neg(x), x, axis=1)"),
        (
            "select(not_equal(s := softmax(tanh(x), axis=1), s), 0.0, s)",
            "softmax(tanh(x), axis=1)",
        ),
    ],
)
def test_it_fires(before, after):
    assert_rewrites(fuse, giving(START, before), giving(START, after))


@pytest.mark.parametrize(
    "result",
    [
        pytest.param("add(mul(y := layer(x), 2.0), y)", id="the layer's own result is needed"),
        pytest.param("add(layer(y := mul(x, 2.0)), y)", id="the layer's own input is needed"),
        pytest.param("add(layer(x), const(float32[2, 1], [1, 2]))", id="not by channel"),
        pytest.param("add(layer(x), -1e9)", id="a mask"),
        pytest.param("div(layer(x), 0.0)", id="no finite factor"),
        pytest.param("sub(1.0, layer(x))", id="the constant comes first"),
        pytest.param("layer(sub(x, 1000.0))", id="a large mean"),
        pytest.param("blur(add(image, 1.0), pad=1)", id="padding would get the offset"),
        pytest.param("blur(framed(1, fill=1.0))", id="padding with ones"),
        pytest.param("blur(framed(2))", id="padding as wide as the window"),
        pytest.param("div(mul(x, 2.0), 3.0)", id="a true division"),
        pytest.param("mul(x, relu(add(x, 2.0), 6.0))", id="another gate"),
        pytest.param("mul(neg(x), relu(add(x, 3.0), 6.0))", id="a gate of another value"),
        pytest.param("sub(mul(relu(neg(x)), 0.5), relu(x))", id="halves the other way round"),
        pytest.param("maximum(mul(x, 1.5), x)", id="a slope above 1"),
        pytest.param("select(greater(x, 1.0), x, mul(x, 2.0))", id="another threshold"),
        pytest.param("maximum(x, vector(0, 1))", id="two bounds"),
        pytest.param("div(2.0, sqrt(x))", id="no reciprocal"),
        pytest.param("pow(x, 2.5)", id="no small power"),
        pytest.param("tanh(flat(x))", id="an input is reshaped for free"),
        pytest.param("concat(y := concat(x, neg(x), axis=0), y, axis=1)", id="another axis"),
        pytest.param("select(not_equal(s := softmax(x, axis=1), s), 1.0, s)", id="another fill"),
    ],
)
def test_it_must_not_fire(result):
    assert_leaves(fuse, giving(START, result))
