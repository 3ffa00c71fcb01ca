"""From a constant's bytes to its array."""

from math import prod
from typing import Any

import numpy as np
import tflite
from tflite import SparseIndexVector, TensorType

from nnconv.errors import ModelError
from nnconv.frontends.tflite.tables import entries, numbers, reading, union_member
from nnconv.ir.recorder import check_constant_size, check_size
from nnconv.ir.types import BOOL, F32, I8, Array, DType, Shape

RESOURCE = np.dtype(object)
DTYPES: dict[int, DType] = {
    **{
        getattr(TensorType, name.upper()): np.dtype(name)
        for family, widths in [
            ("float", (16, 32, 64)),
            ("int", (8, 16, 32, 64)),
            ("uint", (8, 16, 32, 64)),
            ("complex", (64, 128)),
        ]
        for name in [f"{family}{bits}" for bits in widths]
    },
    TensorType.BOOL: BOOL,
    TensorType.INT4: I8,
    TensorType.BFLOAT16: F32,
    TensorType.RESOURCE: RESOURCE,
    TensorType.VARIANT: RESOURCE,
}
_INDEX_VECTORS = {
    SparseIndexVector.Int32Vector: tflite.Int32Vector,
    SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}


def load(name: str, data: Array, kind: int, shape: Shape, sparsity: Any) -> Array:
    """A view of `data` wherever its type is one of numpy's."""
    check_size(shape)
    with reading():
        values = _elements(data, kind)
        if sparsity is not None:
            return _densified(values, shape, sparsity)
    if not 0 <= values.size - prod(shape) <= (kind == TensorType.INT4):
        raise ModelError(f"tensor {name!r} of shape {list(shape)} has {values.size:,} values")
    return values[: prod(shape)].reshape(shape)


def _elements(data: Array, kind: int) -> Array:
    if kind == TensorType.INT4:
        signed = data.view(I8)
        return (np.stack([signed << 4, signed], axis=-1) >> 4).ravel()
    if kind == TensorType.BFLOAT16:
        return (data.view(np.uint16).astype(np.uint32) << 16).view(F32)
    return data != 0 if kind == TensorType.BOOL else data.view(DTYPES[kind])


def _densified(values: Array, shape: Shape, sparsity: Any) -> Array:
    """Each level of the traversal is dense or compressed, and the last levels span one block."""
    check_constant_size(shape, values.itemsize)
    order, blocked = numbers(sparsity.TraversalOrderAsNumpy()), numbers(sparsity.BlockMapAsNumpy())
    levels = list(entries(sparsity.DimMetadata, sparsity.DimMetadataLength()))
    strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for block, axis in enumerate(blocked):
        strides.append(strides[axis])
        strides[axis] *= levels[order.index(len(shape) + block)].DenseSize()
    places = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        is_dense = level.Format() == tflite.DimensionType.DENSE
        if is_dense:
            counts = np.full(places.size, level.DenseSize())
        else:
            counts = np.diff(_indices(level.ArraySegmentsType(), level.ArraySegments()))
        if counts.min(initial=0) < 0 or counts.sum() > prod(shape):
            raise ModelError("a sparse tensor lists more cells than it has")
        if is_dense:
            steps = np.tile(np.arange(counts.max(initial=0)), places.size)
        else:
            steps = _indices(level.ArrayIndicesType(), level.ArrayIndices())
        places = np.repeat(places, counts) + steps * strides[axis]
    dense = np.zeros(prod(shape), values.dtype)
    dense[places] = values[: places.size]
    return dense.reshape(shape)


def _indices(kind: int, table: Any) -> Array:
    vector = union_member(_INDEX_VECTORS[kind], table)
    return np.asarray(vector.ValuesAsNumpy() if vector.ValuesLength() else [], np.int64)
