"""The IR's ops: for each, the type of its result and its value on constants.

They have numpy's semantics. Axes are not negative, padding is explicit as (before, after) pairs,
and images are NHWC. `Builder` documents each op's operands.
"""

import operator
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from nnconv.errors import ModelError
from nnconv.ir.graph import Graph, OpDef, Result
from nnconv.ir.types import BOOL, F32, I32, Array, DType, Pair, Quant, Shape, broadcast_shapes
from nnconv.ir.value import Value


def _require(holds: object, fault: str, *shapes: Shape) -> None:
    if not holds:
        raise ModelError(fault.format(*map(list, shapes)))


def _elementwise(
    name: str, fold: Callable[..., Any], kinds: str, dtype: DType | None = None
) -> OpDef:
    def infer(*inputs: Value, **_: Any) -> Result:
        first, last = inputs[0], inputs[-1]
        if first.dtype != last.dtype or first.dtype.kind not in kinds:
            raise ModelError(f"{name} cannot take {' and '.join(str(x.dtype) for x in inputs)}")
        same = first.shape == last.shape
        shape = first.shape if same else broadcast_shapes((first.shape, last.shape))
        return shape, first.dtype if dtype is None else dtype

    return OpDef(name, infer, fold, elementwise=True)


abs_ = _elementwise("abs", np.abs, "fiu")
neg = _elementwise("neg", np.negative, "fiu")
exp = _elementwise("exp", np.exp, "f")
log = _elementwise("log", np.log, "f")
sqrt = _elementwise("sqrt", np.sqrt, "f")
rsqrt = _elementwise("rsqrt", lambda x: 1 / np.sqrt(x), "f")
sin = _elementwise("sin", np.sin, "f")
floor = _elementwise("floor", np.floor, "f")
tanh = _elementwise("tanh", np.tanh, "f")
sigmoid = _elementwise("sigmoid", lambda x: 1 / (1 + np.exp(-x)), "f")
hard_swish = _elementwise("hard_swish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1), "f")
elu = _elementwise("elu", lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)), "f")
clip = _elementwise("clip", lambda x, low, high: np.minimum(np.maximum(x, low), high), "f")

add = _elementwise("add", np.add, "fiu")
sub = _elementwise("sub", np.subtract, "fiu")
mul = _elementwise("mul", np.multiply, "fiu")
div = _elementwise("div", np.divide, "f")
floor_div = _elementwise("floor_div", np.floor_divide, "iu")
pow_ = _elementwise("pow", np.power, "f")
maximum = _elementwise("maximum", np.maximum, "fiu")
minimum = _elementwise("minimum", np.minimum, "fiu")
prelu = _elementwise("prelu", lambda x, slope: np.where(x >= 0, x, x * slope), "f")

equal = _elementwise("equal", operator.eq, "fiub", BOOL)
not_equal = _elementwise("not_equal", operator.ne, "fiub", BOOL)
less = _elementwise("less", operator.lt, "fiub", BOOL)
less_equal = _elementwise("less_equal", operator.le, "fiub", BOOL)
greater = _elementwise("greater", operator.gt, "fiub", BOOL)
greater_equal = _elementwise("greater_equal", operator.ge, "fiub", BOOL)
logical_and = _elementwise("logical_and", np.logical_and, "b")
logical_or = _elementwise("logical_or", np.logical_or, "b")
logical_not = _elementwise("logical_not", np.logical_not, "b")


def _select(condition: Value, x: Value, y: Value) -> Result:
    _require(condition.dtype == BOOL and x.dtype == y.dtype, "select's operands differ in type")
    return broadcast_shapes((condition.shape, x.shape, y.shape)), x.dtype


select = OpDef("select", _select, np.where, elementwise=True)
cast = OpDef(
    "cast", lambda x, dtype, **_: (x.shape, dtype), lambda x, dtype, **_: x.astype(dtype), True
)


