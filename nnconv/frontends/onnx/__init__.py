"""ONNX models to the IR."""

from nnconv.frontends.onnx import operators  # noqa: F401
from nnconv.frontends.onnx.catalog import operator_table, samples
from nnconv.frontends.onnx.model import import_onnx

__all__ = ["import_onnx", "operator_table", "samples"]
