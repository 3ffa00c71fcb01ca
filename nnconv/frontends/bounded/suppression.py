"""Non-maximum suppression, unrolled into one round for each box that a class may keep.

NNAPI's own gives no indices. A round costs as much as there are scores, so no table of all pairs
of boxes is needed; a small one is made, since it takes fewer operations.
"""

from collections.abc import Callable

import numpy as np

from nnconv.frontends.bounded import counts
from nnconv.frontends.bounded.bounds import Bounds, NeedsBound
from nnconv.frontends.bounded.counts import Size, as_value, room
from nnconv.frontends.bounded.selection import select, unravel
from nnconv.frontends.bounded.tensor import LOWEST, Bounded, bounded, cells, is_valid
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.overlaps import Boxes, overlap
from nnconv.ir.formulas.windows import pad_axis
from nnconv.ir.types import I64
from nnconv.ir.value import Value

MAX_ROUNDS = 1024
FEW_ROUNDS = f"a class keeps at most {MAX_ROUNDS:,} boxes"
_LARGEST_TABLE = 2**21  # pairs
_LEAST_SCORE = float(np.nextafter(np.float32(LOWEST), np.float32(0)))
_MUCH_WORK = 2**24  # scores times rounds


def suppress(
    bounds: Bounds,
    boxes: Boxes,
    scores: Bounded,
    per_class: Size,
    iou_threshold: Value,
    score_threshold: Value | None,
    scores_name: str,
) -> Bounded:
    """Rows of (image, class, box), from boxes [images, n] and scores [images, classes, n].

    A bound on `scores_name` says how many scores of one class can pass the threshold.
    """
    b, (images, classes, count) = bounds.b, scores.data.shape
    passes = is_valid(b, scores)
    if score_threshold is not None:
        passes = passes & (scores.data > score_threshold)
    keys = b.select(passes, b.maximum(scores.data, _LEAST_SCORE), LOWEST)
    order = None
    if (given := bounds.given.take([scores_name])) and given[1] < count:
        passing = b.max(b.sum(passes.broadcast_to(keys.shape).astype(I64), 2))
        bounds.check(scores_name, bounds.unknowns.count(passing, 0, count), given[1])
        keys, order = b.top_k(keys.reshape(images * classes, 1, count), given[1])
        places = order[:, 0] + np.repeat(cells(images) * count, classes)[:, None]
        boxes = Boxes(*[b.gather(side.reshape(-1), places) for side in boxes])
    rounds = _rounds(bounds, counts.minimum(per_class, keys.shape[2]))
    if not rounds * keys.size:
        return bounded(b, b.full((0, 3), 0, I64), (0, 3))
    if order is None and score_threshold is not None and keys.size * rounds > _MUCH_WORK:
        advice = f"a bound on {scores_name!r}, the most scores of a class that pass, saves work"
        b.notice("bound", f"each round of suppression goes over all {keys.size:,} scores; {advice}")
    picks = greedy_picks(b, boxes, keys, rounds, iou_threshold).reshape(images, classes, rounds)
    chosen = select(bounds, (picks >= 0) & (as_value(b, per_class) > cells(rounds)))
    image, label, _ = unravel(b, chosen.places, picks.shape)
    box = b.maximum(b.gather(picks.reshape(-1), chosen.places), 0)
    if order is not None:
        box = b.gather(order.reshape(-1), chosen.places // rounds * order.shape[2] + box)
    return bounded(b, b.stack([image, label, box.astype(I64)], 1), (chosen.size, 3))


def _rounds(bounds: Bounds, per_class: Size) -> int:
    rounds = room(per_class)
    if (given := bounds.given.take(bounds.results)) and given[1] < rounds:
        rounds = given[1] + 1  # the last one only tells whether the bound is exceeded
    if rounds > MAX_ROUNDS + bool(given):
        found = f"it may keep {room(per_class):,}"
        return bounds.given.guess(NeedsBound(FEW_ROUNDS, found, bounds.tensor))
    return rounds


def greedy_picks(b: Builder, boxes: Boxes, keys: Value, rounds: int, threshold: Value) -> Value:
    """The box that each round takes, or -1. A box that is gone has the lowest key."""
    # A box without area goes first, and so wins the tie when all are gone.
    boxes = Boxes(*[pad_axis(b, side, 1, (1, 0)) for side in boxes])
    keys = pad_axis(b, keys, 2, (1, 0), LOWEST)
    without = _remover(b, boxes, threshold)
    picks = []
    for _ in range(rounds):
        picks.append(b.argmax(keys, 2))
        keys = without(keys, picks[-1][..., 0])
    return b.concat(picks, 2).astype(I64) - 1


def _remover(b: Builder, boxes: Boxes, threshold: Value) -> Callable[[Value, Value], Value]:
    """Takes keys [images, classes, n] and picks, and drops each pick and what it overlaps."""
    images, count = boxes.area.shape
    starts, others = cells(images)[:, None] * count, Boxes(*[side[:, None] for side in boxes])
    if images * count * count <= _LARGEST_TABLE:
        overlaps = overlap(b, Boxes(*[side[..., None] for side in boxes]), others) > threshold
        # The numbers are made to depend on the data, or all their pairs would be stored.
        numbers = b.maximum(b.minimum(b.argmax(boxes.area, 1), 0), cells(count))
        is_gone = overlaps | b.equal(numbers[..., None], numbers[:, None])
        ceilings = b.select(is_gone, b.const(LOWEST), -LOWEST).reshape(-1, count)
        return lambda keys, picks: b.minimum(keys, b.gather(ceilings, picks + starts))

    def without(keys: Value, picks: Value) -> Value:
        places = (picks + starts)[..., None]
        picked = Boxes(*[b.gather(side.reshape(-1), places) for side in boxes])
        is_gone = (overlap(b, picked, others) > threshold) | b.equal(picks[..., None], cells(count))
        return b.select(is_gone, LOWEST, keys)

    return without
