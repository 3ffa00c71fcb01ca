"""The operators of the domain com.microsoft, which onnxruntime's tools write."""

from nnconv.frontends.onnx.operators.microsoft import attention, fused, quantized  # noqa: F401
