"""Gathers, scatters and sorting."""

from typing import Any

from nnconv.frontends.bounded import indexing, reductions
from nnconv.frontends.bounded.rules import Call, require_fixed_axes
from nnconv.frontends.bounded.tensor import Bounded, bounded, filled
from nnconv.frontends.onnx.bounded.registry import Numbers, computed, rule
from nnconv.ir.formulas.scatters import Reduction
from nnconv.ir.types import I64
from nnconv.ir.value import Value


@rule("Gather", padded=(0, 1))
def gather(call: Call, x: Bounded, indices: Bounded, *, axis: int = 0) -> Bounded:
    return indexing.gather(call.bounds, x, indices, axis)


@rule("GatherElements", padded=(0, 1))
def gather_elements(call: Call, x: Bounded, indices: Bounded, *, axis: int = 0) -> Bounded:
    return indexing.gather_elements(call.bounds, x, indices, axis)


@rule("GatherND", "com.microsoft.GatherND", padded=(0, 1))
def gather_nd(call: Call, x: Bounded, indices: Bounded, *, batch_dims: int = 0) -> Bounded:
    return indexing.gather_nd(call.bounds, x, indices, batch_dims)


@rule("Scatter", "ScatterElements", padded=(0, 1, 2))
def scatter_elements(
    call: Call,
    x: Bounded,
    indices: Bounded,
    updates: Bounded,
    *,
    axis: int = 0,
    reduction: Reduction = "none",
) -> Bounded:
    return indexing.scatter_elements(call.bounds, x, indices, updates, axis, reduction)


@rule("ScatterND", padded=(0, 1, 2))
def scatter_nd(
    call: Call, x: Bounded, indices: Bounded, updates: Bounded, *, reduction: Reduction = "none"
) -> Bounded:
    return indexing.scatter_nd(call.bounds, x, indices, updates, reduction)


@rule("TopK", sized_by=[1])
def top_k(call: Call, x: Bounded, k: Numbers, *, axis: int = -1, largest: int = 1, **_: Any) -> Any:
    def plain(data: Value, most: int) -> Any:
        return call.plain(data, call.b.const([most], I64) if isinstance(k, Value) else None)

    (count,) = computed(call, k)
    return reductions.top_k(call.bounds, x, count, x.data.axis(axis), bool(largest), plain)


@rule("OneHot")
def one_hot(call: Call, indices: Bounded, *_: Value, axis: int = -1) -> Bounded:
    return indexing.with_new_axis(indices, call.plain(indices.data), axis)


@rule("RoiAlign", padded=(1, 2))
def roi_align(call: Call, x: Value, boxes: Bounded, images: Bounded, **_: Any) -> Bounded:
    require_fixed_axes(boxes, [1])
    b, count = call.b, call.bounds.same([boxes.sizes[0], images.sizes[0]])
    sides = [bounded(b, side.data, side.with_size(0, count)) for side in (boxes, images)]
    data = call.plain(x, *[filled(b, side, 0) for side in sides])
    return Bounded(data, (count, *data.shape[1:]))