def _gridded(x: Value, quant: Quant, dtype: DType) -> Result:
    if quant.axis is not None:
        fits = x.shape[quant.axis : quant.axis + 1] == (len(quant.scales),)
        _require(fits, "the number of scales does not suit shape {}", x.shape)
    return x.shape, dtype


# A quantize/dequantize pair as one node: it rounds real numbers to a grid.
snap = OpDef(
    "snap",
    lambda x, quant: _gridded(x, quant, F32),
    lambda x, quant: quant.decode(quant.encode(x)),
    elementwise=True,
)
encode = OpDef(
    "encode", lambda x, quant: _gridded(x, quant, quant.dtype), lambda x, quant: quant.encode(x)
)
decode = OpDef("decode", lambda x, quant: _gridded(x, quant, F32), lambda x, quant: quant.decode(x))


def _reshape(x: Value, shape: Shape) -> Result:
    fits = prod(shape) == x.size and min(shape, default=0) >= 0
    _require(fits, "shape {} cannot be reshaped to {}", x.shape, shape)
    return shape, x.dtype


def _transpose(x: Value, axes: Shape) -> Result:
    _require(sorted(axes) == list(range(x.rank)), "{} is no permutation for {}", axes, x.shape)
    return tuple([x.shape[axis] for axis in axes]), x.dtype


def as_slices(ranges: Sequence[range]) -> tuple[slice, ...]:
    return tuple(slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in ranges)


def _concat(*parts: Value, axis: int) -> Result:
    first = parts[0]
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for part in parts:
        fits = part.rank == first.rank and (part.shape[:axis], part.shape[axis + 1 :]) == (
            before,
            after,
        )
        _require(fits, "shapes {} and {} cannot be joined", first.shape, part.shape)
        _require(part.dtype == first.dtype, "tensors of different types cannot be joined")
    return (*before, sum([part.shape[axis] for part in parts]), *after), first.dtype


def _pad(x: Value, pads: Sequence[Pair], **_: Any) -> Result:
    return tuple([n + sum(pair) for n, pair in zip(x.shape, pads, strict=True)]), x.dtype


def _fold_pad(x: Array, pads: Sequence[Pair], mode: Any, fill: float) -> Array:
    return np.pad(x, pads, constant_values=fill) if mode == "constant" else np.pad(x, pads, mode)


def _tile(x: Value, repeats: Shape) -> Result:
    _require(min(repeats) >= 0, "a tensor cannot be repeated {} times", repeats)
    return tuple([n * r for n, r in zip(x.shape, repeats, strict=True)]), x.dtype


def _fold_tile(x: Array, repeats: Shape) -> Array:
    if all(n == 1 or r == 1 for n, r in zip(x.shape, repeats, strict=True)):
        return np.broadcast_to(x, [n * r for n, r in zip(x.shape, repeats, strict=True)])
    return np.tile(x, repeats)


