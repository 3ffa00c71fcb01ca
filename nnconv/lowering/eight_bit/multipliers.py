"""Equal operations for scales so far apart that their ratio is beyond fixed point.

Such scales come from branches that died in training. What they carry is far below one step.
"""

import numpy as np

from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import OpDef
from nnconv.ir.types import F32, U8, Array, Quant, Shape
from nnconv.ir.value import Value
from nnconv.lowering.constants import grid_for, vanishing_scale
from nnconv.spec.faults import SMALLEST_MULTIPLIER

# Of a step of the result: leaving out that much changes no rounding but a near tie.
_NEGLIGIBLE = 1 / 16


def finest_scale_of_weights(data: Quant, result: Quant) -> Array:
    return np.array(2 * SMALLEST_MULTIPLIER * result.scale / data.scale, F32)


def without_dead_operands(
    b: Builder, op: OpDef, x: Value, y: Value, shape: Shape, result: Quant
) -> Value | None:
    """An addition, subtraction or product; None if both of its operands matter."""
    grids = grid_for(x), grid_for(y)
    if not (grids[0] and grids[1] and grids[0].is_plain and grids[1].is_plain):
        return None
    reaches = [max(map(abs, grid.bounds)) / result.scale for grid in (grids[0], grids[1])]
    if op is ops.mul:
        is_dead = [reaches[0] * reaches[1] * result.scale <= _NEGLIGIBLE] * 2
    else:
        is_dead = [reach <= _NEGLIGIBLE for reach in reaches]

    def zeros(beside: Value, scale: float) -> Value:
        grid = Quant.of(U8, scale)
        return b.const(np.zeros((1,) if beside.shape == shape else shape, F32), quant=grid)

    if all(is_dead):
        # A product with zero, and not a constant, so that the layers after it have live data.
        live, grid = (x, grids[0]) if x.const is None else (y, grids[1])
        op, operands = ops.mul, (live, zeros(live, vanishing_scale(grid.scale, result.scale)))
    elif is_dead[0]:
        operands = zeros(y, grids[1].scale), y
    elif is_dead[1]:
        operands = x, zeros(x, grids[0].scale)
    else:
        return None
    return b.record(op, operands, {}, [(shape, F32)])[0]
