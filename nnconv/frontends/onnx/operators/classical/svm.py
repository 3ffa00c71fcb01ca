"""Support vector machines, as libsvm defines them."""

from typing import Any, Literal

import numpy as np

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.onnx.operators.classical.distances import distances
from nnconv.frontends.onnx.operators.classical.scores import (
    Transform,
    best_label,
    both_classes,
    class_labels,
    feature_rows,
    transformed,
)
from nnconv.frontends.onnx.registry import MACHINE_LEARNING, Flag, Floats, Ints, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.math import integer_power
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Value

Kernel = Literal["LINEAR", "POLY", "RBF", "SIGMOID"]

COUPLING_ROUNDS = 8  # random chances for up to 26 classes took at most 6
_COUPLING = f"probabilities take at most {COUPLING_ROUNDS} of libsvm's 100 rounds of coupling"
_LEAST_PROBABILITY = 1e-7
# Up to this exponent, |x|² - 2 x·v + |v|² loses under 1e-5 of a kernel's value to cancellation.
_LARGEST_EXPANDED_EXPONENT = 32


def _kernels(b: Builder, rows: Value, vectors: Array, kernel: Kernel, parameters: Floats) -> Value:
    """[rows, vectors]"""
    gamma, offset, degree = parameters or (0, 0, 0)
    if kernel == "RBF":
        return b.exp(_squared_distances(b, rows, vectors, gamma) * -gamma)
    products = b.dense(rows, b.const(vectors))
    if kernel == "LINEAR":
        return products
    scaled = products * gamma + offset
    if kernel == "SIGMOID":
        return b.tanh(scaled)
    return integer_power(b, scaled, int(degree)) if degree in range(65) else scaled**degree


def _squared_distances(b: Builder, rows: Value, vectors: Array, gamma: float) -> Value:
    centre = vectors.mean(0)
    centred = vectors - centre
    norms = np.square(centred, dtype=float).sum(1)
    if gamma * norms.max() > _LARGEST_EXPANDED_EXPONENT:
        return distances(b, rows, b.const(vectors))
    rows = rows - centre
    return b.dense(rows, b.const(-2 * centred), b.const(norms)) + b.sum(rows * rows, 1)


@imports("SVMRegressor", domain=MACHINE_LEARNING)
def svm_regressor(
    b: Builder,
    x: Value,
    *,
    coefficients: Floats,
    rho: Floats,
    kernel_params: Floats = (),
    kernel_type: Kernel = "LINEAR",
    n_supports: int = 0,
    one_class: Flag = 0,
    post_transform: Literal["NONE"] = "NONE",
    support_vectors: Floats = (),
) -> Value:
    rows = feature_rows(x)
    if n_supports:
        vectors = np.array(support_vectors, F32).reshape(n_supports, rows.shape[1])
        rows = _kernels(b, rows, vectors, kernel_type, kernel_params)
    score = b.dense(rows, b.const([coefficients], F32), b.const(rho[:1], F32))
    return b.select(score > 0, 1.0, -1.0) if one_class else score


@imports("SVMClassifier", domain=MACHINE_LEARNING, limits=_COUPLING)
def svm_classifier(
    b: Builder,
    x: Value,
    *,
    coefficients: Floats,
    rho: Floats,
    classlabels_ints: Ints = (),
    classlabels_strings: Any = (),
    kernel_params: Floats = (),
    kernel_type: Kernel = "LINEAR",
    post_transform: Transform = "NONE",
    prob_a: Floats = (),
    prob_b: Floats = (),
    support_vectors: Floats = (),
    vectors_per_class: Ints = (),
) -> tuple[Value, Value]:
    """Each pair of classes has a decision, and votes for its first class if that is positive."""
    labels, rows = class_labels(classlabels_ints, classlabels_strings), feature_rows(x)
    classes = len(labels)
    if not sum(vectors_per_class):
        if classes < 3:
            raise Refusal("a classifier of two classes has support vectors", "it has none")
        scores = b.dense(rows, b.const(coefficients, F32).reshape(classes, -1)) + rho[0]
        return best_label(b, scores, labels), transformed(b, scores, post_transform)
    if classes < 2 or len(vectors_per_class) != classes or min(vectors_per_class) < 0:
        raise ModelError(f"it has vectors for {len(vectors_per_class)} of {classes} classes")
    vectors = np.array(support_vectors, F32).reshape(sum(vectors_per_class), rows.shape[1])
    weights = _pair_weights(np.array(coefficients, F32), vectors_per_class)
    kernels = _kernels(b, rows, vectors, kernel_type, kernel_params)
    decisions = b.dense(kernels, b.const(weights), b.const(rho[: len(weights)], F32))

    first, second = (np.arange(classes)[:, None] == side for side in np.triu_indices(classes, 1))
    wins = (decisions > 0).astype(F32)
    votes = b.dense(wins, b.const(first.astype(F32) - second), b.const(second.sum(1), F32))
    if prob_a:
        chances = b.sigmoid(decisions * -np.array(prob_a) - np.array(prob_b))
        scores = transformed(b, _coupled(b, chances, classes), post_transform)
    elif classes == 2:
        scores = both_classes(b, decisions, post_transform, post_transform != "NONE")
    else:
        scores = transformed(b, decisions, post_transform)
    return best_label(b, votes, labels), scores


def _pair_weights(coefficients: Array, counts: Ints) -> Array:
    """[pairs, vectors]. A vector has a coefficient against each class but its own."""
    classes = len(counts)
    check_constant_size((classes * (classes - 1) // 2, max(sum(counts), classes)))
    against = coefficients.reshape(classes - 1, sum(counts))
    owners = np.repeat(np.arange(classes), counts)
    first, second = np.triu_indices(classes, 1)
    of_second = np.where(owners == second[:, None], against[first], 0)
    return np.where(owners == first[:, None], against[second - 1], of_second)


def _coupled(b: Builder, chances: Value, classes: int) -> Value:
    """Class probabilities p from each pair's, by the second method of Wu, Lin and Weng (2004).

    It minimizes p·Qp one coordinate at a time. libsvm stops well short of the minimum, so its
    steps are retraced, and a row stands still from the round at which libsvm would stop.
    """
    chances = b.clip(chances, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    count, pairs = chances.shape
    places = np.full((classes, classes), 2 * pairs)
    first, second = np.triu_indices(classes, 1)
    places[first, second], places[second, first] = np.arange(2 * pairs).reshape(2, pairs)
    table = b.concat([chances, 1 - chances, b.full((count, 1), 0)], 1)
    beats, loses = b.gather(table, places, 1), b.gather(table, places.T, 1)
    unit = np.eye(classes, dtype=F32)
    diagonal = b.sum(loses * loses, 2, keepdims=False)
    q = diagonal[:, None] * unit - beats * loses

    def shortfalls(p: Value) -> Value:
        products = b.sum(q * p[:, None], 2, keepdims=False)
        return b.sum(p * products, 1) - products

    p = b.full((count, classes), 1 / classes)
    for _ in range(COUPLING_ROUNDS):
        is_going = b.max(abs(shortfalls(p)), 1) >= 0.005 / classes
        rates = is_going.astype(F32) / diagonal
        for coordinate in unit:
            moved = p + shortfalls(p) * rates * coordinate
            p = moved / b.sum(moved, 1)
    return p
