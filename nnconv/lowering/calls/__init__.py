"""For each op of a legal graph, the NNAPI operations that can do it."""

from nnconv.lowering.calls import (  # noqa: F401 - each registers its rules
    composites,
    elementwise,
    layers,
    movement,
    recurrent,
    reductions,
)
from nnconv.lowering.calls.context import RULES

__all__ = ["RULES"]
