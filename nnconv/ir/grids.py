"""Which quantization grid an op's result is known to lie on."""

from collections.abc import Mapping, Sequence
from math import inf, prod
from typing import Any

from nnconv.ir import ops
from nnconv.ir.graph import OpDef
from nnconv.ir.types import Quant
from nnconv.ir.value import Value


def grid_of(op: OpDef, inputs: Sequence[Value], attrs: Mapping[str, Any]) -> Quant | None:
    if op is ops.snap or op is ops.decode:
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
    return quant if quant.axis is None else _moved_channels(op, inputs[0], quant, attrs)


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


def _moved_channels(op: OpDef, x: Value, quant: Quant, attrs: Mapping[str, Any]) -> Quant | None:
    axis = quant.axis
    assert axis is not None
    if op is ops.transpose:
        return quant._replace(axis=attrs["axes"].index(axis))
    if op is ops.reshape:
        shape, before = attrs["shape"], prod(x.shape[:axis])
        for new, size in enumerate(shape):
            if size == x.shape[axis] and prod(shape[:new]) == before:
                return quant._replace(axis=new)
    if op is ops.slice_:
        (part,) = ops.as_slices([attrs["ranges"][axis]])
        return Quant(quant.dtype, quant.scales[part], quant.zero_points[part], axis).simplest()
    if op is ops.pad and attrs["pads"][axis] == (0, 0):
        return quant
    return None
