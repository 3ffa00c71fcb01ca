"""The passes that change how a graph is entered, on IR text."""

import pytest

from nnconv import InputError
from nnconv.passes.camera import Camera, take_pixels
from nnconv.passes.quantized_inputs import lift_quantized_inputs
from nnconv.passes.state import settle_state_layout, tie_state
from tests.ir_text import assert_leaves, assert_rewrites, giving, parse

CODES = "q = grid(uint8, 0.5, 3)\nx = input('x', uint8[2, 3])"
REALS = "q = grid(uint8, 0.5, 3)\nx = input('x', float32[2, 3] @ q, dtype=uint8, quant=q)"
PAIR = """
x, h = input('x', float32[2]), input('h', float32[2])
output('y', neg(h))
output('next', add(x, h))
output('sum', reduce_sum(x, axes=(0,)))
"""


@pytest.mark.parametrize("moved", ["x", "transpose(x, axes=(1, 0))"])
def test_codes_that_are_decoded_enter_as_real_numbers(moved):
    before, after = f"tanh(decode({moved}, quant=q))", f"tanh({moved})"
    assert_rewrites(lift_quantized_inputs, giving(CODES, before), giving(REALS, after))


@pytest.mark.parametrize(
    "result",
    [
        "decode(add(x, x), quant=q)",
        "decode(x, quant=grid(uint8, (1, 2), axis=0))",
        "decode(gather(const(uint8[2], [7, 9]), x, axis=0), quant=q)",
    ],
    ids=["computed on", "a grid for each row", "used as indices"],
)
def test_other_codes_stay_codes(result):
    assert_leaves(lift_quantized_inputs, giving(CODES, result))


def test_a_pair_becomes_state():
    after = PAIR.replace("input('h'", "state('h'").replace("output('next'", "update('h'")
    assert_rewrites(tie_state, PAIR, after, {"next": "h"})


def test_a_pair_of_two_shapes_does_not():
    with pytest.raises(InputError, match=r"'sum' is float32\[1\], but 'h' is float32\[2\]"):
        tie_state(parse(PAIR), {"sum": "h"})


def test_only_the_named_input_takes_pixels():
    other = "other = input('other', float32[1, 3, 2, 2])"
    before = giving(f"x = input('x', float32[1, 3, 2, 2])\n{other}", "add(x, other)")
    after = giving(
        f"x = input('x', uint8[1, 2, 2, 3])\n{other}",
        "add(transpose(decode(x, quant=grid(uint8, 0.25, 100)), axes=(0, 3, 1, 2)), other)",
    )
    camera = Camera((1, 2, 2, 3), "NCHW", (100,) * 3, (4,) * 3, bgr=False)
    assert_rewrites(take_pixels, before, after, {"x": camera})


STREAM = """
x = input('x', float32[4, 2, 3])
turned = lambda v: transpose(v, axes=(2, 0, 1))
back = lambda v: transpose(v, axes=(1, 2, 0))
"""


def test_a_state_that_is_transposed_both_ways_stays_transposed():
    before = "y = add(turned(state('h', float32[2, 3, 4])), x); update('h', back(y))"
    after = "y = add(state('h', float32[4, 2, 3]), x); update('h', y)"
    assert_rewrites(settle_state_layout, giving(STREAM + before, "y"), giving(STREAM + after, "y"))


@pytest.mark.parametrize(
    "text",
    [
        "h = state('h', float32[2, 3, 4]); y = add(turned(h), x); update('h', tanh(back(y)))",
        "h = state('h', float32[2, 3, 4]); y = neg(h); update('h', back(add(turned(h), x)))",
    ],
    ids=["not transposed back", "also read as it is"],
)
def test_another_state_keeps_its_layout(text):
    assert_leaves(settle_state_layout, giving(STREAM + text, "y"))
