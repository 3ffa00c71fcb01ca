import numpy as np
import pytest

import nnconv
from tests.cases import case, table
from tests.harness import Refused, bools, check, f32, ints, onnx_model, open_session

LARGE = ints(3, 4, low=2**30, high=2**31 - 1)
BYTES = ints(64, low=0, high=255, dtype=np.uint8)
BOTH = {29: None, 33: None}

test_exactness = table(
    case("y = Slice(x, a, b, c, d)", BOTH, {"a": [3], "b": [-9], "c": [1], "d": [-2]}, x=LARGE),
    case("y = Gather<axis=1>(x, i)", BOTH, {"i": [3, 0, 1]}, x=LARGE),
    case("y = Transpose(x)", BOTH, x=LARGE),
    case("y = Max(x, c)", BOTH, {"c": np.int64(2**30 + 2**29 + 1)}, x=LARGE),
    case("y = Min(x, c)", BOTH, {"c": np.int64(2**63 - 1)}, x=LARGE),
    case("y = Sub(x, c)", {30: "SUB"}, {"c": np.int32(1)}, x=LARGE.astype(np.int32)),
    case("y = Cast<to=1>(x)", BOTH, x=LARGE),
    case("y = Div(x, z)", BOTH, x=ints(40), z=ints(40, low=1) * np.resize([1, -1], 40)),
    case("y = Mul(x, x)", BOTH, x=BYTES),
    # These weights cannot add up to 2^24, though as many of the largest could.
    case(
        "y = MatMulInteger(x, w)",
        BOTH,
        {"w": np.resize(np.uint8([1, 2, 3, 4, 120]), (768, 3))},
        x=ints(2, 768, low=0, high=255, dtype=np.uint8),
    ),
    case("y = Sub(x, c)", {27: None, 28: None, **BOTH}, {"c": np.uint8(9)}, x=BYTES),
    case("y = Cast<to=3>(x)", BOTH, x=ints(64, low=-1000, high=1000)),
    case("y = Cast<to=6>(x)", {27: None, 28: None, **BOTH}, x=f32(64) * 9),
    case(
        "c = Clip(x, a, b) y = Cast<to=2>(c)",
        {27: None, 28: None, **BOTH},
        {"a": 0.0, "b": 255.0},
        x=np.arange(-20, 300, 0.5, np.float32),
    ),
    case("n = Not(x) t = Transpose(n) y = And(t, x)", BOTH, x=bools(4, 4)),
    case("y = Add(x, c)", {33: Refused("32 bits")}, {"c": np.int64(2**40)}, x=ints(2)),
    case(
        "w = Cast<to=6>(x) s = Mul(w, w) y = Mul(s, c)",
        {29: Refused("api_level=30"), 30: None},
        {"c": np.int32(1001)},
        x=BYTES,
    ),
    case(
        "q = Div(x, n) r = Mod(q, n) y = Mul(r, c)",
        BOTH,
        {"n": np.uint8(3), "c": np.uint8(50)},
        x=BYTES,
    ),
)


@pytest.mark.parametrize(
    ("text", "level", "largest"),
    [("y = Mul(x, x)", 29, 4095), ("y = Mul(x, x)", 30, 32767), ("y = Add(x, x)", 29, 2**23 - 1)],
)
def test_an_input_that_would_lose_digits_is_an_error_and_not_a_wrong_number(text, level, largest):
    inputs = {"x": np.array([largest, -largest])}
    program = check(onnx_model(text, inputs), inputs, level)
    with pytest.raises(nnconv.InputError, match="'x'"):
        open_session(program).run({"x": np.array([4 * largest + 1, 0])})
    assert any(f"±{largest:,}" in notice.text for notice in program.notices)


def test_a_bound_on_one_input_leaves_token_ids_their_room():
    inputs = {"ids": np.array([69_999, 0]), "mask": np.array([1, 1])}
    text = "m = Mul(mask, mask) y = Mul(m, mask) z = Gather(table, ids)"
    check(onnx_model(text, inputs, {"table": f32(70_000, 1)}, outputs="y z"), inputs)


@pytest.mark.parametrize(
    ("text", "x", "told"),
    [
        ("u = Cast<to=12>(x) y = Cast<to=1>(u)", np.int32([1, 2]), "do not wrap"),
        ("s = Mul(x, x) u = Sub(s, x) y = Cast<to=1>(u)", np.uint32([1, 2]), "do not wrap"),
        ("y = Cast<to=7>(x)", f32(2), "exact up to 2^31"),
        ("f = Floor(x) i = Cast<to=7>(f) y = Cast<to=6>(i)", f32(2), "exact up to 2^31"),
    ],
)
def test_what_no_bound_on_the_inputs_can_keep_exact_is_told(text, x, told):
    program = check(onnx_model(text, {"x": x}), {"x": x}, 30)
    assert any(told in notice.text for notice in program.notices)


@pytest.mark.parametrize("divisor", [3, 41, 65_537])
def test_a_quantized_model_divides_large_integers_exactly(divisor):
    multiples = ints(500, low=-2_000_000, high=2_000_000) // divisor * divisor
    inputs = {"x": np.concatenate([multiples - 1, multiples]), "r": f32(2, 2)}
    text = "y = Mod(x, d) z = MatMul(r, w)"
    model = onnx_model(text, inputs, {"d": np.int64(divisor), "w": f32(2, 3)}, outputs="y z")
    with open_session(nnconv.convert(model, quantize="uint8", calibration=[inputs])) as session:
        np.testing.assert_array_equal(session.run(inputs)["y"], inputs["x"] % divisor)
