"""Write a small image classifier with seeded weights as an ONNX file.

Usage: python models/onnx_example.py OUT.onnx
"""

import argparse
from pathlib import Path

import numpy as np
import onnx

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
classifier (float[batch, 3, 32, 32] image) => (float[batch, 10] probabilities) {
    [stem] convolved = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (image, stem_weights)
    [stem_norm] normalized = BatchNormalization (convolved, gamma, beta, mean, variance)
    [stem_relu] features = Relu (normalized)
    [depthwise] filtered = Conv <group = 16, pads = [1, 1, 1, 1]> (features, depthwise_weights)
    [swish] gated = HardSwish (filtered)
    [pointwise] mixed = Conv (gated, pointwise_weights, pointwise_bias)
    [residual] summed = Add (features, mixed)
    [pool] pooled = MaxPool <kernel_shape = [4, 4], strides = [4, 4]> (summed)
    [flatten] flat = Flatten (pooled)
    [head] logits = Gemm <transB = 1> (flat, head_weights, head_bias)
    [softmax] probabilities = Softmax (logits)
}
"""
SHAPES = {
    "stem_weights": (16, 3, 3, 3),
    "beta": (16,),
    "mean": (16,),
    "depthwise_weights": (16, 1, 3, 3),
    "pointwise_weights": (16, 16, 1, 1),
    "pointwise_bias": (16,),
    "head_weights": (10, 256),
    "head_bias": (10,),
}


def build(seed: int = 0) -> onnx.ModelProto:
    random = np.random.default_rng(seed)
    weights = {
        name: random.normal(0, np.prod(shape[1:] or 100) ** -0.5, shape)
        for name, shape in SHAPES.items()
    }
    weights |= {name: random.uniform(0.5, 1.5, 16) for name in ("gamma", "variance")}
    model = onnx.parser.parse_model(GRAPH)
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype(np.float32), name))
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    onnx.save(build(), parser.parse_args().path)
