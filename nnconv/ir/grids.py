"""Which quantization grid an op's result is known to lie on."""

from collections.abc import Mapping, Sequence
from math import inf, prod
from typing import Any

import numpy as np

from nnconv.ir import ops
from nnconv.ir.graph import OpDef
from nnconv.ir.types import I32, Quant
from nnconv.ir.value import Value

_TRACEABLE = (ops.reshape, ops.slice_, ops.gather, ops.tile)


def grid_of(op: OpDef, inputs: Sequence[Value], attrs: Mapping[str, Any]) -> Quant | None:
    """The grid that the op's first result lies on, if one is known."""
    if op is ops.fake_quantize or op is ops.decode:
        return attrs["quant"]
    quant = inputs[0].quant if inputs else None
    if quant is None:
        return None
    if op is ops.concat:
        return _joined(inputs, attrs["axis"])
    if op is ops.clip:
        return quant if (attrs["low"], attrs["high"]) == (0, inf) else None
    if not op.moves or attrs.get("fill"):
        return None
    return quant if quant.axis is None else _moved_channels(op, inputs, quant, attrs)


def _joined(parts: Sequence[Value], axis: int) -> Quant | None:
    grids = [part.quant for part in parts if part.quant]
    first = grids[0]
    if len(grids) < len(parts):
        return None
    if first.axis != axis and all(grid == first for grid in grids):
        return first
    if all(g.axis == axis and g.dtype == first.dtype for g in grids):
        scales = tuple(scale for grid in grids for scale in grid.scales)
        return Quant(first.dtype, scales, tuple(z for g in grids for z in g.zero_points), axis)
    return None


def _moved_channels(
    op: OpDef, inputs: Sequence[Value], quant: Quant, attrs: Mapping[str, Any]
) -> Quant | None:
    x, axis = inputs[0], quant.axis
    assert axis is not None
    if op is ops.transpose:
        return quant._replace(axis=attrs["axes"].index(axis))
    if op is ops.reshape:
        shape, before = attrs["shape"], prod(x.shape[:axis])
        for new, size in enumerate(shape):
            if size == x.shape[axis] and prod(shape[:new]) == before:
                return quant._replace(axis=new)
    if op is ops.pad:
        return quant if attrs["pads"][axis] == (0, 0) else None
    if op not in _TRACEABLE or any(operand.const is None for operand in inputs):
        return None
    # Move each element's channel number in the same way, and see along which axis they end up.
    assert op.fold
    first: dict[tuple[float, int], int] = {}  # channels with one grid get one number
    grids = enumerate(zip(quant.scales, quant.zero_points, strict=True))
    numbers = np.array([first.setdefault(grid, number) for number, grid in grids], I32)
    numbers = numbers.reshape(-1, *[1] * (x.rank - axis - 1))
    others = [operand.const for operand in inputs[1:]]
    moved = np.atleast_1d(op.fold(np.broadcast_to(numbers, x.shape), *others, **attrs))
    for new in range(moved.ndim):
        line = moved[tuple([slice(None if i == new else 1) for i in range(moved.ndim)])]
        if (moved == line).all():
            scales, zeros = (np.take(part, line) for part in (quant.scales, quant.zero_points))
            return Quant.of(quant.dtype, scales, zeros, new)
    return None
