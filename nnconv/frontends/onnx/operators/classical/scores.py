"""What classifiers and regressors share: rows of features in, transformed scores and labels out."""

from math import inf, pi, sqrt
from typing import Literal

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.onnx.registry import Ints
from nnconv.ir.builder import Builder
from nnconv.ir.types import F32, I32, I64
from nnconv.ir.value import Value

Transform = Literal["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]

ONLY_LABELS = "strings can only be class labels that the model gives out"
_WINITZKI = 0.147  # the constant of the approximation to erf's inverse that defines PROBIT
_COUNTS_AS_ZERO = 1e-7


def feature_rows(x: Value) -> Value:
    if x.rank not in (1, 2):
        raise ModelError(f"features cannot have shape {list(x.shape)}")
    return x.astype(F32).reshape(-1, x.shape[-1])


def class_labels(integers: Ints, strings: object) -> Ints:
    """Strings have become integers by now, wherever they can."""
    if strings:
        raise Refusal(ONLY_LABELS, "a string label is computed on")
    if not integers:
        raise ModelError("it has no class labels")
    return integers


def best_label(b: Builder, scores: Value, labels: Ints) -> Value:
    if scores.shape[1] != len(labels):
        raise ModelError(f"it has {scores.shape[1]} scores for {len(labels)} labels")
    return b.gather(b.const(labels, I64), b.argmax(scores, 1)[:, 0])


def either_label(b: Builder, is_second: Value, labels: Ints) -> Value:
    return b.gather(b.const(labels, I64), is_second[:, 0].astype(I32))


def transformed(b: Builder, scores: Value, transform: Transform) -> Value:
    match transform:
        case "LOGISTIC":
            return b.sigmoid(scores)
        case "SOFTMAX":
            return b.softmax(scores)
        case "SOFTMAX_ZERO":
            powers = b.exp(scores - b.max(scores, -1))
            kept = b.select(abs(scores) > _COUNTS_AS_ZERO, powers, 0)
            return kept / b.sum(kept, -1)
        case "PROBIT":
            signed = scores * 2 - 1
            logarithm = b.log((1 - signed) * (1 + signed))
            shifted = logarithm * 0.5 + 2 / (pi * _WINITZKI)
            square = b.sqrt(shifted * shifted - logarithm * (1 / _WINITZKI)) - shifted
            size = b.select(abs(signed) < 1, b.sqrt(b.relu(square)), inf)
            return size * b.select(signed < 0, -sqrt(2), sqrt(2))
    return scores


def both_classes(b: Builder, score: Value, transform: Transform, is_probability: bool) -> Value:
    """The scores of two classes, of which a model computes only the second's."""
    if transform == "PROBIT":
        raise Refusal("a classifier with one score for two classes has no PROBIT", transform)
    if transform == "LOGISTIC":
        return b.sigmoid(b.concat([-score, score], 1))
    return b.concat([1 - score if is_probability else -score, score], 1)


def regressed(b: Builder, targets: Value, transform: Transform) -> Value:
    """A single target takes no transform but PROBIT."""
    is_skipped = targets.shape[1] == 1 and transform != "PROBIT"
    return targets if is_skipped else transformed(b, targets, transform)
