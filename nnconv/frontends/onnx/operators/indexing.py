"""Gathers, scatters and sorting."""

from math import prod
from typing import Literal

import numpy as np

from nnconv.frontends.onnx.registry import MICROSOFT, Flag, KnownInt, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import indexing, math, scatters
from nnconv.ir.formulas.scatters import Reduction
from nnconv.ir.types import I64
from nnconv.ir.value import Value


@imports("Gather")
def gather(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return indexing.gather(b, x, indices, axis)


@imports("GatherElements")
def gather_elements(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return indexing.gather_elements(b, x, indices, axis)


@imports("GatherND", domain=MICROSOFT)
@imports("GatherND")
def gather_nd(b: Builder, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    return indexing.gather_nd(b, x, indices, batch_dims)


@imports("Scatter", "ScatterElements")
def scatter_elements(
    b: Builder,
    x: Value,
    indices: Value,
    updates: Value,
    *,
    axis: int = 0,
    reduction: Reduction = "none",
) -> Value:
    return scatters.scatter_elements(b, x, indices, updates, axis, reduction)


@imports("ScatterND")
def scatter_nd(
    b: Builder, x: Value, indices: Value, updates: Value, *, reduction: Reduction = "none"
) -> Value:
    return scatters.scatter_nd(b, x, indices, updates, reduction)


@imports("TensorScatter")
def tensor_scatter(
    b: Builder,
    cache: Value,
    update: Value,
    write_indices: Value | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Value:
    axis = cache.axis(axis)
    batch, length, count = cache.shape[0], cache.shape[axis], update.shape[axis]
    starts = b.full([batch], 0, I64) if write_indices is None else write_indices
    places = starts.reshape(batch, 1) + np.arange(count)
    if mode == "circular":
        places = math.floor_mod(b, places, length)
    if batch == 1:
        return scatters.overwrite_along(b, cache, places[0], update, axis)
    heads = prod(cache.shape[1:axis])
    places = b.tile(places[:, None], (1, heads, 1)).reshape(-1, count)
    rows, updates = (x.reshape(batch * heads, x.shape[axis], -1) for x in (cache, update))
    return scatters.scatter_rows(b, rows, places, updates).reshape(*cache.shape)


@imports("ReverseSequence")
def reverse_sequence(
    b: Builder, x: Value, lengths: Value, *, batch_axis: Flag = 1, time_axis: Flag = 0
) -> Value:
    return indexing.reverse_sequences(b, x, lengths, batch_axis, time_axis)


@imports("TopK")
def top_k(
    b: Builder, x: Value, k: KnownInt, *, axis: int = -1, largest: Flag = 1, sorted: Flag = 1
) -> tuple[Value, ...]:
    def ordered(value: Value) -> Value:
        """Reverses the order for the smallest, and is its own inverse. No integer overflows."""
        if largest:
            return value
        return -value if x.is_float else b.const(~np.zeros((), x.dtype)) - value

    values, indices = b.top_k(ordered(x.moveaxis(axis, -1)), k)
    return ordered(values).moveaxis(-1, axis), indices.moveaxis(-1, axis).astype(I64)
