"""The operators of the domain com.microsoft, which onnxruntime's tools write."""

from nnconv.frontends.onnx.operators.microsoft import attention, fused, packed, quantized  # noqa: F401
