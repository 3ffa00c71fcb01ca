"""The suppression that ends most detectors exported from TensorFlow."""

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.bounded.suppression import FEW_ROUNDS, MAX_ROUNDS, greedy_picks
from nnconv.frontends.bounded.tensor import LOWEST
from nnconv.frontends.tflite.operators.common import must_be_known, sizes
from nnconv.frontends.tflite.operators.flex.registry import flex
from nnconv.frontends.tflite.registry import require
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.indexing import gather_elements
from nnconv.ir.formulas.overlaps import Boxes
from nnconv.ir.formulas.windows import pad_axis
from nnconv.ir.types import F32, I32
from nnconv.ir.value import Value

_COUNTS = "the most boxes to keep"


@flex("CombinedNonMaxSuppression", limits=[must_be_known(_COUNTS), FEW_ROUNDS])
def combined_suppression(
    b: Builder,
    corners: Value,
    scores: Value,
    max_per_class: Value,
    max_total: Value,
    iou_threshold: Value,
    score_threshold: Value,
    *,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> list[Value]:
    """Each image's best boxes, scores and classes, padded with zeros, and their count.

    `corners` are [images, n, 1 or classes, 4], and `scores` are [images, n, classes].
    """
    (images, count, classes), sets = scores.shape, corners.shape[2]
    if corners.shape != (images, count, sets, 4) or sets not in (1, classes):
        raise ModelError(f"boxes {list(corners.shape)} do not suit scores {list(scores.shape)}")
    (per_class,), (slots,) = sizes(max_per_class, _COUNTS), sizes(max_total, _COUNTS)
    slots = min(slots, per_class * classes) if pad_per_class else slots
    rounds = min(per_class, slots, count)
    require(rounds <= MAX_ROUNDS, FEW_ROUNDS, f"it may keep {rounds:,}")

    corners, scores = corners.transpose(0, 2, 1, 3).reshape(-1, count, 4), scores.mT
    keys = b.select(scores > score_threshold, scores, LOWEST).reshape(images * sets, -1, count)
    picks = greedy_picks(b, Boxes.of_corners(b, corners), keys, rounds, iou_threshold)
    picks = picks.reshape(images, classes, rounds)
    boxes = b.maximum(picks, 0)
    kept = b.select(picks >= 0, gather_elements(b, scores, boxes, 2), LOWEST).reshape(images, -1)
    best, order = b.top_k(kept, min(slots, classes * rounds))

    starts = np.arange(images * sets).reshape(images, sets, 1) * count
    places = gather_elements(b, (boxes + starts).reshape(images, -1), order, 1)
    found = b.gather(corners.reshape(-1, 4), places)
    labels = b.gather(b.const(np.repeat(np.arange(classes), rounds), F32), order)
    is_valid = best > LOWEST
    results = (
        b.select(is_valid[..., None], b.clip(found, 0, 1) if clip_boxes else found, 0),
        b.select(is_valid, best, 0),
        b.select(is_valid, labels, 0),
    )
    padded = [pad_axis(b, x, 1, (0, slots - best.shape[1])) for x in results]
    return [*padded, b.sum(is_valid.astype(I32), 1, keepdims=False)]
