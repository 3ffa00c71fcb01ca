"""Carry the gradient of a node's result back to one of its inputs, in numpy."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from nnconv.ir import ops
from nnconv.ir.axes import as_slices
from nnconv.ir.graph import Node, OpDef
from nnconv.ir.types import F32, Array, Pair, Shape, with_rank

# A rule takes the result's gradient, the result, the inputs and the attributes. It has the first
# input's gradient, or None if it cannot tell.
Rule = Callable[..., Array | None]
_Window = tuple[slice, slice, slice]
_STEP = 1e-4


def input_gradient(
    node: Node, index: int, gradient: Array, y: Array, inputs: Sequence[Array]
) -> Array | None:
    """None where there is no rule, as for a loop."""
    op, attrs, x = node.op, node.attrs, inputs[index]
    if op.elementwise:
        return _summed_to(gradient * _slope(node, index, y, inputs), x.shape)
    if op is ops.concat:
        ends = np.cumsum([part.shape[attrs["axis"]] for part in inputs])
        return np.split(gradient, ends[:-1], attrs["axis"])[index]
    if op is ops.matmul:
        pair = (inputs[0].mT, gradient) if index else (gradient, inputs[1].mT)
        return _summed_to(pair[0] @ pair[1], x.shape)
    if op is ops.dense and index == 1:
        return gradient.reshape(-1, len(x)).T @ inputs[0].reshape(-1, x.shape[1])
    if index == 0 and op in _RULES:
        return _RULES[op](gradient, y, *inputs, **attrs)
    if index == 0 and op.moves and op.fold and len(node.outputs) == 1:
        return _moved_back(node, gradient, inputs)
    return None


def _slope(node: Node, index: int, y: Array, inputs: Sequence[Array]) -> Array | float:
    """The common ops have a formula, which is quicker than a difference quotient."""
    op, x = node.op, inputs[index]
    if op in (ops.add, ops.sub, ops.fake_quantize):
        return -1 if op is ops.sub and index else 1
    if op is ops.mul:
        return inputs[1 - index]
    if op is ops.div:
        return (-y if index else 1) / inputs[1]
    if op is ops.clip:
        return (x > node.attrs["low"]) & (x < node.attrs["high"])
    if op is ops.sigmoid:
        return y * (1 - y)
    if op is ops.hard_swish:
        return np.where(np.abs(x) < 3, x / 3 + 0.5, x > 0)
    assert op.fold
    step = (np.abs(x, dtype=np.float64) + _STEP) * _STEP
    above, below = (
        op.fold(*inputs[:index], near, *inputs[index + 1 :], **node.attrs)
        for near in (x + step, x - step)
    )
    return np.nan_to_num((above - below) / (2 * step), posinf=0, neginf=0).astype(F32)


def _summed_to(gradient: Array, shape: Shape) -> Array:
    """Undo a broadcast."""
    sizes = zip(with_rank(shape, gradient.ndim), gradient.shape, strict=True)
    axes = tuple([axis for axis, (small, large) in enumerate(sizes) if small != large])
    return (gradient.sum(axes) if axes else gradient).reshape(shape)


def _moved_back(node: Node, gradient: Array, inputs: Sequence[Array]) -> Array:
    """Move each element's number in the same way. Padding gets the number 0."""
    assert node.op.fold
    x, attrs = inputs[0], {**node.attrs, **({"fill": 0} if node.op is ops.pad else {})}
    numbers = node.op.fold(np.arange(1, x.size + 1).reshape(x.shape), *inputs[1:], **attrs)
    sums = np.bincount(numbers.ravel(), gradient.ravel(), x.size + 1)
    return sums[1:].astype(F32).reshape(x.shape)


def _slice(gradient: Array, y: Array, x: Array, ranges: Sequence[range]) -> Array:
    whole = np.zeros(x.shape, F32)
    whole[as_slices(ranges)] = gradient
    return whole


def _channel_shuffle(gradient: Array, y: Array, x: Array, groups: int, axis: int) -> Array:
    return gradient.take(np.arange(x.shape[axis]).reshape(-1, groups).T.ravel(), axis)


def _softmax(gradient: Array, y: Array, x: Array, axis: int) -> Array:
    return y * (gradient - (gradient * y).sum(axis, keepdims=True))


def _log_softmax(gradient: Array, y: Array, x: Array, axis: int) -> Array:
    return gradient - np.exp(y) * gradient.sum(axis, keepdims=True)


def _l2_normalize(gradient: Array, y: Array, x: Array, axis: int) -> Array:
    norm = np.maximum(np.linalg.norm(x, axis=axis, keepdims=True), 1e-6)
    return (gradient - y * (gradient * y).sum(axis, keepdims=True)) / norm


def _resize(gradient: Array, y: Array, x: Array, rows: Any, columns: Any) -> Array:
    down, across = (
        np.maximum(1 - np.abs(np.arange(size)[:, None] - np.array(places)), 0).astype(F32)
        for size, places in zip(x.shape[1:3], (rows, columns), strict=True)
    )
    by_row = down @ gradient.reshape(len(x), len(rows), -1)
    return across @ by_row.reshape(*x.shape[:2], len(columns), -1)


