"""Normalizations."""

from functools import reduce
from typing import Any, Literal

import numpy as np

from nnconv.frontends.onnx.registry import Flag, Ints, NodeContext, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import normalization, windows
from nnconv.ir.formulas.limits import check_unrolling
from nnconv.ir.formulas.normalization import scale_and_shift
from nnconv.ir.value import Value

_SMALLEST_NORM = 1e-30


def _by_channel(parameter: Any, x: Value) -> Any:
    return parameter.reshape(*parameter.shape, *[1] * (x.rank - 1 - len(parameter.shape)))


@imports("BatchNormalization")
def batch_normalization(
    b: Builder,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: Flag = 0,
    is_test: Literal[1] = 1,
    spatial: Flag = 1,
    ctx: NodeContext,
) -> tuple[Value, ...]:
    running: tuple[Value, ...] = ()
    if training_mode or any(ctx.node.outputs[1:]):  # before opset 14, only the outputs tell
        axes, before = [0, *range(2, x.rank)] if spatial else [0], (mean, variance)
        centred = x - b.mean(x, axes)
        mean, variance = b.mean(x, axes, False), b.mean(centred * centred, axes, False)
        pairs = zip(before, (mean, variance), strict=True)
        running = tuple(old * momentum + new * (1 - momentum) for old, new in pairs)
    parameters: list[Any] = [scale, bias, mean, variance]
    if all(p.const is not None for p in parameters):
        parameters = [p.const for p in parameters]  # numpy is much quicker than folding
    gain, shift, centre, spread = (_by_channel(p, x) for p in parameters)
    with np.errstate(all="ignore"):
        factor = gain / (spread + epsilon) ** 0.5
        return x * factor + (shift - centre * factor), *running


@imports("InstanceNormalization")
def instance_normalization(
    b: Builder, x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5
) -> Value:
    # torch writes a group normalization as this, on a tensor that is reshaped to its groups.
    source, (batch, groups, *_) = x.unreshaped(), x.shape
    channels = source.shape[1] if source.rank > 2 and source.shape[0] == batch else 0
    if channels > groups and channels % groups == 0:
        # Channels are kept apart from space, so that the tensor can stay channels-last.
        y = normalization.group_standardize(b, source.moveaxis(1, -1), groups, epsilon)
        y = y.moveaxis(-1, 1).reshape(*x.shape)
    else:
        y = b.layer_norm(x, range(2, x.rank), epsilon)
    return scale_and_shift(y, _by_channel(scale, x), _by_channel(bias, x))


@imports("GroupNormalization")
def group_normalization(
    b: Builder,
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    def for_each_channel(parameter: Value) -> Value:
        """Opset 18 has one for each group."""
        return b.tile(parameter[:, None], (1, x.shape[1] // parameter.size)).reshape(-1)

    y = normalization.group_standardize(b, x.moveaxis(1, -1), num_groups, epsilon)
    return scale_and_shift(y, for_each_channel(scale), for_each_channel(bias)).moveaxis(-1, 1)


@imports("LayerNormalization")
def layer_normalization(
    b: Builder,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Value, ...]:
    axes = range(x.axis(axis), x.rank)
    mean = b.mean(x, axes)
    factor = normalization.inverse_rms(b, x - mean, axes, epsilon)
    return scale_and_shift(b.layer_norm(x, axes, epsilon), scale, bias), mean, factor


# onnxruntime's tools write the second of these into the standard domain.
@imports("RMSNormalization", "SimplifiedLayerNormalization")
def rms_normalization(
    b: Builder,
    x: Value,
    scale: Value,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Value, ...]:
    axes = range(x.axis(axis), x.rank)
    return b.rms_norm(x, axes, epsilon) * scale, normalization.inverse_rms(b, x, axes, epsilon)


@imports("MeanVarianceNormalization", since=1)
def mean_variance_normalization_by_flags(
    b: Builder, x: Value, *, across_channels: Flag = 0, normalize_variance: Flag = 1
) -> Value:
    axes = [axis for axis in range(x.rank) if axis != 1 or across_channels]
    return (
        mean_variance_normalization(b, x, axes=axes) if normalize_variance else x - b.mean(x, axes)
    )


@imports("MeanVarianceNormalization", since=9)
def mean_variance_normalization(b: Builder, x: Value, *, axes: Ints = (0, 2, 3)) -> Value:
    """ONNX's own definition subtracts two large squares, which loses a small variance."""
    centred = x - b.mean(x, axes)
    return centred / (b.sqrt(b.mean(centred * centred, axes)) + 1e-9)


@imports("LpNormalization")
def lp_normalization(b: Builder, x: Value, *, axis: int = -1, p: Literal[1, 2] = 2) -> Value:
    # NNAPI's L2_NORMALIZATION would be wrong for a norm below 1e-6.
    norm = b.sum(abs(x), axis) if p == 1 else b.sqrt(b.sum(x * x, axis))
    return x / b.maximum(norm, _SMALLEST_NORM)


@imports("LRN")
def lrn(
    b: Builder, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    if size % 2 and x.rank == 4:
        y = b.local_response_norm(x.moveaxis(1, -1), size // 2, bias, alpha / size, beta)
        return y.moveaxis(-1, 1)
    check_unrolling(size, "taps")
    squares = windows.pad_axis(b, x * x, 1, ((size - 1) // 2, size // 2))
    total = reduce(b.add, [squares[:, i : i + x.shape[1]] for i in range(size)])
    return x * (total * (alpha / size) + bias) ** -beta
