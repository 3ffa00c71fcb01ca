"""Distances to a table of points, as nearest neighbours and Gaussian processes need."""

from typing import Literal

from nnconv.frontends.onnx.registry import MICROSOFT, imports
from nnconv.ir.builder import Builder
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
