"""How much boxes overlap."""

from typing import NamedTuple

import numpy as np

from nnconv.ir.builder import Builder
from nnconv.ir.types import F32
from nnconv.ir.value import Value

_TINY = float(np.finfo(F32).tiny)


class Boxes(NamedTuple):
    top: Value
    left: Value
    bottom: Value
    right: Value
    area: Value

    @classmethod
    def between(cls, low: Value, high: Value) -> "Boxes":
        """From two corners, each with its coordinates on the last axis."""
        sides = high - low
        area = sides[..., 0] * sides[..., 1]
        return cls(low[..., 0], low[..., 1], high[..., 0], high[..., 1], area)

    @classmethod
    def of_corners(cls, b: Builder, corners: Value) -> "Boxes":
        """From [..., 4]: either pair of opposite corners."""
        first, second = b.split(corners, [2, 2], -1)
        return cls.between(b.minimum(first, second), b.maximum(first, second))


def overlap(b: Builder, one: Boxes, other: Boxes) -> Value:
    """Intersection over union, which is 0 for a box without area. The boxes broadcast."""
    height = b.relu(b.minimum(one.bottom, other.bottom) - b.maximum(one.top, other.top))
    width = b.relu(b.minimum(one.right, other.right) - b.maximum(one.left, other.left))
    shared = height * width
    return shared / b.maximum(one.area + other.area - shared, _TINY)
