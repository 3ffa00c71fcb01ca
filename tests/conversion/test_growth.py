"""Conversion does not repeat its work, nor its constants, for each step of a loop."""

import tracemalloc

import numpy as np
import pytest

import nnconv
from nnconv.frontends.onnx import walker
from nnconv.ir import budget
from tests.harness import check, f32, onnx_model

WEIGHTS = f32(300, 300) / 30


def unrolled(step, steps):
    ports = "(int64 i, bool c, float[1,300] h) => (bool d, float[1,300] o)"
    body = f"g {ports} {{ d = Identity(c) {step} }}"
    constants = {"n": np.int64(steps), "t": np.bool_(True), "w": WEIGHTS, "k": np.float32(0.9)}
    inputs = {"x": f32(1, 300)}
    return onnx_model(f"y = Loop(n, t, x) <body = {body}>", inputs, constants), inputs


@pytest.mark.parametrize(
    "step",
    [
        "s = Mul(w, k) o = MatMul(h, s)",
        "p = MatMul(h, w) o = Mul(p, k)",
        "p = Mul(h, k) q = MatMul(p, w) o = Tanh(q)",
    ],
)
def test_weights_that_each_step_scales_are_not_copied_for_each(step):
    model, inputs = unrolled(step, 60)
    check(model, inputs, tolerance=1e-4)
    tracemalloc.start()
    try:
        nnconv.convert(model)
        assert tracemalloc.get_traced_memory()[1] < 20 * WEIGHTS.nbytes
    finally:
        tracemalloc.stop()


def test_weights_that_each_step_changes_count_against_the_limit(monkeypatch):
    monkeypatch.setattr(budget, "MAX_GROWN_BYTES", 4 * WEIGHTS.nbytes)
    model, _ = unrolled("f = Cast<to=1>(i) s = Mul(w, f) o = MatMul(h, s)", 1200)
    with pytest.raises(nnconv.UnsupportedError, match="constants made at conversion add up"):
        nnconv.convert(model)


def test_tables_count_against_the_limit(monkeypatch):
    monkeypatch.setattr(budget, "MAX_GROWN_BYTES", 2**22)
    nodes = " ".join(f"x{n + 1} = DFT<axis=1>(x{n})" for n in range(9))
    model = onnx_model(nodes, {"x0": f32(1, 499, 2)}, outputs="x9", opset=17)
    with pytest.raises(nnconv.UnsupportedError, match="constants made at conversion add up"):
        nnconv.convert(model)


def test_nested_loops_are_not_imported_twice_at_each_level(monkeypatch):
    monkeypatch.setattr(walker, "MAX_EXPANDED_NODES", 1000)
    text, depth = "o0 = Add(v0, one)", 12
    for n in range(depth):
        ports = f"(int64 i{n}, bool c{n}, float v{n}) => (bool d{n}, float o{n})"
        body = f"g {ports} {{ {text} d{n} = Less(o{n}, one) }}"
        text = f"o{n + 1} = Loop(n, t, v{n + 1}) <body = {body}>"
    constants = {"n": np.int64(3), "t": np.bool_(True), "one": np.float32(1)}
    inputs = {f"v{depth}": np.array(-1.5, np.float32)}
    check(onnx_model(text, inputs, constants, f"o{depth}"), inputs, level=30)
