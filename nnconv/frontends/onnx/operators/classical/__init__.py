"""The operators of ai.onnx.ml. Where its text leaves a result open, onnxruntime's is taken."""

from nnconv.frontends.onnx.operators.classical import (  # noqa: F401
    distances,
    features,
    linear,
    svm,
    trees,
)
