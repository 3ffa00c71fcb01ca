"""Attention, and the parts of it that onnxruntime's own forms share."""

from collections.abc import Sequence
from functools import reduce
from math import inf
from typing import Literal, NamedTuple

import numpy as np

from nnconv.frontends.onnx.registry import Flag, imports
from nnconv.ir.builder import Builder
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import BOOL, F32, I64
from nnconv.ir.value import Value

HIDDEN = float(np.finfo(F32).min)  # as a bias; minus infinity would make a row of them NaN


class Attended(NamedTuple):
    """The result [batch, heads, queries, depth], and the stages of the scores on the way."""

    output: Value
    products: Value
    capped: Value
    masked: Value
    weights: Value


def split_heads(x: Value, heads: int) -> Value:
    """[batch, length, heads * depth] to [batch, heads, length, depth]."""
    batch, length, width = x.shape
    return x.reshape(batch, length, heads, width // heads).transpose(0, 2, 1, 3)


def join_heads(x: Value) -> Value:
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1)


def after_past(b: Builder, past: Value | None, new: Value) -> Value:
    return new if past is None else b.concat([past, new], 2)


def distances(b: Builder, queries: int, keys: int, offset: Value | int) -> Value:
    """How far each key lies behind each query, the first of which is at `offset` [batch]."""
    check_constant_size((queries, keys), 8)
    table = b.table(np.arange(queries)[:, None] - np.arange(keys))
    return table + (
        offset.astype(I64).reshape(-1, 1, 1, 1) if isinstance(offset, Value) else offset
    )


def attend(
    b: Builder,
    query: Value,
    key: Value,
    value: Value,
    scale: float | None = None,
    biases: Sequence[Value] = (),
    softcap: float = 0.0,
) -> Attended:
    """Several query heads may share one head of keys and values, which are not copied for it."""
    (batch, heads, queries, depth), groups = query.shape, key.shape[1]
    scaled = query * (depth**-0.5 if scale is None else scale)
    products = (scaled.reshape(batch, groups, -1, depth) @ key.mT).reshape(
        batch, heads, queries, -1
    )
    capped = b.tanh(products / softcap) * softcap if softcap > 0 else products
    bias = reduce(b.add, biases) if biases else None
    masked = capped if bias is None else capped + bias
    weights = b.softmax(masked)
    if softcap > 0:
        output = weights.reshape(batch, groups, -1, key.shape[2]) @ value
    else:
        output = b.attention(scaled, key, value, bias)
    return Attended(output.reshape(batch, heads, queries, -1), products, capped, masked, weights)


@imports("Attention")
def attention(
    b: Builder,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    key_lengths: Value | None = None,
    *,
    is_causal: Flag = 0,
    kv_num_heads: int = 0,
    q_num_heads: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 1,
) -> tuple[Value, ...]:
    is_joined = query.rank == 3
    if is_joined:
        query = split_heads(query, q_num_heads)
        key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    queries, offset = query.shape[2], 0 if past_key is None else past_key.shape[2]
    key, value = after_past(b, past_key, key), after_past(b, past_value, value)
    keys = key.shape[2]

    conditions, bias = [], b.const(0, F32)
    if mask is not None:
        pads = [(0, 0)] * (mask.rank - 1) + [(0, keys - mask.shape[-1])]
        if mask.dtype != BOOL:
            bias = b.pad(mask.astype(F32), pads)
        conditions.append(b.pad(mask if mask.dtype == BOOL else mask.astype(F32) > -inf, pads))
    if key_lengths is not None:
        conditions.append(key_lengths.reshape(-1, 1, 1, 1) > np.arange(keys))
    if is_causal or max(left_window_size, right_window_size) >= 0:
        behind = distances(
            b, queries, keys, offset if key_lengths is None else key_lengths - queries
        )
        if is_causal or right_window_size >= 0:
            conditions.append(behind >= (0 if is_causal else -right_window_size))
        if left_window_size >= 0:
            conditions.append(behind <= left_window_size)

    allowed = reduce(b.logical_and, conditions, b.const([True]))
    output, *stages = attend(
        b, query, key, value, scale, [b.select(allowed, bias, HIDDEN)], softcap
    )
    # A query that may see no key gives zeros.
    sees = b.any(allowed, -1).astype(F32)
    output, stages[-1] = output * sees, stages[-1] * sees
    return join_heads(output) if is_joined else output, key, value, stages[qk_matmul_output_mode]
