"""ONNX's operators on tensors whose size depends on the data. Importing a module registers it."""

from nnconv.frontends.onnx.bounded import (  # noqa: F401
    cells,
    control_flow,
    indexing,
    layers,
    reductions,
    resize,
    shapes,
    slicing,
)
from nnconv.frontends.onnx.bounded.dispatch import Handler, with_rule

__all__ = ["Handler", "with_rule"]
