"""Normalization by a tensor's own statistics."""

from collections.abc import Iterable

from nnconv.ir.builder import Builder
from nnconv.ir.value import Value


def scale_and_shift(x: Value, scale: Value | None, bias: Value | None) -> Value:
    x = x if scale is None else x * scale
    return x if bias is None else x + bias


def inverse_rms(b: Builder, x: Value, axes: Iterable[int], epsilon: float) -> Value:
    return b.rsqrt(b.mean(x * x, axes) + epsilon)


def rms_normalize(b: Builder, x: Value, axes: Iterable[int], epsilon: float) -> Value:
    return x * inverse_rms(b, x, axes, epsilon)


def standardize(b: Builder, x: Value, axes: Iterable[int], epsilon: float) -> Value:
    """Zero mean and unit variance over `axes`: layer and instance normalization."""
    axes = tuple(axes)
    return rms_normalize(b, x - b.mean(x, axes), axes, epsilon)


def group_standardize(b: Builder, x: Value, groups: int, epsilon: float) -> Value:
    """`standardize` over space and each group of channels, which are on the last axis."""
    grouped = x.reshape(x.shape[0], -1, groups, x.shape[-1] // groups)
    return standardize(b, grouped, (1, 3), epsilon).reshape(*x.shape)
