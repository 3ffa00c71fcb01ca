"""TFLite's operators on tensors whose size depends on the data. Importing a module registers it."""

from nnconv.frontends.tflite.bounded import (  # noqa: F401
    flex,
    indexing,
    layers,
    reductions,
    shapes,
    slicing,
)
from nnconv.frontends.tflite.bounded.registry import with_rule

__all__ = ["with_rule"]
