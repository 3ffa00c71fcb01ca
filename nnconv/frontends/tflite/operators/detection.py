"""Box decoding and non-maximum suppression, with outputs padded to a fixed count."""

from collections.abc import Callable
from math import inf

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.tflite.operators.common import must_be_known, sizes
from nnconv.frontends.tflite.registry import imports, require
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.overlaps import Boxes, overlap
from nnconv.ir.formulas.windows import pad_axis
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import F32, I32, Quant
from nnconv.ir.value import Value

MAX_SELECTED = 1024
FEW_SELECTED = f"at most {MAX_SELECTED:,} boxes are selected"
_COUNT, _SIGMA = "the number of boxes to select", "the softness"
_TINY, _GONE = 1e-30, float(np.finfo(F32).min)

# Scores for NNAPI, the threshold that they must exceed, and how to get the true ones back.
Keyed = tuple[Value, float, Callable[[Value], Value]]


def _next_float(x: float, toward: float) -> float:
    return float(np.nextafter(np.float32(x), np.float32(toward)))


@imports("TFLite_Detection_PostProcess", custom=True)
def detection_postprocess(
    b: Builder,
    deltas: Value,
    scores: Value,
    anchors: Value,
    *,
    max_detections: int,
    max_classes_per_detection: int,
    num_classes: int,
    nms_score_threshold: float,
    nms_iou_threshold: float,
    y_scale: float,
    x_scale: float,
    h_scale: float,
    w_scale: float,
    detections_per_class: int = 100,
    use_regular_nms: bool = False,
) -> list[Value]:
    """Boxes, classes, scores and their count. Slots past the count hold zeros."""
    batch, boxes, columns = scores.shape
    scales = tuple(map(float, (y_scale, x_scale, h_scale, w_scale)))
    per_class = detections_per_class if use_regular_nms else 1
    counts = max_detections, max_classes_per_detection, num_classes, per_class
    fits = deltas.shape[:2] == (batch, boxes) and anchors.shape == (boxes, 4)
    if not (fits and deltas.shape[2] >= 4 and columns - num_classes in (0, 1)):
        raise ModelError(f"the boxes, anchors or classes do not suit scores {list(scores.shape)}")
    if not all(0 < number < inf for number in (*scales, *counts, nms_iou_threshold)):
        raise ModelError("its scales, counts and overlap threshold must be positive")
    slots = max_detections * max_classes_per_detection
    check_constant_size((slots, 4))
    per_box = 1 if use_regular_nms else min(max_classes_per_detection, num_classes)
    if scores.quant:
        keyed = _keyed_codes(b, scores, scores.quant, nms_score_threshold, use_regular_nms)
    else:
        keyed = _keyed_floats(b, scores, nms_score_threshold)
    keys, threshold, restore = keyed
    found, corners, classes, count = b.detection_postprocess(
        pad_axis(b, keys, 2, (num_classes + 1 - columns, 0)),  # NNAPI expects a background class
        deltas,
        anchors,
        scales=scales,
        regular_nms=bool(use_regular_nms),
        max_detections=max_detections,
        max_classes=per_box,
        max_per_class=per_class,
        score_threshold=threshold,
        # LiteRT keeps a box that overlaps by exactly the threshold, and NNAPI drops it.
        iou_threshold=_next_float(nms_iou_threshold, inf),
        background_in_label=False,
    )

    def spread(x: Value) -> Value:
        if not use_regular_nms:  # each box has its slots, even if there are fewer classes
            rows = x.reshape(batch, max_detections, per_box, *x.shape[2:])
            rows = pad_axis(b, rows, 2, (0, max_classes_per_detection - per_box))
            x = rows.reshape(batch, slots, *x.shape[2:])
        return pad_axis(b, x, 1, (0, slots - x.shape[1]))

    results = corners, classes.astype(F32), restore(found)
    return [*map(spread, results), count.astype(F32) / per_box]


