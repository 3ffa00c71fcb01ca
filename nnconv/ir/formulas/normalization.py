"""Normalization by a tensor's own statistics."""

from collections.abc import Iterable

from nnconv.ir.builder import Builder
from nnconv.ir.value import Value


def scale_and_shift(x: Value, scale: Value | None, bias: Value | None) -> Value:
    x = x if scale is None else x * scale
    return x if bias is None else x + bias


def inverse_rms(b: Builder, x: Value, axes: Iterable[int], epsilon: float) -> Value:
    """1 / sqrt(mean(x²) + epsilon). The axes are kept, with size 1."""
    return b.rsqrt(b.mean(x * x, axes) + epsilon)


def group_standardize(b: Builder, x: Value, groups: int, epsilon: float) -> Value:
    """`layer_norm` over space and each group of channels, which are on the last axis."""
    grouped = x.reshape(x.shape[0], -1, groups, x.shape[-1] // groups)
    return b.layer_norm(grouped, (1, 3), epsilon).reshape(*x.shape)
