"""Operators whose result's size depends on their data. They are computed on constants only."""

import numpy as np

from nnconv.errors import Refusal
from nnconv.frontends.onnx.registry import Flag, imports
from nnconv.frontends.onnx.source import FUSED
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import scans, scatters
from nnconv.ir.types import BOOL, I32, I64, Array
from nnconv.ir.value import Value

SIZE_RULE = "the size of a result must not depend on the data"
_LIMIT = f"only on constants, because {SIZE_RULE}"


def _data(x: Value) -> Array:
    if x.const is None:
        raise Refusal(SIZE_RULE)
    return x.const


@imports("NonZero", limits=f"{_LIMIT}; but torch's `x[mask] = value` and `masked_scatter` convert")
def non_zero(b: Builder, x: Value) -> Value:
    return b.const(np.nonzero(np.atleast_1d(_data(x))), I64)


@imports("ScatterND", domain=FUSED)
def masked_assignment(b: Builder, x: Value, mask: Value, value: Value) -> Value:
    """The mask covers the leading axes of `x`."""
    row = x.shape[mask.rank :]
    if value.size == 1 or value.rank <= len(row):
        chosen = b.pad(
            mask.astype(BOOL), [(0, n - m) for n, m in zip(x.shape, mask.shape, strict=False)]
        )
        fill = value.reshape() if value.size == 1 else value
        return b.select(chosen.reshape(*chosen.shape, *[1] * len(row)), fill, x)
    places = np.argwhere(_data(mask))
    return scatters.scatter_nd(b, x, b.const(places), value.broadcast_to((len(places), *row)))


@imports("MaskedScatter", domain=FUSED)
def masked_scatter(b: Builder, x: Value, mask: Value, values: Value, start: Value) -> Value:
    """The places that the mask marks take the first values, in order."""
    if mask.shape != x.shape or values.rank != 1 or start.scalar() != 0:
        raise Refusal(SIZE_RULE)
    if not values.size:
        return x
    marked = mask.astype(BOOL)
    earlier = scans.cumsum(b, marked.astype(I32).reshape(-1), 0, exclusive=True)
    return b.select(
        marked, b.gather(values, b.minimum(earlier, values.size - 1)).reshape(*x.shape), x
    )


@imports("Compress", limits="the condition must be known at conversion")
def compress(b: Builder, x: Value, condition: Value, *, axis: int | None = None) -> Value:
    x = x.reshape(x.size) if axis is None else x
    return b.gather(x, np.flatnonzero(_data(condition)[: x.shape[axis or 0]]), axis or 0)


@imports("Unique", limits=_LIMIT)
def unique(b: Builder, x: Value, *, axis: int | None = None, sorted: Flag = 1) -> tuple[Value, ...]:
    values, firsts, inverse, counts = np.unique(_data(x), True, True, True, axis)
    order = np.arange(firsts.size) if sorted else np.argsort(firsts)
    numbers = (firsts[order], np.argsort(order)[inverse.ravel()], counts[order])
    return b.const(values.take(order, axis or 0)), *[b.const(n, I64) for n in numbers]


@imports("NonMaxSuppression", limits=_LIMIT)
def non_max_suppression(
    b: Builder,
    boxes: Value,
    scores: Value,
    max_per_class: Value | None = None,
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
    *,
    center_point_box: Flag = 0,
) -> Value:
    first, second, table = _data(boxes)[..., :2], _data(boxes)[..., 2:], _data(scores)
    limit, overlap, floor = (
        default if given is None else _data(given).item()
        for given, default in [(max_per_class, 0), (iou_threshold, 0), (score_threshold, -np.inf)]
    )
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    lows, highs = np.minimum(first, second), np.maximum(first, second)
    kept = []
    for image, label in np.ndindex(*table.shape[:2]):
        order = np.argsort(-table[image, label], kind="stable")
        order = order[table[image, label, order] > floor]
        chosen = _survivors(lows[image], highs[image], order, limit, overlap)
        kept += [(image, label, box) for box in chosen]
    return b.const(np.reshape(kept, (-1, 3)), I64)


def _survivors(lows: Array, highs: Array, order: Array, limit: float, overlap: float) -> list[int]:
    areas = (highs - lows).prod(-1)
    chosen: list[int] = []
    while order.size and len(chosen) < limit:
        best, order = order[0], order[1:]
        chosen.append(best)
        sides = np.minimum(highs[best], highs[order]) - np.maximum(lows[best], lows[order])
        shared = sides.clip(0).prod(-1)
        order = order[shared <= overlap * (areas[best] + areas[order] - shared)]
    return chosen
