"""Linear models."""

from typing import Any

from nnconv.frontends.onnx.operators.classical.scores import (
    Transform,
    best_label,
    both_classes,
    class_labels,
    either_label,
    feature_rows,
    regressed,
    transformed,
)
from nnconv.frontends.onnx.registry import MACHINE_LEARNING, Floats, Ints, imports
from nnconv.ir.builder import Builder
from nnconv.ir.types import F32
from nnconv.ir.value import Value


def _scores(b: Builder, x: Value, coefficients: Floats, intercepts: Floats) -> Value:
    weights = b.const(coefficients, F32).reshape(-1, x.shape[-1])
    return b.dense(feature_rows(x), weights, b.const(intercepts, F32) if intercepts else None)


@imports("LinearRegressor", domain=MACHINE_LEARNING)
def linear_regressor(
    b: Builder,
    x: Value,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    post_transform: Transform = "NONE",
    targets: int = 1,
) -> Value:
    scores = _scores(b, x, coefficients, intercepts).reshape(-1, targets)
    return regressed(b, scores, post_transform)


@imports("LinearClassifier", domain=MACHINE_LEARNING)
def linear_classifier(
    b: Builder,
    x: Value,
    *,
    coefficients: Floats,
    classlabels_ints: Ints = (),
    classlabels_strings: Any = (),
    intercepts: Floats = (),
    multi_class: int = 0,
    post_transform: Transform = "NONE",
) -> tuple[Value, Value]:
    labels = class_labels(classlabels_ints, classlabels_strings)
    scores = _scores(b, x, coefficients, intercepts)
    if (scores.shape[1], len(labels)) == (1, 2):
        pair = both_classes(b, scores, post_transform, is_probability=True)
        return either_label(b, scores > 0, labels), pair
    return best_label(b, scores, labels), transformed(b, scores, post_transform)
