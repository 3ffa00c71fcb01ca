import pytest

from nnconv.ir.text import graph_text
from tests.ir_text import parse

PLAIN = """\
v0 = input('x', float32[2, 20] @ grid(uint8, 0.1, 128), dtype=uint8)
v1 = state('h', float32[2, 3])
v2 = dense(v0, const(float32[3, 20]), const(float32[3], [0.1, -inf, 1e-05]))
v3 = add(v2, v1)
v4 = mul(v3, 0.5)
v5 = slice(v4, ranges=(range(0, 1), range(2, -1, -1)))
v6, v7 = top_k(v5, k=2)
v8 = cast(v7, dtype=int64, fits=False)
v9 = add(v8, const(int64[()], [3]))
v10 = fake_quantize(v6, quant=grid(int8, (0.5, 0.25), (0, 0), axis=1))
output('y', v10)
output('line\\nbreak', v9)
update('h', v3)
"""
BRANCH = """\
v0 = input('c', bool[1])
v1 = input('x', float32[2])
def otherwise():
    v0 = input('', float32[2])
    output('', v0)
def then():
    v0 = input('', float32[2])
    v1 = clip(v0, high=inf, low=0.0)
    output('', v1)
v2 = if_(v0, v1, otherwise=otherwise, then=then)
output('y', v2)
"""


@pytest.mark.parametrize("text", [PLAIN, BRANCH], ids=["plain", "branch"])
def test_text_is_printed_as_it_was_read(text):
    graph = parse(text)
    assert graph_text(graph, comments=False) == text
    assert graph_text(parse(graph_text(graph)), comments=False) == text


def test_a_comment_gives_the_type_and_the_origin():
    text = graph_text(parse("output('y', neg(input('x', int32[2, 3])))"))
    assert "v1 = neg(v0)  # int32[2, 3] from 'neg' 'neg_0'\n" in text
