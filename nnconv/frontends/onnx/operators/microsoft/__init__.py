"""The operators of the domain com.microsoft, which onnxruntime's tools write."""

from nnconv.frontends.onnx.operators.microsoft import (  # noqa: F401
    attention,
    channels_last,
    fused,
    packed,
    quantized,
)
