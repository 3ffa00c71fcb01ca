"""The numeric operators of ai.onnx.ml, which scikit-learn's pipelines export."""

from typing import Literal

import numpy as np

from nnconv.errors import Refusal
from nnconv.frontends.onnx.registry import MACHINE_LEARNING, Floats, Ints, imports
from nnconv.ir.builder import Builder
from nnconv.ir.types import F32, I64
from nnconv.ir.value import Value

Transform = Literal["NONE", "SOFTMAX", "LOGISTIC"]


@imports("Scaler", domain=MACHINE_LEARNING)
def scaler(b: Builder, x: Value, *, offset: Floats = (0,), scale: Floats = (1,)) -> Value:
    return (x.astype(F32) - np.array(offset)) * np.array(scale)


@imports("Binarizer", domain=MACHINE_LEARNING)
def binarizer(b: Builder, x: Value, *, threshold: float = 0.0) -> Value:
    return (x.astype(F32) > threshold).astype(x.dtype)


@imports("Normalizer", domain=MACHINE_LEARNING)
def normalizer(b: Builder, x: Value, *, norm: Literal["MAX", "L1", "L2"] = "MAX") -> Value:
    x = x.astype(F32)
    if norm == "MAX":
        size = b.max(x, -1)
    else:
        size = b.sum(abs(x), -1) if norm == "L1" else b.sqrt(b.sum(x * x, -1))
    return x / b.select(b.equal(size, 0), 1, size)


@imports("ArrayFeatureExtractor", domain=MACHINE_LEARNING)
def array_feature_extractor(b: Builder, x: Value, indices: Value) -> Value:
    return b.gather(x[None] if x.rank == 1 else x, indices.reshape(-1), -1)


def _scores(b: Builder, x: Value, coefficients: Floats, intercepts: Floats) -> Value:
    rows = x.astype(F32).reshape(-1, x.shape[-1])
    weights = b.const(coefficients, F32).reshape(-1, x.shape[-1])
    return b.dense(rows, weights, b.const(intercepts, F32) if intercepts else None)


def _transformed(b: Builder, scores: Value, transform: Transform) -> Value:
    if transform == "NONE":
        return scores
    return b.softmax(scores) if transform == "SOFTMAX" else b.sigmoid(scores)


@imports("LinearRegressor", domain=MACHINE_LEARNING)
def linear_regressor(
    b: Builder,
    x: Value,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    post_transform: Literal["NONE"] = "NONE",
    targets: int = 1,
) -> Value:
    return _scores(b, x, coefficients, intercepts).reshape(-1, targets)


_ROW_FOR_EACH = "a classifier has integer labels, and a row of coefficients for each"


@imports("LinearClassifier", domain=MACHINE_LEARNING, limits=_ROW_FOR_EACH)
def linear_classifier(
    b: Builder,
    x: Value,
    *,
    coefficients: Floats,
    classlabels_ints: Ints = (),
    intercepts: Floats = (),
    multi_class: int = 0,
    post_transform: Transform = "NONE",
) -> tuple[Value, ...]:
    scores = _scores(b, x, coefficients, intercepts)
    if scores.shape[1] != len(classlabels_ints):
        raise Refusal(_ROW_FOR_EACH, f"{scores.shape[1]} rows for {len(classlabels_ints)} labels")
    labels = b.gather(b.const(classlabels_ints, I64), b.argmax(scores, 1)[:, 0])
    return labels, _transformed(b, scores, post_transform)
