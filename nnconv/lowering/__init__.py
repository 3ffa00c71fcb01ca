"""From the IR to a `Program`: peel the boundary, legalize, fold quantization, emit."""

from nnconv.lowering.emit import emit
from nnconv.lowering.expansions import legalize
from nnconv.lowering.target import Target
from nnconv.lowering.unused import UNUSED_OPERATIONS

__all__ = ["UNUSED_OPERATIONS", "Target", "emit", "legalize"]