def _taps(
    kernel: Sequence[int], count: Shape, strides: Pair, dilations: Pair = (1, 1)
) -> Iterator[tuple[int, int, _Window]]:
    """Each tap's row and column, and the cells of the padded image that it meets."""
    for tap in product(*map(range, kernel)):
        rows, columns = (
            slice(at * gap, at * gap + (n - 1) * stride + 1, stride)
            for at, gap, n, stride in zip(tap, dilations, count[1:3], strides, strict=True)
        )
        yield tap[0], tap[1], (slice(None), rows, columns)


def _canvas(shape: Shape, pads: Sequence[Pair], fill: float = 0) -> tuple[Array, Array]:
    """A padded image, and a view of it without the padding."""
    (top, bottom), (left, right), (batch, rows, columns, channels) = *pads, shape
    padded = np.full((batch, top + rows + bottom, left + columns + right, channels), fill, F32)
    return padded, padded[:, top : top + rows, left : left + columns]


def _conv(gradient: Array, y: Array, x: Array, weights: Array, _: Array, **attrs: Any) -> Array:
    (padded, inner), groups = _canvas(x.shape, attrs["pads"]), x.shape[3] // weights.shape[3]
    by_group = gradient.reshape(prod(y.shape[:3]), groups, -1).swapaxes(0, 1)
    for i, j, cells in _taps(weights.shape[1:3], y.shape, attrs["strides"], attrs["dilations"]):
        part = by_group @ np.ascontiguousarray(weights[:, i, j]).reshape(
            groups, -1, weights.shape[3]
        )
        padded[cells] += part.swapaxes(0, 1).reshape(*y.shape[:3], -1)
    return inner


def _depthwise_conv(
    gradient: Array, y: Array, x: Array, weights: Array, _: Array, **attrs: Any
) -> Array:
    padded, inner = _canvas((*x.shape[:3], y.shape[3]), attrs["pads"])
    for i, j, cells in _taps(weights.shape[1:3], y.shape, attrs["strides"], attrs["dilations"]):
        padded[cells] += gradient * weights[0, i, j]
    return inner if inner.shape == x.shape else inner.reshape(*x.shape, -1).sum(axis=4)


def _conv_transpose(
    gradient: Array, y: Array, x: Array, weights: Array, _: Array, strides: Pair, crops: Any
) -> Array:
    padded = np.pad(gradient, [(0, 0), *np.maximum(crops, 0), (0, 0)])
    padded = padded[:, max(-crops[0][0], 0) :, max(-crops[1][0], 0) :]
    taps = _taps(weights.shape[1:3], x.shape, strides)
    return sum((padded[cells] @ weights[:, i, j] for i, j, cells in taps), np.zeros_like(x))


def _average_pool(
    gradient: Array, y: Array, x: Array, window: Pair, strides: Pair, pads: Sequence[Pair]
) -> Array:
    (padded, inner), (filled, ones) = _canvas(x.shape, pads), _canvas((1, *x.shape[1:3], 1), pads)
    ones += 1
    windows = [cells for _, _, cells in _taps(window, y.shape, strides)]
    shares = gradient / sum(filled[cells] for cells in windows)
    for cells in windows:
        padded[cells] += shares
    return inner


def _max_pool(
    gradient: Array, y: Array, x: Array, window: Pair, strides: Pair, pads: Sequence[Pair]
) -> Array:
    """Of equal cells, the first gets it all."""
    (padded, inner), (image, middle) = _canvas(x.shape, pads), _canvas(x.shape, pads, -np.inf)
    middle[...], left = x, gradient.copy()
    for _, _, cells in _taps(window, y.shape, strides):
        taken = left * (image[cells] == y)
        padded[cells] += taken
        left -= taken
    return inner


_RULES: dict[OpDef, Rule] = {
    ops.reshape: lambda gradient, y, x, shape: gradient.reshape(x.shape),
    ops.transpose: lambda gradient, y, x, axes: gradient.transpose(np.argsort(axes)),
    ops.slice_: _slice,
    ops.channel_shuffle: _channel_shuffle,
    ops.reduce_sum: lambda gradient, y, x, axes: np.broadcast_to(gradient, x.shape),
    ops.reduce_mean: lambda g, y, x, axes: np.broadcast_to(g * (y.size / x.size), x.shape),
    ops.reduce_max: lambda gradient, y, x, axes: gradient * (x == y),
    ops.reduce_min: lambda gradient, y, x, axes: gradient * (x == y),
    ops.softmax: _softmax,
    ops.log_softmax: _log_softmax,
    ops.l2_normalize: _l2_normalize,
    ops.resize_linear: _resize,
    ops.resize_nearest: _resize,
    ops.dense: lambda gradient, y, x, weights, bias: gradient @ weights,
    ops.conv: _conv,
    ops.depthwise_conv: _depthwise_conv,
    ops.conv_transpose: _conv_transpose,
    ops.average_pool: _average_pool,
    ops.max_pool: _max_pool,
}
