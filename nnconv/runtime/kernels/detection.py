"""Operations that decode boxes and choose among them. Quantized ones compute in float32."""

from itertools import pairwise

import numpy as np

from nnconv.runtime.kernels import boxes
from nnconv.runtime.kernels.layout import nhwc_shape, to_nhwc
from nnconv.runtime.kernels.lookups import check_indices
from nnconv.runtime.kernels.quantized import from_real, to_real
from nnconv.runtime.kernels.registry import Run, kernel
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Arguments

_HARD, _LINEAR, _GAUSSIAN = range(3)


@kernel(Op.AXIS_ALIGNED_BBOX_TRANSFORM)
def bbox_transform(a: Arguments, out: OperandType) -> Run:
    def run(rois: Array, deltas: Array, batches: Array, image_sizes: Array) -> Array:
        check_indices(batches, len(image_sizes))
        result = boxes.moved(
            to_real(rois, a.rois)[:, None],
            to_real(deltas, a.deltas).reshape(len(rois), -1, 4),
            to_real(image_sizes, a.image_sizes)[batches, None],
        )
        return from_real(result.reshape(out.shape), out)

    return run


def _soft_suppression(a: Arguments) -> boxes.Suppress:
    def suppress(scores: Array, overlaps: Array) -> tuple[Array, Array]:
        if a.kernel == _GAUSSIAN:
            factors = np.exp(-overlaps * overlaps / a.sigma)
        else:
            lowered = 1 - overlaps if a.kernel == _LINEAR else np.float32(0)
            factors = np.where(overlaps < a.iou_threshold, 1, lowered)
        scores = scores * factors
        return scores, ~(scores < a.nms_score_threshold)

    return suppress


@kernel(Op.BOX_WITH_NMS_LIMIT, several=True)
def box_with_nms_limit(a: Arguments, kept_scores: OperandType, *outs: OperandType) -> Run:
    suppress, limits = _soft_suppression(a), (a.max_detections, a.max_detections)

    def run(scores: Array, rois: Array, batches: Array) -> list[Array]:
        scores, rois = to_real(scores, a.scores).copy(), rois.reshape(*scores.shape, 4)
        corners = to_real(rois, a.rois)
        kept = [np.empty((2, 0), np.intp)]
        starts = np.flatnonzero(np.diff(batches, prepend=batches[:1] - 1))
        for start, stop in pairwise([*starts, len(batches)]):
            # Android checks only as many boxes as the image has rows.
            boxes.check_corners(corners[start:stop].reshape(-1, 4)[: stop - start])
            rows, classes = boxes.select_by_class(
                scores[start:stop], corners[start:stop], a.score_threshold, limits, suppress
            )
            kept.append(np.stack([rows + start, classes])[:, classes.argsort(kind="stable")])
        rows, classes = np.concatenate(kept, 1)
        found = from_real(scores[rows, classes], kept_scores)
        return [found, rois[rows, classes], classes.astype(np.int32), batches[rows]]

    return run


@kernel(Op.GENERATE_PROPOSALS, several=True)
def generate_proposals(
    a: Arguments, kept_scores: OperandType, kept_rois: OperandType, kept_batches: OperandType
) -> Run:
    batch, height, width, _ = nhwc_shape(a.scores, a.nchw)
    down, across = np.indices((height, width), np.float32)
    shifts = np.stack([across * a.stride_width, down * a.stride_height] * 2, -1)[:, :, None]
    suppress = boxes.hard_suppression(a.iou_threshold)

    def propose(scores: Array, rois: Array, image_size: Array) -> Array:
        candidates = np.arange(len(scores))
        if 0 < a.max_before_nms < len(scores):
            candidates = boxes.best_first(scores)[: a.max_before_nms]
        low = rois[candidates, :2]
        size = rois[candidates, 2:] - low
        usable = ((size > a.min_size) & (low + size / 2 < image_size[::-1])).all(1)
        return boxes.select(scores.copy(), rois, candidates[usable], a.max_after_nms, suppress)

    def run(scores: Array, deltas: Array, anchors: Array, image_sizes: Array) -> list[Array]:
        scores = to_real(to_nhwc(scores, a.nchw), a.scores).reshape(batch, -1)
        deltas = to_real(to_nhwc(deltas, a.nchw), a.deltas).reshape(batch, -1, 4)
        image_sizes = to_real(image_sizes, a.image_sizes)
        anchors = (to_real(anchors, a.anchors) + shifts).reshape(-1, 4)
        rois = boxes.moved(anchors, deltas, image_sizes[:, None])
        chosen = list(map(propose, scores, rois, image_sizes))
        images = np.arange(batch, dtype=np.int32).repeat([len(rows) for rows in chosen])
        kept = images, np.concatenate(chosen)
        return [from_real(scores[kept], kept_scores), from_real(rois[kept], kept_rois), images]

    return run


def _decoded(a: Arguments, deltas: Array, anchors: Array) -> Array:
    """Anchors are (y, x, height, width), and the result (y1, x1, y2, x2)."""
    scales = np.array([a.scale_y, a.scale_x, a.scale_height, a.scale_width], np.float32)
    centre = anchors[:, :2] + anchors[:, 2:] * deltas[:, :2] / scales[:2]
    half = anchors[:, 2:] * np.exp(deltas[:, 2:4] / scales[2:]) * 0.5
    return np.concatenate([centre - half, centre + half], 1)


def _detect(a: Arguments, scores: Array, rois: Array) -> tuple[Array, Array]:
    """The anchors and classes detected in one image."""
    suppress = boxes.hard_suppression(a.iou_threshold)
    if a.regular_nms:
        by_class = np.broadcast_to(rois[:, None], (*scores.shape, 4))
        limits = a.max_detections_per_class, a.max_detections
        return boxes.select_by_class(scores.copy(), by_class, a.score_threshold, limits, suppress)
    best = scores[:, 1:].max(1)
    candidates = np.flatnonzero(best > a.score_threshold)
    rows = boxes.select(best, rois, candidates, a.max_detections, suppress)
    classes = boxes.best_first(scores[rows, 1:])[:, : a.max_classes_per_detection] + 1
    return rows.repeat(classes.shape[1]), classes.ravel()


@kernel(Op.DETECTION_POSTPROCESSING, several=True)
def detection_postprocessing(a: Arguments, *outs: OperandType) -> Run:
    def run(scores: Array, deltas: Array, anchors: Array) -> list[Array]:
        results = [np.zeros(out.shape, out.dtype) for out in outs]
        kept_scores, kept_rois, kept_classes, counts = results
        for image in range(len(scores)):
            rois = _decoded(a, deltas[image], anchors)
            rows, classes = _detect(a, scores[image], rois)
            counts[image] = count = len(rows)
            kept_scores[image, :count] = scores[image, rows, classes]
            kept_rois[image, :count] = rois[rows]
            kept_classes[image, :count] = classes - (not a.background_in_label)
        return results

    return run
