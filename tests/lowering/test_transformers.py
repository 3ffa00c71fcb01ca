"""What a transformer's layers cost, and that their short forms are right."""

from collections import Counter

import numpy as np
import onnx
import pytest

import nnconv
from benchmarks import networks
from tests.cases import case, table
from tests.harness import assert_close, check, f32, onnx_model, open_session, operations, run_source

AFFINE = {"s": f32(6), "b": f32(6, low=0)}
FORMULA = "MEAN SUB MUL MEAN ADD RSQRT MUL MUL ADD"

# Android 10's INSTANCE_NORMALIZATION has the wrong variance.
test_layer_norm = table(
    case(
        "y = LayerNormalization(x, s, b)",
        {29: FORMULA, 30: "INSTANCE_NORMALIZATION RESHAPE MUL ADD"},
        AFFINE,
        x=f32(2, 5, 6) + 30,
    ),
    case(
        "c = Conv(x, w) y = InstanceNormalization(c, s, b)",
        {29: f"CONV_2D {FORMULA}", 30: "CONV_2D INSTANCE_NORMALIZATION MUL ADD"},
        {"w": f32(6, 3, 2, 2), **AFFINE},
        x=f32(2, 3, 4, 5),
    ),
    case("y = InstanceNormalization(x, s, b)", {30: None}, AFFINE, x=f32(2, 6, 3, 4, 5)),
    case("y = LayerNormalization(x, s, b)", {30: None}, AFFINE, x=np.ones((2, 6), np.float32)),
    case(
        "y = LayerNormalization<axis=1>(x, s)", {30: None}, {"s": f32(3, 4, 5)}, x=f32(2, 3, 4, 5)
    ),
)

test_attention = table(
    case(
        "n = Neg(k) t = Transpose<perm=[0,2,1]>(n) s = MatMul(q, t) d = Div(s, r) w = Softmax(d) "
        "y = MatMul(w, v)",
        {27: None, 29: None, 33: "NEG BATCH_MATMUL SOFTMAX BATCH_MATMUL"},
        {"r": 1.7},
        q=f32(2, 3, 4),
        k=f32(2, 5, 4),
        v=f32(2, 5, 6),
    ),
)


@pytest.mark.parametrize("level", [29, 33])
def test_an_encoder_projects_once_in_each_layer(tmp_path, level):
    model = onnx.load(networks.transformer(tmp_path / "encoder.onnx", tokens=6, width=16, layers=2))
    counts = Counter(operations(check(model, {"x": f32(1, 6, 16)}, level)).split())
    if level == 33:
        assert counts["FULLY_CONNECTED"] == 2 * 4
        assert counts.total() <= 2 * 35


def cache_model(inputs, count):
    """torch's export of `cache.index_copy(2, at, new)`, for several caches."""
    text = " ".join(
        f"t{i} = Transpose<perm=[2,0,1,3]>(c{i}) u{i} = Transpose<perm=[2,0,1,3]>(x{i}) "
        f"s{i} = ScatterND(t{i}, at, u{i}) n{i} = Transpose<perm=[1,2,0,3]>(s{i}) "
        f"x{i + 1} = MatMul(w, n{i})"
        for i in range(count)
    )
    outputs = " ".join([f"x{count}", *[f"n{i}" for i in range(count)]])
    return onnx_model(text, inputs, outputs=outputs)


@pytest.mark.parametrize("length", [1, 3])
def test_caches_are_written_in_place_and_share_their_indices(length):
    caches = {f"c{i}": np.zeros((1, 2, 20, 4), np.float32) for i in range(3)}
    feed = {
        "x0": f32(1, 2, length, 4),
        "w": f32(1, 2, length, 20),
        "at": np.arange(length)[:, None],
    }
    model = cache_model({**feed, **caches}, 3)
    program = nnconv.convert(model, api_level=33, state={f"n{i}": f"c{i}" for i in range(3)})
    counts = Counter(operations(program).split())
    assert (counts["TRANSPOSE"], counts["EQUAL"], counts["GATHER"]) == (0, 1, 3)
    with open_session(program) as session:
        for _ in range(3):
            expected, *updated = run_source(model, {**feed, **caches})
            assert_close(session.run(feed).values(), [expected])
            caches, feed["at"] = dict(zip(caches, updated, strict=True)), feed["at"] - 5


def test_a_state_is_stored_channels_last_and_handed_over_as_the_source_has_it():
    inputs = {"x": f32(1, 3, 4, 5), "h": f32(1, 3, 4, 5, low=0)}
    text = "c = Conv<pads=[1,1,1,1]>(h, w) next = Add(c, x) y = Tanh(next)"
    model = onnx_model(text, inputs, {"w": f32(3, 3, 3, 3)}, outputs="y next")
    program = nnconv.convert(model, state={"next": "h"})
    assert operations(program) == "CONV_2D ADD TANH"
    with open_session(program) as session:
        session.set_state({"h": inputs["h"]})
        y = session.run({"x": inputs["x"]})["y"]
        assert_close([y, session.get_state()["h"]], run_source(model, inputs))
