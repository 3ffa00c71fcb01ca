"""onnxruntime's own forms of attention."""

from typing import Any, Literal

import numpy as np

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.onnx.operators.attention import (
    HIDDEN,
    after_past,
    attend,
    distances,
    join_heads,
    split_heads,
)
from nnconv.frontends.onnx.operators.codes import Grid, dequantize
from nnconv.frontends.onnx.operators.indexing import tensor_scatter
from nnconv.frontends.onnx.operators.microsoft.fused import plus
from nnconv.frontends.onnx.operators.rotary import rotary_embedding
from nnconv.frontends.onnx.registry import MICROSOFT, Flag, Ints, KnownInt, imports, unknown_value
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.windows import pad_axis
from nnconv.ir.types import F32, I64
from nnconv.ir.value import Value

Off = Literal[0]


def _require_absent(**inputs: Value | None) -> None:
    for name, value in inputs.items():
        if value is not None:
            raise Refusal("attention is computed without this input", name)


def _biases(
    b: Builder,
    query: Value,
    key: Value,
    mask: Value | None,
    bias: Value | None,
    filter_value: float,
    causal_offset: int | None,
) -> list[Value]:
    """A mask has a length for each sequence, those and then starts, or a flag for each key."""
    (batch, _, queries, _), keys = query.shape, key.shape[2]
    total = b.const(0, F32)
    if mask is not None:
        if mask.rank > 3 or (mask.rank == 1 and mask.size > 2 * batch):
            raise Refusal("a mask has lengths or 2 or 3 axes", f"shape {list(mask.shape)}")
        if mask.rank == 1:
            ends, *starts = (
                row[:, None] for row in b.split(mask, [batch] * (mask.size // batch), 0)
            )
            kept = ends > np.arange(keys)
            kept = kept & (starts[0] <= np.arange(keys)) if starts else kept
        else:
            kept = mask > 0
        total = b.select(
            kept.reshape(mask.shape[0] if mask.rank > 1 else batch, 1, -1, keys),
            total,
            filter_value,
        )
    if causal_offset is not None:
        total = b.select(distances(b, queries, keys, causal_offset) >= 0, total, HIDDEN)
    return [plus(total, bias)]


@imports("Attention", domain=MICROSOFT)
def attention(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    attention_bias: Value | None = None,
    past_sequence_length: Value | None = None,
    *,
    num_heads: int,
    do_rotary: Off = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: Off = 0,
    qkv_hidden_sizes: Ints = (),
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: Flag = 0,
) -> tuple[Value, ...]:
    _require_absent(past_sequence_length=past_sequence_length)
    sizes = qkv_hidden_sizes or [weights.shape[1] // 3] * 3
    projected = b.split(b.dense(x, weights.mT, bias), sizes, -1)
    query, key, value = (split_heads(part, num_heads) for part in projected)
    if past is not None:
        key, value = after_past(b, past[0], key), after_past(b, past[1], value)
    offset = key.shape[2] - query.shape[2] if unidirectional else None
    biases = _biases(b, query, key, mask, attention_bias, mask_filter_value, offset)
    y = join_heads(attend(b, query, key, value, scale or None, biases).output)
    return (y, b.stack([key, value])) if key.shape == value.shape else (y,)


@imports("QAttention", domain=MICROSOFT, passes_on=attention)
def quantized_attention(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    w_scale: Value,
    mask: Value | None = None,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    past: Value | None = None,
    **attributes: Any,
) -> tuple[Value, ...]:
    reals = (
        dequantize(b, x, Grid(x_scale, x_zero)),
        dequantize(b, weights, Grid(w_scale, w_zero, 1)),
    )
    return attention(b, *reals, bias, mask, past, **attributes)


@imports("MultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(
    b: Builder,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    past_sequence_length: Value | None = None,
    cache_indirection: Value | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: Flag = 0,
) -> tuple[Value, ...]:
    _require_absent(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    if key is None:
        query, key, value = (_packed_part(query, i) for i in range(3))
    elif value is None:
        key, value = (_packed_part(key, i) for i in range(2))
    width = query.shape[-1]

    def heads(x: Value, start: int, end: int | None) -> Value:
        """Keys and values that come in heads have their bias already."""
        if x.rank == 4:
            return x
        return split_heads(x if bias is None else x + bias[start:end], num_heads)

    query = heads(query, 0, width)
    key = after_past(b, past_key, heads(key, width, 2 * width))
    value = after_past(b, past_value, heads(value, 2 * width, None))
    is_causal = unidirectional and query.shape[2] > 1
    offset = (0 if past_key is None else past_key.shape[2]) if is_causal else None
    biases = _biases(b, query, key, mask, attention_bias, mask_filter_value, offset)
    result = attend(b, query, key, value, scale or None, biases)
    return join_heads(result.output), key, value, result.masked


def _packed_part(packed: Value, index: int) -> Value:
    """One of the tensors in [batch, length, heads, tensors, depth]."""
    return packed[:, :, :, index].reshape(*packed.shape[:2], -1)


@imports("RotaryEmbedding", domain=MICROSOFT)
def rotary(
    b: Builder,
    x: Value,
    positions: Value,
    cos: Value,
    sin: Value,
    *,
    interleaved: Flag = 0,
    is_packed_batching: Off = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Value:
    if scale != 1:
        raise unknown_value("scale", scale, [1])
    if positions.size == 1:  # the first position, which the others follow
        positions = positions.reshape(1, 1) + np.arange(x.shape[-2])
    heads = num_heads or x.shape[-1] // (2 * cos.shape[-1])
    return rotary_embedding(
        b,
        x,
        cos,
        sin,
        positions,
        interleaved=interleaved,
        num_heads=heads,
        rotary_embedding_dim=rotary_embedding_dim,
    )


@imports("GroupQueryAttention", domain=MICROSOFT, limits="the cache holds floats")
def group_query_attention(
    b: Builder,
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    last_positions: Value,
    total_sequence_length: KnownInt,
    cos: Value | None = None,
    sin: Value | None = None,
    positions: Value | None = None,
    attention_bias: Value | None = None,
    *others: Value | None,
    num_heads: int,
    kv_num_heads: int,
    causal: Literal[1] = 1,
    do_rotary: Flag = 0,
    k_quant_type: Literal["NONE"] = "NONE",
    v_quant_type: Literal["NONE"] = "NONE",
    local_window_size: int = -1,
    qk_norm_epsilon: float = 1e-6,
    qk_output: Off = 0,
    rotary_interleaved: Flag = 0,
    scale: float = 0.0,
    sliding_window_cache: Off = 0,
    smooth_softmax: Literal[-1, 0] = -1,
    softcap: float = 0.0,
) -> tuple[Value, ...]:
    _require_absent(**{f"input {11 + i}": x for i, x in enumerate(others)})
    counts = [num_heads, kv_num_heads, kv_num_heads]
    if key is None or value is None:
        query, key, value = b.split(split_heads(query, sum(counts)), counts, 1)
    else:
        query, key, value = map(split_heads, (query, key, value), counts)
    batch, _, queries, _ = query.shape
    is_prompt = queries == total_sequence_length
    starts = (
        b.full([batch], 0, I64)
        if is_prompt
        else last_positions.reshape(batch).astype(I64) + (1 - queries)
    )
    if do_rotary:
        if cos is None or sin is None:
            raise ModelError("it rotates, but has no tables of angles")
        positions = starts[:, None] + np.arange(queries) if positions is None else positions
        query, key = (
            rotary_embedding(
                b,
                x,
                cos,
                sin,
                positions,
                interleaved=rotary_interleaved,
                rotary_embedding_dim=2 * cos.shape[-1],
            )
            for x in (query, key)
        )

    def cached(past: Value | None, new: Value) -> Value:
        past = new[:, :, :0] if past is None else past
        room = b.full(
            (batch, kv_num_heads, max(total_sequence_length - past.shape[2], 0), new.shape[3]), 0
        )
        return tensor_scatter(b, b.concat([past, room], 2), new, starts)

    key, value = cached(past_key, key), cached(past_value, value)
    behind = distances(b, queries, key.shape[2], starts)
    seen = behind >= 0 if local_window_size < 0 else (behind >= 0) & (behind < local_window_size)
    biases = [b.select(seen, b.const(0, F32), HIDDEN)]
    if attention_bias is not None:
        biases.append(pad_axis(b, attention_bias, 3, (0, key.shape[2] - attention_bias.shape[3])))
    return (
        join_heads(attend(b, query, key, value, scale or None, biases, softcap).output),
        key,
        value,
    )
