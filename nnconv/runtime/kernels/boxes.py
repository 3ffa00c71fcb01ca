"""Axis-aligned boxes, as rows of (x1, y1, x2, y2), and non-maximum suppression."""

from collections.abc import Callable

import numpy as np

from nnconv.runtime.kernels.registry import KernelError
from nnconv.spec.graph import Array

Suppress = Callable[[Array, Array], tuple[Array, Array]]
"""From candidates' scores and overlaps with a chosen box: their new scores, and which stay."""


def check_corners(boxes: Array) -> None:
    if not (boxes[..., :2] <= boxes[..., 2:]).all():
        raise KernelError("a box ends before it starts")


def moved(boxes: Array, deltas: Array, image_sizes: Array) -> Array:
    """Boxes shifted and scaled by (dx, dy, dw, dh), then cut to images of (height, width)."""
    check_corners(boxes)
    low, high = boxes[..., :2], boxes[..., 2:]
    size = high - low
    centre = (low + high) / 2 + deltas[..., :2] * size
    half = np.exp(deltas[..., 2:]) * size / 2
    corners = np.concatenate([centre - half, centre + half], -1)
    return corners.clip(0, image_sizes[..., [1, 0, 1, 0]])


def _overlaps(boxes: Array, box: Array) -> Array:
    """Intersection over union."""
    sides = np.maximum(np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2]), 0)
    shared = sides[:, 0] * sides[:, 1]
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    return shared / (areas + (box[2] - box[0]) * (box[3] - box[1]) - shared)


def hard_suppression(iou_threshold: float) -> Suppress:
    return lambda scores, overlaps: (scores, ~(overlaps >= iou_threshold))


def select(scores: Array, boxes: Array, candidates: Array, limit: int, suppress: Suppress) -> Array:
    """The indexes chosen among `candidates`, best first; a negative `limit` is none.

    `scores` is updated. Candidates are shuffled as Android shuffles them, which decides ties.
    """
    chosen: list[int] = []
    rest = candidates.copy()
    while len(rest) and len(chosen) != limit:
        best = scores[rest].argmax()
        chosen.append(rest[best])
        rest[best] = rest[0]
        rest = rest[1:]
        scores[rest], stays = suppress(scores[rest], _overlaps(boxes[rest], boxes[chosen[-1]]))
        count = np.count_nonzero(stays)
        rest[:count][~stays[:count]] = rest[count:][stays[count:]][::-1]
        rest = rest[:count]
    return np.array(chosen, np.intp)


def best_first(scores: Array) -> Array:
    return np.argsort(-scores, kind="stable")


def select_by_class(
    scores: Array, boxes: Array, threshold: float, limits: tuple[int, int], suppress: Suppress
) -> tuple[Array, Array]:
    """The rows and classes chosen, best first, with `limits` for each class and in all.

    `scores` is [rows, classes] and `boxes` [rows, classes, 4]. Class 0 is the background.
    """
    per_class, in_all = limits
    by_class = [
        select(
            scores[:, c], boxes[:, c], np.flatnonzero(scores[:, c] > threshold), per_class, suppress
        )
        for c in range(1, scores.shape[1])
    ]
    rows = np.concatenate(by_class)
    classes = np.arange(1, scores.shape[1]).repeat([len(found) for found in by_class])
    order = best_first(scores[rows, classes])[: None if in_all < 0 else in_all]
    return rows[order], classes[order]
