"""Transposes and shuffles on IR text, with the cases that must stay as they are."""

import pytest

from nnconv.passes.layout import settle_layout
from nnconv.passes.shuffles import recognise_shuffles
from tests.ir_text import assert_leaves, assert_rewrites, giving

START = """
x = depth_to_space(input('x', float32[1, 1, 2, 24]), block=2)
first = lambda v: transpose(v, axes=(0, 3, 1, 2))
last = lambda v: transpose(v, axes=(0, 2, 3, 1))
shuffled = lambda split, axes, shape: reshape(
    transpose(reshape(x, shape=split), axes=axes), shape=shape)
pooled = reduce_max(slice(x, ranges=(range(1), range(2), range(4), range(2))), axes=(2,))
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("last(tanh(first(x)))", "tanh(x)"),
        (
            "last(add(first(x), const(float32[6, 1, 1], range(6))))",
            "add(x, const(float32[1, 1, 1, 6], range(6)))",
        ),
        ("last(concat(first(x), first(neg(x)), axis=1))", "concat(x, neg(x), axis=3)"),
        ("last(reduce_max(first(x), axes=(2,)))", "reduce_max(x, axes=(1,))"),
        ("last(softmax(first(x), axis=1))", "softmax(x, axis=3)"),
        ("last(tile(first(x), repeats=(1, 2, 3, 4)))", "tile(x, repeats=(1, 3, 4, 2))"),
        (
            "last(layer_norm(first(x), axes=(2, 3), epsilon=0.5))",
            "layer_norm(x, axes=(1, 2), epsilon=0.5)",
        ),
        (
            "transpose(reshape(first(x), shape=(1, 6, 8)), axes=(0, 2, 1))",
            "reshape(x, shape=(1, 8, 6))",
        ),
        (
            "dense(reshape(first(pooled), shape=(1, 4)), const(float32[1, 4], [0, 1, 2, 3]), "
            "const(float32[1]))",
            "dense(reshape(pooled, shape=(1, 4)), const(float32[1, 4], [0, 2, 1, 3]), "
            "const(float32[1]))",
        ),
    ],
)
def test_transposes_sink_and_cancel(before, after):
    assert_rewrites(settle_layout, giving(START, before), giving(START, after))


@pytest.mark.parametrize(
    "result",
    [
        pytest.param("softmax(first(x), axis=3)", id="a softmax stays on the last axis"),
        pytest.param("tanh(reshape(first(x), shape=(12, 4)))", id="the merged axes lie apart"),
        pytest.param("space_to_depth(first(x), block=2)", id="the op minds its layout"),
        pytest.param(
            "last(fake_quantize(first(x), quant=grid(int8, range(1, 7), axis=1)))",
            id="a grid for each channel",
        ),
    ],
)
def test_a_transpose_that_must_stay(result):
    assert_leaves(settle_layout, giving(START, result))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "shuffled((1, 2, 4, 2, 3), (0, 1, 2, 4, 3), x.shape)",
            "channel_shuffle(x, groups=2, axis=3)",
        ),
        (
            "shuffled((1, 1, 2, 2, 2, 6), (0, 1, 3, 2, 4, 5), (1, 1, 2, 24))",
            "space_to_depth(x, block=2)",
        ),
    ],
)
def test_shuffles_are_recognised(before, after):
    assert_rewrites(recognise_shuffles, giving(START, before), giving(START, after))


@pytest.mark.parametrize(
    "result",
    [
        "shuffled((1, 1, 2, 2, 2, 6), (0, 1, 5, 2, 4, 3), (1, 1, 2, 24))",
        "shuffled((1, 2, 4, 2, 3), (0, 1, 3, 2, 4), x.shape)",
        "shuffled((1, 2, 4, 2, 3), (0, 1, 2, 4, 3), (1, 8, 6))",
    ],
)
def test_moves_that_are_no_shuffle_stay(result):
    assert_leaves(recognise_shuffles, giving(START, result))
