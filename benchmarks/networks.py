"""Seeded ONNX models of a chosen size."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nnconv.spec.graph import Array

_OPSET, _IR_VERSION = 20, 10


class _Network:
    """A graph from one input, `x`, to one output of the same shape."""

    def __init__(self, *shape: int) -> None:
        self._shape = shape
        self._random = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"t{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def constant(self, array: Array) -> str:
        self._weights.append(numpy_helper.from_array(array, f"w{len(self._weights)}"))
        return self._weights[-1].name

    def weights(self, *shape: int) -> str:
        uniform = self._random.random(shape, np.float32) - 0.5
        return self.constant(uniform * np.float32(2 / shape[0] ** 0.5))

    def dense(self, x: str, inputs: int, outputs: int) -> str:
        product = self.node("MatMul", x, self.weights(inputs, outputs))
        return self.node("Add", product, self.weights(outputs))

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.constant(np.array(shape, np.int64)))

    def save(self, output: str, path: Path, external: bool = False) -> Path:
        x, y = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, self._shape)
            for name in ("x", output)
        )
        model = helper.make_model(
            helper.make_graph(self._nodes, path.stem, [x], [y]),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
        )
        while self._weights:
            model.graph.initializer.add().CopyFrom(self._weights.pop())
        onnx.save(model, path, save_as_external_data=external, location=f"{path.name}.data")
        return path


def chain(path: Path, nodes: int) -> Path:
    """Elementwise operators in a row, no two of which fuse."""
    network, x = _Network(1, 16), "x"
    for _ in range(nodes // 2):
        x = network.node("Tanh", network.node("Add", x, network.weights(16)))
    return network.save(x, path)


def dense_stack(path: Path, megabytes: int, external: bool = False) -> Path:
    """Dense layers of 25 MB each."""
    width = 2500
    network, x = _Network(1, width), "x"
    for _ in range(megabytes // 25):
        x = network.node("Relu", network.dense(x, width, width))
    return network.save(x, path, external)


def transformer(path: Path, tokens: int, width: int, layers: int = 4, heads: int = 4) -> Path:
    """A BERT-style encoder, from embeddings to embeddings."""
    network, x = _Network(1, tokens, width), "x"

    def by_head(x: str, order: list[int]) -> str:
        split = network.reshape(network.dense(x, width, width), 1, tokens, heads, width // heads)
        return network.node("Transpose", split, perm=order)

    def add_and_normalize(x: str, update: str) -> str:
        scale, bias = network.weights(width), network.weights(width)
        return network.node("LayerNormalization", network.node("Add", x, update), scale, bias)

    temperature = network.constant(np.array((width // heads) ** 0.5, np.float32))
    for _ in range(layers):
        scores = network.node("MatMul", by_head(x, [0, 2, 1, 3]), by_head(x, [0, 2, 3, 1]))
        attention = network.node("Softmax", network.node("Div", scores, temperature))
        mixed = network.node("MatMul", attention, by_head(x, [0, 2, 1, 3]))
        joined = network.reshape(
            network.node("Transpose", mixed, perm=[0, 2, 1, 3]), 1, tokens, width
        )
        x = add_and_normalize(x, network.dense(joined, width, width))
        hidden = network.node("Gelu", network.dense(x, width, 4 * width))
        x = add_and_normalize(x, network.dense(hidden, 4 * width, width))
    return network.save(x, path)
