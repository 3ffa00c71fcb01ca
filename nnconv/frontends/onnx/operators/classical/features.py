"""The operators that prepare features."""

from typing import Any, Literal

import numpy as np

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.onnx.operators.classical.scores import ONLY_LABELS
from nnconv.frontends.onnx.registry import MACHINE_LEARNING, Flag, Floats, Ints, imports
from nnconv.ir.builder import Builder
from nnconv.ir.types import F32, I32, I64, Array
from nnconv.ir.value import Value

_UNKNOWN_CATEGORY = "an unknown category gives zeros, also where `zeros` is 0 and asks for an error"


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


@imports("FeatureVectorizer", domain=MACHINE_LEARNING)
def feature_vectorizer(b: Builder, *parts: Value, inputdimensions: Ints) -> Value:
    tables = [x.astype(F32).reshape(x.shape[0] if x.rank > 1 else 1, -1) for x in parts]
    pairs = zip(tables, inputdimensions, strict=True)
    return b.concat([b.pad(x, [(0, 0), (0, width - x.shape[1])]) for x, width in pairs], 1)


def _matches(b: Builder, x: Value, keys: Array) -> Value:
    """Whether each element is each key, on a new last axis. NaN is NaN."""
    x, is_nan = x[..., None], np.isnan(keys)
    return (x == keys) | ((x != x) & is_nan) if is_nan.any() else x == keys


@imports("Imputer", domain=MACHINE_LEARNING)
def imputer(
    b: Builder,
    x: Value,
    *,
    imputed_value_floats: Floats = (),
    imputed_value_int64s: Ints = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Value:
    fills = imputed_value_floats if x.is_float else imputed_value_int64s
    if len(fills) not in (1, x.shape[-1]):
        raise ModelError(f"it has {len(fills)} values to impute in {x.shape[-1]} features")
    replaced = replaced_value_float if x.is_float else replaced_value_int64
    is_missing = b.not_equal(x, x) if np.isnan(replaced) else b.equal(x, replaced)
    return b.select(is_missing, np.array(fills), x)


@imports("OneHotEncoder", domain=MACHINE_LEARNING, limits=_UNKNOWN_CATEGORY)
def one_hot_encoder(
    b: Builder, x: Value, *, cats_int64s: Ints = (), cats_strings: Any = (), zeros: Flag = 1
) -> Value:
    if cats_strings:
        raise Refusal(ONLY_LABELS, "categories that are strings")
    whole = b.select(x < 0, -b.floor(-x), b.floor(x)) if x.is_float else x
    return b.equal(whole[..., None], np.array(cats_int64s)).astype(F32)


@imports("LabelEncoder", domain=MACHINE_LEARNING, limits=ONLY_LABELS)
def label_encoder(
    b: Builder,
    x: Value,
    *,
    keys_floats: Floats = (),
    keys_int64s: Ints = (),
    keys_tensor: Array | None = None,
    values_floats: Floats = (),
    values_int64s: Ints = (),
    values_tensor: Array | None = None,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_tensor: Array | None = None,
    classes_strings: Any = (),
    keys_strings: Any = (),
    values_strings: Any = (),
    default_string: str = "",
) -> Value:
    if classes_strings or keys_strings or values_strings:
        raise Refusal(ONLY_LABELS, "keys or values that are strings")
    keys = np.array(keys_floats or keys_int64s) if keys_tensor is None else keys_tensor
    values = np.array(values_floats or values_int64s) if values_tensor is None else values_tensor
    if not keys.size or keys.shape != values.shape:
        raise ModelError(f"it has {keys.size} keys for {values.size} values")
    default = default_float if values.dtype.kind == "f" else default_int64
    table = np.append(values, default if default_tensor is None else default_tensor)
    if not x.is_float:  # no input holds a wider integer
        fits = keys == keys.astype(I32)
        keys, table = keys[fits].astype(I64), table[[*fits, True]]
    # The default follows the keys, with a weaker match than a key that is found.
    found = b.pad(_matches(b, x, keys).astype(F32), [*[(0, 0)] * x.rank, (0, 1)], fill=0.5)
    return b.gather(b.const(table, values.dtype), b.argmax(found, -1)[..., 0])
