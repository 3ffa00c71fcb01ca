"""The grid of a layer's weights, and the shift that rounding them gives its output."""

from collections import Counter

import numpy as np

from nnconv.ir import ops
from nnconv.ir.graph import Graph, Node
from nnconv.ir.layers import filter_axis, finest_weight_scales
from nnconv.ir.types import I8, Array, DType, Quant
from nnconv.lowering import Target
from nnconv.lowering.eight_bit.trials import eight_bit_objection
from nnconv.quantize.hazards import has_weights

_LARGEST_CODE = 127
# A product this much smaller than the output's step adds nothing, and upsets fixed point.
_SMALLEST_MULTIPLIER = 2.0**-24


def layers_with_own_weights(graph: Graph) -> list[Node]:
    """Not those that share them, as the steps of an unrolled loop do."""
    layers = [node for node in graph.nodes if node.op.is_layer and has_weights(node)]
    uses = Counter(node.inputs[1] for node in layers)
    return [node for node in layers if uses[node.inputs[1]] == 1]


def has_per_channel(layer: Node, target: Target) -> bool:
    return eight_bit_objection(layer, target, per_channel=True) is None


def filter_sizes(node: Node, weights: Array) -> Array:
    """The largest size among the weights of each output channel."""
    others = tuple([axis for axis in range(weights.ndim) if axis != filter_axis(node)])
    return np.maximum(weights.max(others), -weights.min(others))


def weight_grid(node: Node, x: Quant, y: Quant, per_channel: bool, codes: DType) -> Quant:
    """The finest grid on which the bias fits 32 bits. One that the source gives is kept."""
    weights, bias = node.inputs[1], node.inputs[2].known("")
    finest = np.maximum(
        finest_weight_scales(bias, x.scale), y.scale * _SMALLEST_MULTIPLIER / x.scale
    )
    if (given := weights.quant) and given.dtype.itemsize == 1:
        is_symmetric = given.axis == filter_axis(node) and not any(given.with_dtype(I8).zero_points)
        if (given.axis is None or (per_channel and is_symmetric)) and all(given.scales >= finest):
            return given
    array = weights.known("")
    if per_channel:
        scales = np.maximum(filter_sizes(node, array) / _LARGEST_CODE, finest)
        return Quant.of(I8, scales, axis=filter_axis(node))
    grid = Quant.covering(float(array.min()), float(array.max()), codes)
    return Quant.of(codes, max(grid.scale * array.any(), finest.max()), grid.zero_point)


def by_input_channel(node: Node, amounts: Array, shape: tuple[int, ...]) -> Array:
    """An amount for each input channel, laid out against weights of this shape."""
    if node.op is ops.depthwise_conv:
        return np.repeat(amounts, shape[3] // amounts.size)
    groups = amounts.reshape(-1, *[1] * (len(shape) - 2), shape[-1])
    return groups if len(groups) == 1 else np.repeat(groups, shape[0] // len(groups), axis=0)


def mean_shift(node: Node, errors: Array, means: Array) -> Array:
    """How far errors in the weights move each output channel, given each input channel's mean."""
    shifts = errors * by_input_channel(node, means.astype(errors.dtype), errors.shape)
    if errors.ndim == 4:
        rows, columns = (_tap_shares(node, axis) for axis in (0, 1))
        shifts = shifts * np.outer(rows, columns)[:, :, None]
    return shifts.sum(tuple([axis for axis in range(errors.ndim) if axis != filter_axis(node)]))


def _tap_shares(node: Node, axis: int) -> Array:
    """For each tap along an axis, the share of the outputs to which it adds data, not padding."""
    size, taps, count = (x.shape[1 + axis] for x in (*node.inputs[:2], node.output))
    stride = node.attrs["strides"][axis]
    if node.op is ops.conv_transpose:
        places = np.arange(taps)[:, None] + np.arange(size) * stride - node.attrs["crops"][axis][0]
        return ((places >= 0) & (places < count)).sum(axis=1) / count
    offsets = np.arange(taps)[:, None] * node.attrs["dilations"][axis] - node.attrs["pads"][axis][0]
    places = offsets + np.arange(count) * stride
    return ((places >= 0) & (places < size)).mean(axis=1)
