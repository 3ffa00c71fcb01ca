"""StableHLO's scatter, with which LiteRT's torch exporter updates caches."""

from math import prod

import numpy as np

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.tflite.operators.common import Ints
from nnconv.frontends.tflite.registry import Mode, imports
from nnconv.frontends.tflite.scope import Scope
from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import scatters
from nnconv.ir.formulas.limits import require_exact
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import I32, DType, inverse
from nnconv.ir.value import Value

KNOWN_UPDATE = "an update replaces, adds, multiplies, or takes the maximum or minimum"
_REDUCTIONS: dict[object, scatters.Reduction] = {
    ops.add: "add",
    ops.mul: "mul",
    ops.maximum: "max",
    ops.minimum: "min",
    ops.logical_or: "max",
    ops.logical_and: "min",
}


@imports(
    "STABLEHLO_SCATTER",
    mode=Mode.CODES,
    limits=[KNOWN_UPDATE],
    ignores=["indices_are_sorted", "unique_indices"],
)
def scatter(
    b: Builder,
    x: Value,
    starts: Value,
    updates: Value,
    *,
    scope: Scope,
    update_window_dims: Ints,
    inserted_window_dims: Ints,
    scatter_dims_to_operand_dims: Ints,
    index_vector_dim: int,
    update_computation_subgraph_index: int,
) -> Value:
    """A box of updates at each corner in `starts`. What falls outside `x` is left out."""
    reduction = _reduction(b, scope, update_computation_subgraph_index, x.dtype)
    starts = starts[..., None] if index_vector_dim == starts.rank else starts
    starts = starts.moveaxis(index_vector_dim, -1)
    outer = [axis for axis in range(updates.rank) if axis not in update_window_dims]
    updates = updates.transpose(*outer, *update_window_dims)
    sizes = iter(updates.shape[len(outer) :])
    box = [1 if axis in inserted_window_dims else next(sizes, -1) for axis in range(x.rank)]
    is_inside = all(0 <= size <= room for size, room in zip(box, x.shape, strict=True))
    if not is_inside or starts.shape != (
        *updates.shape[: len(outer)],
        len(scatter_dims_to_operand_dims),
    ):
        raise ModelError(f"its updates and indices do not suit shape {list(x.shape)}")
    if not updates.size:
        return x

    # Axes that every box fills are moved whole, as the width of a row.
    partial = [axis for axis in range(x.rank) if box[axis] < x.shape[axis]]
    indexed = list(dict.fromkeys([*scatter_dims_to_operand_dims, *partial]))
    order = [*indexed, *[axis for axis in range(x.rank) if axis not in indexed]]
    table, rows = x.transpose(*order), prod(x.shape[axis] for axis in indexed)
    places = _places(b, starts, [box[axis] for axis in indexed], table.shape[: len(indexed)])
    updates = updates.reshape(-1, *box).transpose(0, *[axis + 1 for axis in order])
    updates = updates.reshape(places.size, -1)
    if places.const is not None:
        kept = np.flatnonzero((places.const >= 0) & (places.const < rows))
        if not kept.size:
            return x
        places, updates = b.gather(places, kept), b.gather(updates, kept)
    flat = table.reshape(1, rows, -1)
    result = scatters.scatter_rows(b, flat, places[None], updates[None], reduction)
    return result.reshape(*table.shape).transpose(*inverse(order))


def _places(b: Builder, starts: Value, box: list[int], shape: Ints) -> Value:
    """The flat position of each cell of each box. That of a cell outside is out of range too."""
    require_exact(starts, 2 * prod(shape))
    check_constant_size([*box, len(box)], 8)
    corners = starts.reshape(prod(starts.shape[:-1]), -1)
    offsets = np.indices(box).reshape(len(box), prod(box))
    places, is_inside = b.full((corners.shape[0], 1), 0, I32), b.const(True)
    for axis, size in enumerate(shape):
        start = corners[:, axis, None] if axis < corners.shape[1] else b.const(0, I32)
        at = b.clip(start, -size, size).astype(I32) + offsets[axis]
        places = places * size + at
        if axis:
            is_inside = is_inside & (at >= 0) & (at < size)
    return b.select(is_inside, places, -1).reshape(-1)


def _reduction(b: Builder, scope: Scope, subgraph: int, dtype: DType) -> scatters.Reduction:
    """Told by what the subgraph makes of an old and a new element."""
    trial = Builder()
    trial.origin, trial.diagnostics = b.origin, b.diagnostics
    old, new = trial.input((), dtype), trial.input((), dtype)
    if not scope.context.file.subgraph(subgraph).operators:
        return "none"  # as in LiteRT, whichever argument it gives back
    (result,) = scope.call(trial, subgraph, [old, new])
    node = result.node
    if node and node.op in _REDUCTIONS and set(node.inputs) == {old, new}:
        return _REDUCTIONS[node.op]
    raise Refusal(KNOWN_UPDATE, "another computation")
