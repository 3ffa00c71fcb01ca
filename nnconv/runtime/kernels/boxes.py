"""Axis-aligned boxes, as rows of (x1, y1, x2, y2), and non-maximum suppression."""

from collections.abc import Callable, Sequence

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


def _overlaps(corners: Sequence[Array], box: Array) -> Array:
    """Intersection over union. `corners` has a vector for each coordinate."""
    x1, y1, x2, y2 = corners
    width = np.minimum(x2, box[2]) - np.maximum(x1, box[0])
    height = np.minimum(y2, box[3]) - np.maximum(y1, box[1])
    shared = width.clip(0, np.inf) * height.clip(0, np.inf)
    return shared / ((x2 - x1) * (y2 - y1) + (box[2] - box[0]) * (box[3] - box[1]) - shared)


def hard_suppression(iou_threshold: float) -> Suppress:
    return lambda scores, overlaps: (scores, ~(overlaps >= iou_threshold))


def select(scores: Array, boxes: Array, candidates: Array, limit: int, suppress: Suppress) -> Array:
    """The indexes chosen among `candidates`, best first; a negative `limit` is none.

    Their `scores` are updated. The others are shuffled as Android does it, which decides ties.
    """
    chosen: list[int] = []
    # Indexes, scores and the four coordinates of the candidates that remain.
    rest = [candidates.copy(), scores[candidates], *boxes[candidates].T.copy()]
    while len(rest[0]) and len(chosen) != limit:
        best = rest[1].argmax()
        chosen.append(rest[0][best])
        scores[chosen[-1]] = rest[1][best]
        for column in rest:
            column[best] = column[0]
        rest = [column[1:] for column in rest]
        rest[1], stays = suppress(rest[1], _overlaps(rest[2:], boxes[chosen[-1]]))
        count = np.count_nonzero(stays)
        holes, fillers = np.flatnonzero(~stays[:count]), count + np.flatnonzero(stays[count:])[::-1]
        for column in rest:
            column[holes] = column[fillers]
        rest = [column[:count] for column in rest]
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
