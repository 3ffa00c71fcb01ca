"""The counts that the benchmarks compare with are right."""

import numpy as np

from tests.conftest import need_module


def test_the_workload_of_a_transformer(tmp_path):
    need_module("onnxruntime")
    need_module("ai_edge_litert")
    from benchmarks import networks, peers

    tokens, width = 6, 8
    model = networks.transformer(tmp_path / "encoder.onnx", tokens, width, layers=1)
    workload = peers.workload(model, {"x": np.ones((1, tokens, width), np.float32)})
    dense, attention = 12 * tokens * width**2, 2 * tokens**2 * width
    assert workload.multiply_adds == dense + attention
