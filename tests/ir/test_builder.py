import gc

import numpy as np
import pytest

import nnconv
from nnconv.errors import ModelError, Refusal
from nnconv.ir import budget, ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import execution_order
from nnconv.ir.recorder import terminal
from nnconv.ir.types import F32, I8, Quant
from tests.harness import check, f32, onnx_model, operations


def test_constants_fold_and_equal_nodes_are_shared():
    b = Builder()
    x = b.input((2, 3), F32)
    scale = b.sqrt(b.const(16.0)) - 1
    b.exp(x)  # nothing needs it
    graph = b.finish([terminal(x)], [terminal(x * scale + 3 * x)])
    assert [node.op for node in graph.nodes] == [ops.mul, ops.add]
    assert graph.nodes[0].inputs[1].const == 3
    assert graph.readers(x) == [graph.nodes[0]]


@pytest.mark.parametrize(
    "key", [np.s_[1], np.s_[:, ::-1], np.s_[..., None, 1:3], np.s_[-1, 2:0:-1, ::2], np.s_[2:]]
)
def test_indexing_is_numpys(key):
    array = f32(2, 3, 4)
    np.testing.assert_array_equal(Builder().const(array)[key].const, array[key], strict=True)


def test_a_channels_scales_follow_it_through_moves():
    b = Builder()
    weights = b.dequantize(b.const(np.ones((2, 3, 4), I8)), Quant.of(I8, [0.5, 0.25]))
    moved = weights.reshape(6, 4).reshape(2, 3, 4).transpose(2, 1, 0)[..., ::-1]
    assert (moved.quant.scales, moved.quant.axis) == ((0.25, 0.5), 2)


def test_a_slice_finds_its_part_under_thousands_of_concatenations():
    b = Builder()
    first = grown = b.input((1,), F32)
    for _ in range(3000):
        grown = b.concat([grown, b.const([1.0])], axis=0)
    assert grown[:1] is first


def test_a_huge_constant_is_refused_before_it_is_made():
    b = Builder()
    with pytest.raises(Refusal, match="MiB"):
        b.const(f32(30_000, 1)) + b.const(f32(30_000))


def test_nodes_are_sorted_and_a_cycle_is_named():
    assert execution_order({"c": ["a"], "a": [], "b": []}) == ["a", "c", "b"]
    with pytest.raises(ModelError, match=r"cycle through [ab], [ab]"):
        execution_order({"a": ["b"], "b": ["a"]})


def test_a_long_chain_needs_no_recursion():
    steps = " ".join(f"t{i + 1} = {('Tanh', 'Neg')[i % 2]}(t{i})" for i in range(3000))
    inputs = {"t0": f32(4)}
    program = check(onnx_model(steps, inputs, outputs="t3000"), inputs, tolerance=1e-3)
    assert len(operations(program).split()) == 3000


def test_the_same_model_gives_the_same_bytes(tmp_path):
    model = onnx_model(
        "a = Conv(x, w) y = Softmax(a)", {"x": f32(1, 2, 4, 4)}, {"w": f32(3, 2, 2, 2)}
    )
    for name in "ab":
        nnconv.convert(model).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_doubling_a_constant_stops_at_the_limit():
    b = Builder()
    half = b.full((2**26,), 1)
    with pytest.raises(Refusal, match="256 MiB"):
        b.concat([half, half], axis=0)


def test_constants_grown_from_nothing_share_one_budget(monkeypatch):
    monkeypatch.setattr(budget, "MAX_GROWN_BYTES", 2**22)
    b = Builder()
    weights, grown = b.const(f32(2**18)), b.full((2**18,), 1)
    for _ in range(4):
        weights, grown = b.tanh(weights), b.tanh(grown)
    b.tanh(weights)
    b.const(1.0).broadcast_to((2**18,))
    with pytest.raises(Refusal, match="add up to"):
        b.tanh(grown)


def test_the_cycle_collector_is_left_as_it_was_found():
    with pytest.raises(nnconv.UnsupportedError):
        nnconv.convert(onnx_model("y = Exp(x)", {"x": f32(2)}), api_level=27)
    assert gc.isenabled()