def _gather(x: Value, indices: Value, axis: int) -> Result:
    _require(indices.dtype.kind in "iu", "indices must be integers")
    return (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.dtype


def _depth_to_space(x: Value, block: int) -> Result:
    n, h, w, c = x.shape
    _require(block > 0 and c % block**2 == 0, "the block size does not suit shape {}", x.shape)
    return (n, h * block, w * block, c // block**2), x.dtype


def _space_to_depth(x: Value, block: int) -> Result:
    n, h, w, c = x.shape
    fits = block > 0 and h % block == w % block == 0
    _require(fits, "the block size does not suit shape {}", x.shape)
    return (n, h // block, w // block, c * block**2), x.dtype


def _fold_depth_to_space(x: Array, block: int) -> Array:
    n, h, w, _ = x.shape
    return x.reshape(n, h, w, block, -1).swapaxes(2, 3).reshape(n, h * block, w * block, -1)


def _fold_space_to_depth(x: Array, block: int) -> Array:
    n, h, w = x.shape[0], x.shape[1] // block, x.shape[2] // block
    return x.reshape(n, h, block, w, -1).swapaxes(2, 3).reshape(n, h, w, -1)


def _space_to_batch(x: Value, blocks: Pair, pads: tuple[Pair, Pair]) -> Result:
    n, h, w, c = x.shape
    (rows, row_rest), (columns, column_rest) = (
        divmod(size + sum(pad), block)
        for size, pad, block in zip((h, w), pads, blocks, strict=True)
    )
    _require(not row_rest and not column_rest, "the block size does not suit shape {}", x.shape)
    return (n * prod(blocks), rows, columns, c), x.dtype


def _batch_to_space(x: Value, blocks: Pair) -> Result:
    n, h, w, c = x.shape
    _require(n % prod(blocks) == 0, "the block size does not suit shape {}", x.shape)
    return (n // prod(blocks), h * blocks[0], w * blocks[1], c), x.dtype


def _same(x: Value, *_: Value, **__: Any) -> Result:
    return x.shape, x.dtype


reshape = OpDef("reshape", _reshape, lambda x, shape: x.reshape(shape), moves=True)
transpose = OpDef("transpose", _transpose, lambda x, axes: x.transpose(axes), moves=True)
slice_ = OpDef(
    "slice",
    lambda x, ranges: (tuple(map(len, ranges)), x.dtype),
    lambda x, ranges: x[as_slices(ranges)],
    moves=True,
)
concat = OpDef("concat", _concat, lambda *parts, axis: np.concatenate(parts, axis))
pad = OpDef("pad", _pad, _fold_pad, moves=True)
tile = OpDef("tile", _tile, _fold_tile, moves=True)
gather = OpDef("gather", _gather, lambda x, at, axis: np.take(x, at, axis), moves=True)
depth_to_space = OpDef("depth_to_space", _depth_to_space, _fold_depth_to_space, moves=True)
space_to_depth = OpDef("space_to_depth", _space_to_depth, _fold_space_to_depth, moves=True)
space_to_batch = OpDef("space_to_batch", _space_to_batch, moves=True)
batch_to_space = OpDef("batch_to_space", _batch_to_space, moves=True)
channel_shuffle = OpDef("channel_shuffle", _same, moves=True)


def _reduction(name: str, fold: Callable[..., Any], kinds: str, moves: bool = False) -> OpDef:
    def infer(x: Value, axes: Shape) -> Result:
        _require(x.dtype.kind in kinds, f"{name} cannot take {x.dtype}")
        return tuple([1 if axis in axes else n for axis, n in enumerate(x.shape)]), x.dtype

    return OpDef(name, infer, lambda x, axes: fold(x, axes, keepdims=True), moves=moves)


def _arg_reduction(name: str, fold: Callable[..., Any]) -> OpDef:
    return OpDef(
        name,
        lambda x, axis: ((*x.shape[:axis], 1, *x.shape[axis + 1 :]), I32),
        lambda x, axis: fold(x, axis, keepdims=True),
    )


def _mean(x: Array, axes: Shape, keepdims: bool) -> Array:
    """numpy's own warns of an empty axis."""
    return x.sum(axes, np.float64, keepdims=keepdims) / prod(x.shape[axis] for axis in axes)


def _top_k(x: Value, k: int, **_: Any) -> list[Result]:
    _require(0 <= k <= x.shape[-1], f"shape {{}} has no top {k}", x.shape)
    return [((*x.shape[:-1], k), x.dtype), ((*x.shape[:-1], k), I32)]


def _fold_top_k(x: Array, k: int) -> list[Array]:
    order = (x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable"))[..., ::-1][..., :k]
    return [np.take_along_axis(x, order, -1), order]


reduce_sum = _reduction("reduce_sum", np.sum, "fiu")
reduce_mean = _reduction("reduce_mean", _mean, "f")
reduce_prod = _reduction("reduce_prod", np.prod, "fiu")
reduce_max = _reduction("reduce_max", np.max, "fiu", moves=True)
reduce_min = _reduction("reduce_min", np.min, "fiu", moves=True)
reduce_any = _reduction("reduce_any", np.any, "b")
reduce_all = _reduction("reduce_all", np.all, "b")
argmax = _arg_reduction("argmax", np.argmax)
argmin = _arg_reduction("argmin", np.argmin)
top_k = OpDef("top_k", _top_k, _fold_top_k, moves=True)
REDUCTIONS = (reduce_sum, reduce_mean, reduce_prod, reduce_max, reduce_min, reduce_any, reduce_all)


def _fold_log_softmax(x: Array, axis: int) -> Array:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _dense(x: Value, weights: Value, bias: Value) -> Result:
    fits = weights.shape[1:] == x.shape[-1:] and bias.shape == weights.shape[:1]
    _require(fits, "weights {} and bias {} do not suit {}", weights.shape, bias.shape, x.shape)
    return (*x.shape[:-1], weights.shape[0]), F32


def _matmul(x: Value, y: Value) -> Result:
    _require(x.shape[-1] == y.shape[-2], "shapes {} and {} cannot be multiplied", x.shape, y.shape)
    return (*broadcast_shapes((x.shape[:-2], y.shape[:-2])), x.shape[-2], y.shape[-1]), F32


def _slid(x: Value, extent: Sequence[int], strides: Pair, pads: tuple[Pair, Pair]) -> Shape:
    _require(x.rank == 4 and x.dtype == F32, "shape {} is not that of a float image", x.shape)
    _require(min(*extent, *strides) > 0, "windows and strides must be positive")
    _require(min(*pads[0], *pads[1]) >= 0, "padding must not be negative")
    rows = (x.shape[1] + sum(pads[0]) - extent[0]) // strides[0] + 1
    columns = (x.shape[2] + sum(pads[1]) - extent[1]) // strides[1] + 1
    _require(rows > 0 and columns > 0, "window {} is larger than image {}", tuple(extent), x.shape)
    return x.shape[0], rows, columns


def dilated(kernel: Sequence[int], dilations: Pair) -> Pair:
    return (kernel[0] - 1) * dilations[0] + 1, (kernel[1] - 1) * dilations[1] + 1


def _conv(
    x: Value, weights: Value, bias: Value, strides: Pair, pads: tuple[Pair, Pair], dilations: Pair
) -> Result:
    filters, rows, columns, depth = weights.shape
    groups, rest = divmod(x.shape[-1], depth)
    fits = groups and not rest and filters % groups == 0 and bias.shape == (filters,)
    _require(fits, "weights {} and bias {} do not suit {}", weights.shape, bias.shape, x.shape)
    _require(min(dilations) > 0, "dilations must be positive")
    return (*_slid(x, dilated((rows, columns), dilations), strides, pads), filters), F32


def _depthwise_conv(
    x: Value, weights: Value, _: Value, strides: Pair, pads: tuple[Pair, Pair], dilations: Pair
) -> Result:
    return (*_slid(x, dilated(weights.shape[1:3], dilations), strides, pads), weights.shape[3]), F32


def _conv_transpose(
    x: Value, weights: Value, bias: Value, strides: Pair, crops: tuple[Pair, Pair]
) -> Result:
    fits = x.rank == 4 and weights.shape[3:] == x.shape[3:] and bias.shape == weights.shape[:1]
    _require(fits, "weights {} and bias {} do not suit {}", weights.shape, bias.shape, x.shape)
    rows, columns = (
        (x.shape[1 + i] - 1) * strides[i] + weights.shape[1 + i] - sum(crops[i]) for i in (0, 1)
    )
    _require(min(rows, columns, *strides) > 0, "strides and the result's size must be positive")
    return (x.shape[0], rows, columns, weights.shape[0]), F32


def _pool(x: Value, window: Pair, strides: Pair, pads: tuple[Pair, Pair]) -> Result:
    return (*_slid(x, window, strides, pads), x.shape[3]), F32


def _resize(x: Value, rows: Sequence[float], columns: Sequence[float]) -> Result:
    n, _, _, c = x.shape
    return (n, len(rows), len(columns), c), x.dtype


def _fold_resize(x: Array, rows: Sequence[float], columns: Sequence[float]) -> Array:
    for axis, places in ((1, np.array(rows)), (2, np.array(columns))):
        below = np.floor(places).astype(int)
        share = (places - below).reshape(-1, *[1] * (3 - axis))
        low, high = x.take(below, axis), x.take(below + 1, axis, mode="clip")
        x = low + (high - low) * share if share.any() else low
    return x


softmax = OpDef("softmax", _same, lambda x, axis: np.exp(_fold_log_softmax(x, axis)))
log_softmax = OpDef("log_softmax", _same, _fold_log_softmax)
l2_normalize = OpDef("l2_normalize", _same)
local_response_norm = OpDef("local_response_norm", _same)
dense = OpDef("dense", _dense, lambda x, weights, bias: x @ weights.T + bias)
matmul = OpDef("matmul", _matmul, np.matmul)
conv = OpDef("conv", _conv)
conv_transpose = OpDef("conv_transpose", _conv_transpose)
max_pool = OpDef("max_pool", _pool, moves=True)
average_pool = OpDef("average_pool", _pool)
l2_pool = OpDef("l2_pool", _pool)
resize_linear = OpDef("resize_linear", _resize, _fold_resize)
resize_nearest = OpDef("resize_nearest", _resize, _fold_resize, moves=True)


def _recurrent(gates: int) -> Callable[..., list[Result]]:
    def infer(
        x: Value, weights: Value, recurrent: Value, bias: Value, *states: Value, **_: Any
    ) -> list[Result]:
        (steps, batch, depth), units = x.shape, recurrent.shape[1]
        rows = gates * units
        found = [v.shape for v in (weights, recurrent, bias, *states)]
        wanted = [(rows, depth), (rows, units), (rows,)] + [(batch, units)] * len(states)
        _require(found == wanted, "the weights or states do not suit shape {}", x.shape)
        return [((steps, batch, units), F32)] + [((batch, units), F32)] * (len(states) - 1)

    return infer


def _svdf(x: Value, _: Value, __: Value, bias: Value, state: Value, **___: Any) -> list[Result]:
    return [((x.shape[0], bias.size), F32), (state.shape, F32)]


def _roi_align(x: Value, boxes: Value, _: Value, size: Pair, **__: Any) -> Result:
    return (boxes.shape[0], *size, x.shape[3]), F32


def _detections(
    scores: Value, *_: Value, regular_nms: bool, max_detections: int, max_classes: int, **__: Any
) -> list[Result]:
    slots = (scores.shape[0], max_detections * (1 if regular_nms else max_classes))
    return [(slots, F32), ((*slots, 4), F32), (slots, I32), (slots[:1], I32)]


def _if(*_: Value, then: Graph, otherwise: Graph) -> list[Result]:
    return [(t.value.shape, t.value.dtype) for t in then.outputs]


def _while(*_: Value, condition: Graph, body: Graph) -> list[Result]:
    return [(t.value.shape, t.value.dtype) for t in body.outputs]


lstm = OpDef("lstm", _recurrent(gates=4))
rnn = OpDef("rnn", _recurrent(gates=1))
svdf = OpDef("svdf", _svdf)
roi_align = OpDef("roi_align", _roi_align)
detection_postprocess = OpDef("detection_postprocess", _detections)
if_ = OpDef("if", _if)
while_ = OpDef("while", _while)
# The lowering brings these three, in the shapes that NNAPI wants.
depthwise_conv = OpDef("depthwise_conv", _depthwise_conv)
lstm_step = OpDef("lstm_step", lambda *inputs, **_: [(inputs[-1].shape, F32)] * 2)
bidirectional_lstm = OpDef(
    "bidirectional_lstm", lambda x, *rest, **_: [((x.shape[0], *rest[-1].shape), F32)] * 2
)
# Stands for a node that was refused, so that the rest of the graph is still looked at.
opaque = OpDef("opaque", lambda *_, results, **__: list(results))
