"""The builder: one method for each op, taking numpy's liberties with arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from math import inf, prod
from typing import Any, Literal

import numpy as np

from nnconv.errors import ModelError
from nnconv.ir import bodies, ops
from nnconv.ir.graph import OpDef
from nnconv.ir.infinities import OVERFLOWING
from nnconv.ir.recorder import Recorder, check_constant_size
from nnconv.ir.shortcuts import SHORTCUTS
from nnconv.ir.types import BOOL, F32, I32, Pair, Quant, broadcasts, computed_as, with_rank
from nnconv.ir.value import Like, Value

Axes = int | Iterable[int] | None
Pads = Sequence[Sequence[int]]
PadMode = Literal["constant", "reflect", "symmetric", "edge", "wrap"]
Body = bodies.Body
NO_PADS = ((0, 0), (0, 0))


def _unary(op: OpDef) -> Callable[[Builder, Value], Value]:
    return lambda b, x: b.apply_all(op, (x,), {})[0]


def _binary(op: OpDef) -> Callable[[Builder, Like, Like], Value]:
    def apply(b: Builder, x: Like, y: Like) -> Value:
        x, y = b.alike(x, y)
        if x.dtype != y.dtype and BOOL in (x.dtype, y.dtype):  # it counts as 0 or 1
            x, y = (x.astype(y.dtype), y) if x.dtype == BOOL else (x, y.astype(x.dtype))
        return b.apply_all(op, (x, y), {})[0]

    return apply


def _sorted_axes(x: Value, axes: Axes) -> tuple[int, ...]:
    listed = range(x.rank) if axes is None else axes if isinstance(axes, Iterable) else [axes]
    return tuple(sorted({x.axis(axis) for axis in listed}))


def _reduction(op: OpDef) -> Callable[..., Value]:
    def reduce(b: Builder, x: Value, axes: Axes = None, keepdims: bool = True) -> Value:
        chosen = _sorted_axes(x, axes)
        y = b.apply(op, x, axes=chosen)
        return y if keepdims else y.reshape(*[n for i, n in enumerate(x.shape) if i not in chosen])

    return reduce


def _pool(op: OpDef) -> Callable[..., Value]:
    def pool(
        b: Builder, x: Value, window: Sequence[int], strides: Sequence[int], pads: Pads = NO_PADS
    ) -> Value:
        return b.apply(op, x, window=_pair(window), strides=_pair(strides), pads=_pairs(pads))

    return pool


def _pair(items: Sequence[int]) -> Pair:
    first, second = items
    return int(first), int(second)


def _pairs(pads: Pads) -> tuple[Pair, ...]:
    return tuple([_pair(pair) for pair in pads])


class Builder(Recorder):
    """Makes values. Numbers and arrays stand for constants of the other operand's type."""

    shortcuts = SHORTCUTS

    abs, neg, floor = _unary(ops.abs_), _unary(ops.neg), _unary(ops.floor)
    exp, log, sin = _unary(ops.exp), _unary(ops.log), _unary(ops.sin)
    sqrt, rsqrt, erf = _unary(ops.sqrt), _unary(ops.rsqrt), _unary(ops.erf)
    tanh, sigmoid, hard_swish = _unary(ops.tanh), _unary(ops.sigmoid), _unary(ops.hard_swish)
    add, sub, mul = _binary(ops.add), _binary(ops.sub), _binary(ops.mul)
    div, pow, prelu = _binary(ops.div), _binary(ops.pow_), _binary(ops.prelu)
    maximum, minimum = _binary(ops.maximum), _binary(ops.minimum)
    equal, not_equal = _binary(ops.equal), _binary(ops.not_equal)
    less, less_equal = _binary(ops.less), _binary(ops.less_equal)
    greater, greater_equal = _binary(ops.greater), _binary(ops.greater_equal)
    logical_and, logical_or = _binary(ops.logical_and), _binary(ops.logical_or)
    logical_not = _unary(ops.logical_not)

    # (x, axes=None, keepdims=True)
    sum, mean = _reduction(ops.reduce_sum), _reduction(ops.reduce_mean)
    max, min = _reduction(ops.reduce_max), _reduction(ops.reduce_min)
    any, all = _reduction(ops.reduce_any), _reduction(ops.reduce_all)
    prod = _reduction(ops.reduce_prod)

    # (x, window, strides, pads) on float images. Padded cells are left out; sizes round down.
    max_pool, average_pool = _pool(ops.max_pool), _pool(ops.average_pool)
    l2_pool = _pool(ops.l2_pool)

    def alike(self, *items: Like) -> tuple[Value, ...]:
        """Each item as a value, with the type of the first that is one already."""
        dtype = next((item.dtype for item in items if isinstance(item, Value)), None)
        return tuple([x if isinstance(x, Value) else self.table(x, dtype) for x in items])

    def floor_div(self, x: Like, y: Like) -> Value:
        x, y = self.alike(x, y)
        return self.floor(self.div(x, y)) if x.is_float else self.apply(ops.floor_div, x, y)

    def elu(self, x: Value, alpha: float = 1.0) -> Value:
        if alpha < 0:  # NNAPI's ELU takes the lesser of 0 and the curve, whatever the sign of x.
            return self.relu(x) * 2 - self.elu(x, -alpha)
        return self.apply(ops.elu, x, alpha=float(alpha))

    def clip(self, x: Value, low: float = -inf, high: float = inf) -> Value:
        """`high` wins where the bounds cross."""
        if x.is_float:
            # A bound of the largest float means none, unless it is there to stop an infinity.
            largest = inf if x.unreshaped().made_by(*OVERFLOWING) else float(np.finfo(F32).max)
            low, high = (-inf if low <= -largest else low), (inf if high >= largest else high)
            return self.apply(ops.clip, x, low=float(min(low, high)), high=float(high))
        limits = np.iinfo(x.dtype)
        x = self.maximum(x, low) if low > limits.min else x
        return self.minimum(x, high) if high < limits.max else x

    def relu(self, x: Value) -> Value:
        return self.clip(x, low=0)

    def select(self, condition: Value, x: Like, y: Like) -> Value:
        return self.apply(ops.select, condition, *self.alike(x, y))

    def cast(self, x: Value, dtype: Any, fits: bool = False) -> Value:
        """Floats are truncated and integers wrap, unless the caller knows that each value `fits`.

        A float that fits is a whole number within the type's range. An integer that must fit
        in a float is held to 2^24, by a check on the model's inputs if need be.
        """
        return self.apply(ops.cast, x, dtype=computed_as(dtype), fits=fits)

    def fake_quantize(self, x: Value, quant: Quant) -> Value:
        """Round real numbers to a grid: a quantize/dequantize pair."""
        return self.apply(ops.fake_quantize, x, quant=quant)

    snap = fake_quantize  # its name in the first release

    def quantize(self, x: Value, quant: Quant) -> Value:
        return self.apply(ops.encode, self.fake_quantize(x, quant), quant=quant)

    def dequantize(self, codes: Value, quant: Quant) -> Value:
        """Real numbers that remember their grid, constants too."""
        return self.apply(ops.decode, codes, quant=quant)

    def reshape(self, x: Value, shape: Iterable[int]) -> Value:
        """One size may be -1."""
        sizes = list(map(int, shape))
        if sizes.count(-1) == 1 and (rest := -prod(sizes)) > 0 and x.size % rest == 0:
            sizes[sizes.index(-1)] = x.size // rest
        if prod(sizes) != x.size:
            raise ModelError(f"shape {list(x.shape)} cannot be reshaped to {sizes}")
        return self.apply(ops.reshape, x, shape=tuple(sizes))

    def transpose(self, x: Value, axes: Iterable[int]) -> Value:
        order = tuple([int(axis + x.rank if axis < 0 else axis) for axis in axes])
        return self.apply_all(ops.transpose, (x,), {"axes": order})[0]

    def slice(self, x: Value, ranges: Iterable[range]) -> Value:
        """The indices to keep on each axis. `x[...]` is easier to call."""
        tidy = [range(r[0], r[0] + 1) if len(r) == 1 else r for r in ranges]
        return self.apply(ops.slice_, x, ranges=tuple(tidy))

    def split(self, x: Value, sizes: Sequence[int], axis: int) -> list[Value]:
        if min(sizes) < 0 or sum(sizes) != x.shape[x.axis(axis)]:
            raise ModelError(f"sizes {list(sizes)} do not split axis {axis} of {list(x.shape)}")
        ends = zip(sizes, accumulate(sizes), strict=True)
        return [x.along(axis, slice(end - size, end)) for size, end in ends]

    def concat(self, parts: Sequence[Like], axis: int) -> Value:
        values = self.alike(*parts)
        return self.apply(ops.concat, *values, axis=values[0].axis(axis))

    def stack(self, parts: Sequence[Value], axis: int = 0) -> Value:
        at = range(parts[0].rank + 1)[axis]
        return self.concat([p.reshape(*p.shape[:at], 1, *p.shape[at:]) for p in parts], at)

    def pad(self, x: Value, pads: Pads, mode: PadMode = "constant", fill: float = 0) -> Value:
        """A negative amount crops, before anything is added."""
        pairs = list(zip(x.shape, _pairs(pads), strict=True))
        if not any(map(any, pads)):
            return x
        x = self.slice(x, [range(-min(lo, 0), n + min(hi, 0)) for n, (lo, hi) in pairs])
        added = tuple([(max(lo, 0), max(hi, 0)) for _, (lo, hi) in pairs])
        fill = np.asarray(fill, x.dtype).item() if mode == "constant" else 0
        return self.apply(ops.pad, x, pads=added, mode=mode, fill=fill)

    def tile(self, x: Value, repeats: Iterable[int]) -> Value:
        return self.apply(ops.tile, x, repeats=tuple(map(int, repeats)))

    def broadcast_to(self, x: Value, shape: Sequence[int]) -> Value:
        sizes = with_rank(x.shape, len(shape))
        if len(sizes) > len(shape) or not broadcasts(sizes, shape):
            raise ModelError(f"shape {list(x.shape)} does not broadcast to {list(shape)}")
        repeats = [n if m == 1 else 1 for m, n in zip(sizes, shape, strict=True)]
        return self.tile(x.reshape(*sizes), repeats)

    def gather(self, x: Value, indices: Like | Sequence[int], axis: int = 0) -> Value:
        """numpy's `take`. Only constant indices may be negative."""
        axis = x.axis(axis)
        indices = indices if isinstance(indices, Value) else self.const(indices)
        if indices.const is None or not indices.size:
            return self.apply(ops.gather, x, indices, axis=axis)
        size, at = x.shape[axis], indices.const.astype(np.int64, casting="same_kind")
        if at.min() < -size or at.max() >= size:
            raise ModelError(f"an index is out of range for axis {axis} of {list(x.shape)}")
        at = np.asarray(at % size)
        flat = at.ravel()
        step = int(flat[1] - flat[0]) if flat.size > 1 else 1
        if x.const is None and step and (np.diff(flat) == step).all():
            ranges = [range(n) for n in x.shape]
            ranges[axis] = range(flat[0], flat[-1] + step, step)
            return self.slice(x, ranges).reshape(*x.shape[:axis], *at.shape, *x.shape[axis + 1 :])
        return self.apply(ops.gather, x, self.const(at, I32), axis=axis)

    def depth_to_space(self, x: Value, block: int) -> Value:
        """In TensorFlow's order, which ONNX calls DCR."""
        return self.apply(ops.depth_to_space, x, block=int(block))

    def space_to_depth(self, x: Value, block: int) -> Value:
        return self.apply(ops.space_to_depth, x, block=int(block))

    def space_to_batch(self, x: Value, blocks: Sequence[int], pads: Pads) -> Value:
        return self.apply(ops.space_to_batch, x, blocks=_pair(blocks), pads=_pairs(pads))

    def batch_to_space(self, x: Value, blocks: Sequence[int]) -> Value:
        return self.apply(ops.batch_to_space, x, blocks=_pair(blocks))

    def argmax(self, x: Value, axis: int) -> Value:
        """The first index of the largest, as int32. The axis is kept, with size 1."""
        return self.apply(ops.argmax, x, axis=x.axis(axis))

    def argmin(self, x: Value, axis: int) -> Value:
        return self.apply(ops.argmin, x, axis=x.axis(axis))

    def top_k(self, x: Value, k: int) -> tuple[Value, ...]:
        """The largest on the last axis, sorted, and their int32 indices; of equals, the first."""
        return self.apply_all(ops.top_k, (x,), {"k": int(k)})

    def softmax(self, x: Value, axis: int = -1) -> Value:
        return self.apply(ops.softmax, x, axis=x.axis(axis))

    def log_softmax(self, x: Value, axis: int = -1) -> Value:
        return self.apply(ops.log_softmax, x, axis=x.axis(axis))

    def l2_normalize(self, x: Value, axis: int = -1) -> Value:
        """x / max(norm, 1e-6)."""
        return self.apply(ops.l2_normalize, x, axis=x.axis(axis))

    def gelu(self, x: Value, approximate: bool = False) -> Value:
        """x times the normal distribution's function, or its `approximate` form with tanh."""
        return self.apply(ops.gelu, x, approximate=bool(approximate))

    def rms_norm(self, x: Value, axes: Axes, epsilon: float) -> Value:
        """x / sqrt(mean(x²) + epsilon), with no scale."""
        return self.apply(ops.rms_norm, x, axes=_sorted_axes(x, axes), epsilon=float(epsilon))

    def layer_norm(self, x: Value, axes: Axes, epsilon: float) -> Value:
        """Zero mean and unit variance over `axes`, with no scale or offset."""
        return self.apply(ops.layer_norm, x, axes=_sorted_axes(x, axes), epsilon=float(epsilon))

    def attention(
        self, query: Value, key: Value, value: Value, bias: Value | None = None, scale: float = 1
    ) -> Value:
        """softmax(query @ key.mT * scale + bias) @ value, each [..., heads, rows, depth].

        With fewer heads of keys and values, each serves that many neighbouring query heads.
        """
        biases = () if bias is None or bias.scalar() == 0 else (bias,)
        return self.apply(ops.attention, query, key, value, *biases, scale=float(scale))

    def local_response_norm(
        self, x: Value, radius: int, bias: float, alpha: float, beta: float
    ) -> Value:
        """x / (bias + alpha * sum of squares within `radius` channels) ** beta, on an image."""
        attrs = {"radius": int(radius), "bias": bias, "alpha": alpha, "beta": beta}
        return self.apply(ops.local_response_norm, x, **attrs)

    def _bias_for(self, weights: Value, bias: Value | None) -> Value:
        return self.full(weights.shape[:1], 0) if bias is None else bias

    def dense(self, x: Value, weights: Value, bias: Value | None = None) -> Value:
        """x [..., K] times weights [N, K], plus bias [N]."""
        return self.apply(ops.dense, x, weights, self._bias_for(weights, bias))

    def matmul(self, x: Like, y: Like) -> Value:
        """numpy's `matmul`."""
        x, y = self.alike(x, y)
        if not x.is_float:
            if x.const is not None and y.const is not None:
                check_constant_size((x.size, y.size // max(x.shape[-1], 1) ** 2))
                return self.const(x.const @ y.const)
            carriers = [self.cast(side, F32, fits=True) for side in (x, y)]
            return self.cast(self.matmul(*carriers), x.dtype, fits=True)
        if y.rank == 1:
            return self.matmul(x, y[:, None]).reshape(*x.shape[:-1])
        if x.rank == 1:
            return self.matmul(x[None], y).reshape(*y.shape[:-2], y.shape[-1])
        if y.const is not None and prod(y.shape[:-2]) == 1:
            product = self.dense(x, y.reshape(*y.shape[-2:]).mT)
            return product.reshape(*with_rank(product.shape, y.rank))
        return self.apply(ops.matmul, x, y)

    def conv(
        self,
        x: Value,
        weights: Value,
        bias: Value | None = None,
        strides: Sequence[int] = (1, 1),
        pads: Pads = NO_PADS,
        dilations: Sequence[int] = (1, 1),
    ) -> Value:
        """Weights are [filters, rows, columns, channels / groups], which gives the groups."""
        # A dilation on an axis of one tap does nothing, and would only raise the level.
        spread = [d if k > 1 else 1 for d, k in zip(dilations, weights.shape[1:3], strict=True)]
        attrs = {"strides": _pair(strides), "pads": _pairs(pads), "dilations": _pair(spread)}
        return self.apply(ops.conv, x, weights, self._bias_for(weights, bias), **attrs)

    def conv_transpose(
        self,
        x: Value,
        weights: Value,
        bias: Value | None = None,
        strides: Sequence[int] = (1, 1),
        crops: Pads = NO_PADS,
    ) -> Value:
        """Weights are [filters, rows, columns, channels]. A negative crop adds cells of bias."""
        attrs = {"strides": _pair(strides), "crops": _pairs(crops)}
        return self.apply(ops.conv_transpose, x, weights, self._bias_for(weights, bias), **attrs)

    def resize(
        self, x: Value, rows: Any, columns: Any, mode: Literal["linear", "nearest"]
    ) -> Value:
        """Sample an image at these source coordinates, which are whole for "nearest".

        They are clamped to the image. The lowering finds the NNAPI form that has them.
        """
        places = [
            np.clip(np.asarray(at, np.float64), 0, size - 1)
            for at, size in zip((rows, columns), x.shape[1:3], strict=True)
        ]
        if all(map(np.array_equal, places, map(np.arange, x.shape[1:3]))):
            return x
        op = ops.resize_linear if mode == "linear" else ops.resize_nearest
        return self.apply(op, x, rows=tuple(places[0].tolist()), columns=tuple(places[1].tolist()))

    def lstm(
        self,
        x: Value,
        weights: Value,
        recurrent: Value,
        bias: Value,
        hidden: Value,
        cell: Value,
        cell_clip: float = 0.0,
        backward: bool = False,
    ) -> tuple[Value, ...]:
        """A plain LSTM over x [steps, batch, depth]: every step's output, and the last cell.

        Weights [4 * units, depth], recurrent [4 * units, units] and bias hold the gates in the
        order input, forget, cell, output. `backward` starts at the last step; outputs stay in
        the order of `x`.
        """
        inputs = (x, weights, recurrent, bias, hidden, cell)
        return self.apply_all(ops.lstm, inputs, {"cell_clip": cell_clip, "backward": backward})

    def rnn(
        self,
        x: Value,
        weights: Value,
        recurrent: Value,
        bias: Value,
        hidden: Value,
        low: float,
        high: float,
    ) -> Value:
        """Every step's output of an RNN whose activation is a clip; shapes as for `lstm`."""
        return self.apply(ops.rnn, x, weights, recurrent, bias, hidden, low=low, high=high)

    def svdf(
        self, x: Value, features: Value, times: Value, bias: Value, state: Value
    ) -> tuple[Value, ...]:
        """One step, with no activation: the output, and the next state [batch, filters * memory].

        The state's layout is NNAPI's own, so it should start as zeros and stay out of sight.
        """
        return self.apply_all(ops.svdf, (x, features, times, bias, state), {})

    def roi_align(
        self, x: Value, boxes: Value, batches: Value, size: Pair, scale: float, samples: int
    ) -> Value:
        """NNAPI's ROI_ALIGN. Boxes [n, (x1, y1, x2, y2)], times `scale`, must lie in the image."""
        attrs = {"size": _pair(size), "scale": float(scale), "samples": int(samples)}
        return self.apply(ops.roi_align, x, boxes, batches, **attrs)

    def detection_postprocess(
        self, scores: Value, deltas: Value, anchors: Value, **attrs: Any
    ) -> tuple[Value, ...]:
        """NNAPI's DETECTION_POSTPROCESSING: scores, boxes, classes and the count.

        The attributes are `scales` (y, x, h, w), `regular_nms`, `max_detections`, `max_classes`,
        `max_per_class`, `score_threshold`, `iou_threshold` and `background_in_label`.
        """
        return self.apply_all(ops.detection_postprocess, (scores, deltas, anchors), attrs)

    def if_(
        self, condition: Value, inputs: Sequence[Value], then: Body, otherwise: Body
    ) -> Sequence[Value]:
        """A branch is called with a builder and `inputs`, and may use no other outer value."""
        if condition.const is not None:
            return (then if condition.const.item() else otherwise)(self, *inputs)
        return bodies.branch(self, condition, inputs, then, otherwise)

    def while_(
        self, carried: Sequence[Value], fixed: Sequence[Value], condition: Body, body: Body
    ) -> Sequence[Value]:
        """A loop that runs on the device. Both bodies are called with a builder and all values.

        `condition` gives one bool, and `body` the next `carried`.
        """
        return bodies.loop(self, carried, fixed, condition, body)
