"""A row for each NNAPI operation, in modules by family."""

from nnconv.registry import Registry
from nnconv.spec.enums import Op
from nnconv.spec.operations import (
    activations,
    arithmetic,
    control_flow,
    conversions,
    convolutions,
    dense,
    detection,
    images,
    lstm,
    movement,
    recurrent,
    reductions,
    slicing,
)
from nnconv.spec.rows import Row

_FAMILIES = (
    activations.ROWS,
    arithmetic.ROWS,
    control_flow.ROWS,
    conversions.ROWS,
    convolutions.ROWS,
    dense.ROWS,
    detection.ROWS,
    images.ROWS,
    lstm.ROWS,
    movement.ROWS,
    recurrent.ROWS,
    reductions.ROWS,
    slicing.ROWS,
)
OPERATIONS: dict[Op, Row] = Registry.of((row.code, row) for rows in _FAMILIES for row in rows)
