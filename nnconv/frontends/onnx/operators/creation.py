"""Operators that make a tensor."""

import numpy as np

from nnconv.frontends.onnx.registry import (
    MICROSOFT,
    Floats,
    Ints,
    Known,
    KnownInt,
    KnownInts,
    imports,
)
from nnconv.frontends.onnx.tensors import held_as
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import boxes, indexing
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import F32, I64, Array
from nnconv.ir.value import NotKnown, Value


@imports("Constant")
def constant(
    b: Builder,
    *,
    value_float: float | None = None,
    value_floats: Floats | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
) -> Value:
    """A Constant that holds a tensor is read as an initializer, and does not come here."""
    forms = [(value_float, F32), (value_floats, F32), (value_int, I64), (value_ints, I64)]
    ((data, dtype),) = [form for form in forms if form[0] is not None]
    return b.const(data, dtype)


@imports("ConstantOfShape")
def constant_of_shape(b: Builder, shape: KnownInts, *, value: Array | None = None) -> Value:
    return b.full(shape, 0) if value is None else b.full(shape, value.item(), value.dtype)


@imports("Shape")
def shape(b: Builder, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return b.const(x.shape[start:end], I64)


@imports("Size")
def size(b: Builder, x: Value) -> Value:
    return b.const(x.size, I64)


@imports("EyeLike")
def eye_like(b: Builder, x: Value, *, dtype: int | None = None, k: int = 0) -> Value:
    rows, columns = x.shape
    check_constant_size(x.shape, 8)
    return b.const(np.eye(rows, columns, k, x.dtype if dtype is None else held_as(dtype)))


@imports("Range", domain=MICROSOFT)
@imports("Range")
def range_(
    b: Builder, start: Value, limit: Value, delta: Known | None = None, *, stash_type: int = 1
) -> Value:
    offsets = boxes.known_offsets(start, limit, 1 if delta is None else delta.item())
    if offsets is None:
        raise NotKnown("the length of a range", start if start.const is None else limit)
    return start.reshape() + offsets


@imports("OneHot")
def one_hot(b: Builder, indices: Value, depth: KnownInt, values: Value, *, axis: int = -1) -> Value:
    whole = (
        indices if indices.dtype.kind == "i" and indices.dtype.itemsize > 2 else indices.astype(I64)
    )
    hot = indexing.one_hot(b, b.select(whole < 0, whole + depth, whole), depth, axis)
    return b.select(hot, values[1], values[0])
