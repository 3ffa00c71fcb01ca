"""Spelled-out formulas become composite ops, and near misses stay as they are."""

import numpy as np
import pytest

import nnconv
from nnconv.ir import ops
from nnconv.lowering import Target, legalize
from nnconv.passes.composites import recognise_composites
from nnconv.spec.enums import FeatureLevel
from tests.harness import check, f32, onnx_model
from tests.ir_text import assert_leaves, assert_rewrites, giving, parse

ROWS = """
x = input('x', float32[2, 3])
gain, offset = const(float32[3], [1, 2, 3]), const(float32[3], [4, 5, 6])
mean = reduce_mean(x, axes=(1,))
c = sub(x, mean)
power = lambda v, axis=1: add(reduce_mean(mul(v, v), axes=(axis,)), 0.25)
"""
LAYER, RMS = "layer_norm(x, axes=(1,), epsilon=0.25)", "rms_norm(x, axes=(1,), epsilon=0.25)"
ERF = "erf(div(x, 1.4142135))"
TANH = "tanh(mul(add(x, mul(pow(x, 3.0), 0.044715)), 0.7978846))"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("div(c, sqrt(add(reduce_mean(pow(c, 2.0), axes=(1,)), 0.25)))", LAYER),
        ("mul(rsqrt(power(c)), c)", LAYER),
        ("div(mul(c, gain), pow(power(c), 0.5))", f"mul({LAYER}, gain)"),
        ("mul(c, mul(rsqrt(power(c)), gain))", f"mul({LAYER}, gain)"),
        (
            "add(mul(x, k := mul(rsqrt(power(c)), gain)), sub(offset, mul(mean, k)))",
            f"add(mul({LAYER}, gain), offset)",
        ),
        ("mul(x, div(1.0, sqrt(power(x))))", RMS),
        ("mul(x, pow(power(x), -0.5))", RMS),
        ("div(c, sqrt(power(c, axis=0)))", "rms_norm(c, axes=(0,), epsilon=0.25)"),
        (f"mul(mul(x, 0.5), add({ERF}, 1.0))", "gelu(x, approximate=False)"),
        (f"mul(x, mul(add({ERF}, 1.0), 0.5))", "gelu(x, approximate=False)"),
        (f"mul(add(mul({ERF}, 0.5), 0.5), x)", "gelu(x, approximate=False)"),
        (f"mul(x, add({ERF}, 1.0))", "mul(gelu(x, approximate=False), 2.0)"),
        (f"mul(mul(x, 0.5), add({TANH}, 1.0))", "gelu(x, approximate=True)"),
        (
            "mul(mul(x, 0.5), add(tanh("
            "mul(mul(x, 0.7978846), add(mul(mul(x, 0.044715), x), 1.0))), 1.0))",
            "gelu(x, approximate=True)",
        ),
    ],
)
def test_a_formula_on_rows_is_recognised(before, after):
    assert_rewrites(recognise_composites, giving(ROWS, before), giving(ROWS, after))


@pytest.mark.parametrize(
    "result",
    [
        "div(x, sqrt(power(c)))",
        "mul(x, sqrt(power(x)))",
        "div(sqrt(power(x)), x)",
        "mul(x, div(2.0, sqrt(power(x))))",
        "div(c, add(sqrt(reduce_mean(mul(c, c), axes=(1,))), 0.25))",
        "div(x, sqrt(add(reduce_mean(pow(x, 4.0), axes=(1,)), 0.25)))",
        "div(x, sqrt(add(reduce_mean(mul(x, x), axes=(1,)), gain)))",
        "div(x, fake_quantize(sqrt(power(x)), quant=grid(uint8, 0.1, 0)))",
        "add(div(x, sqrt(power(x))), power(x))",
        "add(mul(x, k := rsqrt(power(c))), sub(offset, mul(c, k)))",
        "mul(x, add(erf(x), 1.0))",
        "mul(x, add(erf(div(x, 1.414)), 1.0))",
        f"mul(x, add({ERF}, 2.0))",
        f"mul(c, add({ERF}, 1.0))",
        f"add(mul(x, add({ERF}, 1.0)), {ERF})",
        "mul(x, add(tanh(mul(x, 0.7978846)), 1.0))",
    ],
)
def test_a_near_miss_on_rows_stays(result):
    assert_leaves(recognise_composites, giving(ROWS, result))


