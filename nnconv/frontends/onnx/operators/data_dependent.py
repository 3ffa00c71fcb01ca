"""Operators whose result's size depends on their data."""

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.bounded import counts, reshaping, selection, suppression
from nnconv.frontends.bounded.tensor import Bounded, as_bounded, bounded, filled
from nnconv.frontends.onnx.lookahead import rows_read
from nnconv.frontends.onnx.registry import Flag, NodeContext, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.overlaps import Boxes
from nnconv.ir.types import I64
from nnconv.ir.value import Value

Tensor = Bounded | Value


def _flat(b: Builder, x: Tensor, ctx: NodeContext) -> Bounded:
    with ctx.bounds.unnamed():
        return reshaping.reshape(ctx.bounds, as_bounded(b, x), [-1])


@imports("NonZero")
def non_zero(b: Builder, x: Tensor, *, ctx: NodeContext) -> Tensor:
    if isinstance(x, Value) and x.const is not None:
        return b.const(np.nonzero(np.atleast_1d(x.const)), I64)
    rows = selection.coordinates_of(ctx.bounds, as_bounded(b, x) if x.rank else _flat(b, x, ctx))
    return reshaping.transpose(rows, [1, 0])


@imports("Compress")
def compress(
    b: Builder, x: Tensor, condition: Tensor, *, axis: int | None = None, ctx: NodeContext
) -> Tensor:
    x = _flat(b, x, ctx) if axis is None else as_bounded(b, x)
    at = x.data.axis(axis or 0)
    if isinstance(condition, Value) and condition.const is not None and at not in x.varying:
        places = np.flatnonzero(condition.const[: x.data.shape[at]])
        return Bounded(b.gather(x.data, places, at), x.with_size(at, places.size))
    return selection.compress(ctx.bounds, x, as_bounded(b, condition), at)


@imports("Unique")
def unique(
    b: Builder, x: Tensor, *, axis: int | None = None, sorted: Flag = 1, ctx: NodeContext
) -> tuple[Tensor, ...]:
    if isinstance(x, Bounded) or x.const is None:
        x = _flat(b, x, ctx) if axis is None else as_bounded(b, x)
        return tuple(selection.unique(ctx.bounds, x, x.data.axis(axis or 0), bool(sorted)))
    values, firsts, inverse, repeats = np.unique(x.const, True, True, True, axis)
    order = np.arange(firsts.size) if sorted else np.argsort(firsts)
    numbers = (firsts[order], np.argsort(order)[inverse.ravel()], repeats[order])
    return b.const(values.take(order, axis or 0)), *[b.const(n, I64) for n in numbers]


@imports("NonMaxSuppression", limits=suppression.FEW_ROUNDS)
def non_max_suppression(
    b: Builder,
    boxes: Tensor,
    scores: Tensor,
    max_per_class: Value | None = None,
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
    *,
    center_point_box: Flag = 0,
    ctx: NodeContext,
) -> Tensor:
    bounds, boxes, scores = ctx.bounds, as_bounded(b, boxes), as_bounded(b, scores)
    if boxes.sizes[2:] != (4,) or scores.rank != 3:
        raise ModelError("it needs boxes [images, n, 4] and scores [images, classes, n]")
    images, count = (bounds.same([boxes.sizes[i], scores.sizes[2 * i]]) for i in (0, 1))
    numbers = filled(b, bounded(b, boxes.data, (images, count, 4)), 0)
    if center_point_box:
        centres, halves = numbers[..., :2], numbers[..., 2:] * 0.5
        sides = Boxes.between(centres - halves, centres + halves)
    else:
        sides = Boxes.of_corners(b, numbers)
    (most,) = [0] if max_per_class is None else bounds.sizes_in(max_per_class)
    # Exporters ask for every box and then keep the first rows, which no later box can change.
    if (rows := rows_read(ctx)) is not None:
        most = counts.minimum(most, rows)
    return suppression.suppress(
        bounds,
        sides,
        bounded(b, scores.data, (images, scores.sizes[1], count)),
        counts.maximum(most, 0),
        b.const(0.0) if iou_threshold is None else iou_threshold.reshape(),
        None if score_threshold is None else score_threshold.reshape(),
        ctx.node.inputs[1],
    )