def _keyed_floats(b: Builder, scores: Value, threshold: float) -> Keyed:
    """LiteRT keeps a score that equals the threshold. NNAPI does not, and has no negative one."""
    if threshold > _TINY:
        return scores, _next_float(threshold, 0), lambda found: found
    # A shift by the threshold itself could be large enough to round the scores away.
    floor = b.maximum(b.min(scores), threshold).reshape() if threshold < 0 else b.const(0.0)

    def restore(found: Value) -> Value:
        return b.select(b.not_equal(found, 0), found + floor, 0) if threshold < 0 else found

    return scores - floor + _TINY, 0.0, restore


def _keyed_codes(b: Builder, scores: Value, grid: Quant, threshold: float, by_class: bool) -> Keyed:
    """Quantized scores often tie. Less than half a step puts them in LiteRT's order."""
    _, boxes, columns = scores.shape
    check_constant_size([max(boxes, columns)], 8)
    step, (lowest, highest) = grid.scale, grid.bounds
    least = np.ceil(np.float32(np.clip(threshold, lowest, highest + step)) / np.float32(step))
    boundary = (float(least) - 0.5) * step
    shift, span = max(-boundary, 0.0), 0.9 * step
    box_weight, class_weight = (1, boxes) if by_class else (columns, 1)
    unit = span / (boxes * columns)
    keys = scores + (shift + span / 2 - unit * box_weight * np.arange(boxes)[:, None])
    keys = keys - unit * class_weight * np.arange(columns)

    def restore(found: Value) -> Value:
        unshifted = b.select(b.not_equal(found, 0), found - shift, 0) if shift else found
        return b.fake_quantize(unshifted, grid)

    return keys, boundary + shift, restore


@imports("NON_MAX_SUPPRESSION_V4", limits=[FEW_SELECTED])
def non_max_suppression_v4(
    b: Builder, boxes: Value, scores: Value, slots: Value, iou: Value, threshold: Value
) -> list[Value]:
    indices, _, count = non_max_suppression_v5(
        b, boxes, scores, slots, iou, threshold, b.const(0.0)
    )
    return [indices, count]


@imports("NON_MAX_SUPPRESSION_V5", limits=[must_be_known(_SIGMA), FEW_SELECTED])
def non_max_suppression_v5(
    b: Builder,
    boxes: Value,
    scores: Value,
    max_output_size: Value,
    iou_threshold: Value,
    score_threshold: Value,
    soft_nms_sigma: Value,
) -> list[Value]:
    """Indices, scores and their count. NNAPI's own suppression gives no indices, so it unrolls."""
    (slots,), sigma = sizes(max_output_size, _COUNT), soft_nms_sigma.known(_SIGMA).item()
    rounds = min(slots, scores.size)
    require(rounds <= MAX_SELECTED, FEW_SELECTED, f"{rounds:,} boxes")
    check_constant_size(scores.shape, 8)
    sides, numbers = Boxes.of_corners(b, boxes), np.arange(scores.size)
    picks, bests = [], []
    for _ in range(rounds):
        picks.append(pick := b.argmax(scores, 0))
        bests.append(b.gather(scores, pick))
        shared = overlap(b, Boxes(*[b.gather(side, pick) for side in sides]), sides)
        is_gone = (shared >= iou_threshold) | b.equal(pick, numbers)
        if sigma > 0:
            is_gone = is_gone | (scores <= score_threshold)
            scores = scores * b.exp(shared * shared * (-0.5 / sigma))
        scores = b.select(is_gone, _GONE, scores)
    best = b.concat(bests, 0)
    is_valid = best > b.maximum(score_threshold, _GONE)
    results = (b.select(is_valid, x, 0) for x in (b.concat(picks, 0), best))
    count = b.cast(b.sum(is_valid.astype(F32), keepdims=False), I32, fits=True)
    return [*(b.pad(x, [(0, slots - rounds)]) for x in results), count]
