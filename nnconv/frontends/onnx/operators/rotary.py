"""Rotary position embeddings."""

from nnconv.frontends.onnx.registry import Flag, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import indexing
from nnconv.ir.value import Value


def _rotate(b: Builder, x: Value, cos: Value, sin: Value, interleaved: int) -> Value:
    """Turn pairs among the first cells of the last axis, one pair for each angle."""
    half = cos.shape[-1]
    turned, rest = b.split(x, [2 * half, x.shape[-1] - 2 * half], -1)
    real, imaginary = (
        (turned[..., ::2], turned[..., 1::2]) if interleaved else b.split(turned, [half] * 2, -1)
    )
    parts = [real * cos - imaginary * sin, real * sin + imaginary * cos]
    return b.concat(
        [b.stack(parts, -1).reshape(*turned.shape), rest] if interleaved else [*parts, rest], -1
    )


@imports("RotaryEmbedding")
def rotary_embedding(
    b: Builder,
    x: Value,
    cos: Value,
    sin: Value,
    positions: Value | None = None,
    *,
    interleaved: Flag = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    heads = x if x.rank == 4 else x.reshape(*x.shape[:2], num_heads, -1)
    half = (rotary_embedding_dim or heads.shape[-1]) // 2

    def for_each_head(table: Value) -> Value:
        angles = table if positions is None else indexing.gather(b, table, positions)
        return angles[:, None, :, :half] if x.rank == 4 else angles[:, :, None, :half]

    return _rotate(b, heads, for_each_head(cos), for_each_head(sin), interleaved).reshape(*x.shape)
