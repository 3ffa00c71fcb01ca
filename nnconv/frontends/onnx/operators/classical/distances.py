"""Distances to a table of points, as nearest neighbours and Gaussian processes need."""

from typing import Literal

from nnconv.frontends.onnx.registry import MICROSOFT, imports
from nnconv.frontends.onnx.source import FUSED
from nnconv.ir.builder import Builder
from nnconv.ir.types import with_rank
from nnconv.ir.value import Value


@imports("CDist", domain=MICROSOFT)
def distances(
    b: Builder,
    rows: Value,
    points: Value,
    *,
    metric: Literal["sqeuclidean", "euclidean"] = "sqeuclidean",
) -> Value:
    """By differences, since a matrix product would cancel the digits that rank near points."""
    differences = rows[:, None] - points
    squares = b.sum(differences * differences, 2, keepdims=False)
    return b.sqrt(squares) if metric == "euclidean" else squares


@imports("Scan", domain=FUSED)
def scanned_distances(b: Builder, rows: Value, points: Value) -> tuple[Value, Value]:
    each = with_rank(points.shape[1:], rows.rank)
    differences = rows - points.reshape(points.shape[0], *each)
    return rows, b.sum(differences * differences, 2, keepdims=False)