HEADS = """
q = input('q', float32[1, 4, 3, 2])
k, v = input('k', float32[1, 4, 5, 2]), input('v', float32[1, 4, 5, 2])
few, mask = input('few', float32[1, 2, 5, 2]), input('mask', float32[3, 5])
turned = lambda x: transpose(x, axes=(0, 1, 3, 2))
scores = matmul(q, turned(k))
copies = lambda shape, by: reshape(tile(reshape(few, shape=shape), repeats=by), shape=k.shape)
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("matmul(softmax(div(scores, 2.0), axis=3), v)", "attention(q, k, v, scale=0.5)"),
        ("matmul(softmax(add(mask, scores), axis=3), v)", "attention(q, k, v, mask, scale=1.0)"),
        (
            "matmul(softmax(matmul(mul(q, 0.5), mul(turned(k), 0.5)), axis=3), v)",
            "attention(mul(q, 0.25), k, v, scale=1.0)",
        ),
        (
            "matmul(softmax(matmul(q, turned(r := copies((1, 2, 1, 5, 2), (1, 1, 2, 1, 1)))), "
            "axis=3), r)",
            "attention(q, few, few, scale=1.0)",
        ),
        (
            "matmul(softmax(matmul(q, turned(r := copies((1, 1, 2, 5, 2), (1, 2, 1, 1, 1)))), "
            "axis=3), r)",
            "attention(q, r := copies((1, 1, 2, 5, 2), (1, 2, 1, 1, 1)), r, scale=1.0)",
        ),
        (
            "matmul(select(not_equal(s := softmax(add(scores, mask), axis=3), s), 0.0, s), v)",
            "mul(attention(q, k, v, mask, scale=1.0), cast(logical_not("
            "reduce_all(equal(mask, -inf), axes=(1,))), dtype=float32, fits=False))",
        ),
    ],
    ids=["scale", "mask", "roots", "shared heads", "heads repeated in turn", "guard"],
)
def test_attention_is_recognised(before, after):
    assert_rewrites(recognise_composites, giving(HEADS, before), giving(HEADS, after))


@pytest.mark.parametrize(
    "result",
    [
        "matmul(softmax(scores, axis=2), v)",
        "matmul(softmax(tanh(scores), axis=3), v)",
        "matmul(softmax(mul(scores, -1.0), axis=3), v)",
        "matmul(softmax(mul(scores, mask), axis=3), v)",
        "matmul(softmax(scores, axis=3), reduce_max(v, axes=(1,)))",
        "concat(matmul(s := softmax(scores, axis=3), v), s, axis=3)",
    ],
)
def test_a_near_miss_of_attention_stays(result):
    assert_leaves(recognise_composites, giving(HEADS, result))


def test_an_expansion_says_which_nodes_are_its_own():
    graph = parse(giving(ROWS, f"neg({RMS})"))
    *inner, last = legalize(graph, Target(FeatureLevel.of_api_level(29))).nodes
    assert {node.part_of for node in inner} == {ops.rms_norm}
    assert last.part_of is None


@pytest.mark.parametrize("level", [29, 33])
@pytest.mark.parametrize(
    "mask_shape", [(2, 1, 1, 5), (3, 5), (2, 1, 3, 5), (4, 3, 5), (2, 4, 1, 5), (3, 1)]
)
@pytest.mark.parametrize("is_live", [True, False])
def test_shared_heads_with_any_mask(level, mask_shape, is_live):
    text = """
        wide = Constant<value = int64[5] {2, 2, 2, 5, 6}>()
        all = Constant<value = int64[4] {2, 4, 5, 6}>()
        k5 = Expand(k, wide) keys = Reshape(k5, all) v5 = Expand(v, wide) values = Reshape(v5, all)
        turned = Transpose<perm = [0, 1, 3, 2]>(keys) products = MatMul(q, turned)
        scaled = Mul(products, scale) masked = Add(scaled, mask) weights = Softmax(masked)
        y = MatMul(weights, values)
    """
    inputs = {"q": f32(2, 4, 3, 6), "k": f32(2, 2, 1, 5, 6), "v": f32(2, 2, 1, 5, 6, low=0)}
    constants = {"scale": np.float32(0.4)}
    (inputs if is_live else constants)["mask"] = f32(*mask_shape)
    program = check(onnx_model(text, inputs, constants), inputs, level)
    assert "TILE" not in program.summary()["operations"]


@pytest.mark.parametrize(
    ("text", "halves"),
    [
        ("s = MatMul(x, k) part = Softmax(s) y = MatMul(part, k)", 2),
        ("part = Mul(x, r) e = Erf(part) g = Add(e, one) y = Mul(x, g)", 0),
    ],
)
def test_keep_float_still_knows_the_parts_of_a_composite(text, halves):
    constants = {"r": np.float32(0.5**0.5), "one": np.float32(1)}
    model = onnx_model(text, {"x": f32(3, 4), "k": f32(4, 4)}, constants)
    program = nnconv.convert(model, quantize="float16", keep_float=["par*"])
    made = [x for x in program.model.operations if x.code.name not in ("CAST", "TRANSPOSE")]
    types = [program.model.operands[x.outputs[0]].type.dtype for x in made]
    assert types.count(np.float16) == halves


@pytest.mark.parametrize(("operator", "error"), [("Erf", 2e-6), ("Gelu", 4e-6)])
def test_the_approximation_of_erf_holds_everywhere(operator, error):
    x = np.concatenate([np.linspace(-9, 9, 4001), [-1e30, -1e10, -50, 0]]).astype(np.float32)
    full_scale = 9 if operator == "Gelu" else 1
    check(onnx_model(f"y = {operator}(x)", {"x": x}), {"x": x}, 27, tolerance=error / full_scale)
