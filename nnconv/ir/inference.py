"""The shape and type of each op's result, from its inputs and attributes."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from nnconv.errors import ModelError
from nnconv.ir.axes import dilated
from nnconv.ir.graph import Graph, Result
from nnconv.ir.types import (
    BOOL,
    F32,
    I32,
    DType,
    ImagePads,
    Pair,
    Quant,
    Shape,
    broadcast_shapes,
    is_permutation,
)
from nnconv.ir.value import Value


def _require(holds: object, fault: str, *shapes: Shape) -> None:
    if not holds:
        raise ModelError(fault.format(*map(list, shapes)))


def elementwise(name: str, kinds: str, dtype: DType | None) -> Callable[..., Result]:
    def infer(*inputs: Value, **_: Any) -> Result:
        first, last = inputs[0], inputs[-1]
        if first.dtype != last.dtype or first.dtype.kind not in kinds:
            raise ModelError(f"{name} cannot take {' and '.join(str(x.dtype) for x in inputs)}")
        alike = first.shape == last.shape
        shape = first.shape if alike else broadcast_shapes((first.shape, last.shape))
        return shape, first.dtype if dtype is None else dtype

    return infer


def gridded(x: Value, quant: Quant, dtype: DType) -> Result:
    if quant.axis is not None:
        fits = x.shape[quant.axis : quant.axis + 1] == (len(quant.scales),)
        _require(fits, "the number of scales does not suit shape {}", x.shape)
    return x.shape, dtype


def select(condition: Value, x: Value, y: Value) -> Result:
    _require(condition.dtype == BOOL and x.dtype == y.dtype, "select's operands differ in type")
    return broadcast_shapes((condition.shape, x.shape, y.shape)), x.dtype


def reshape(x: Value, shape: Shape) -> Result:
    fits = prod(shape) == x.size and min(shape, default=0) >= 0
    _require(fits, "shape {} cannot be reshaped to {}", x.shape, shape)
    return shape, x.dtype


def transpose(x: Value, axes: Shape) -> Result:
    _require(is_permutation(axes, x.rank), "{} is no permutation for {}", axes, x.shape)
    return tuple([x.shape[axis] for axis in axes]), x.dtype


def concat(*parts: Value, axis: int) -> Result:
    first = parts[0]
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for part in parts:
        others = part.shape[:axis], part.shape[axis + 1 :]
        fits = part.rank == first.rank and others == (before, after)
        _require(fits, "shapes {} and {} cannot be joined", first.shape, part.shape)
        _require(part.dtype == first.dtype, "tensors of different types cannot be joined")
    return (*before, sum([part.shape[axis] for part in parts]), *after), first.dtype


def pad(x: Value, pads: Sequence[Pair], **_: Any) -> Result:
    return tuple([n + sum(pair) for n, pair in zip(x.shape, pads, strict=True)]), x.dtype


def tile(x: Value, repeats: Shape) -> Result:
    _require(min(repeats) >= 0, "a tensor cannot be repeated {} times", repeats)
    return tuple([n * r for n, r in zip(x.shape, repeats, strict=True)]), x.dtype


def gather(x: Value, indices: Value, axis: int) -> Result:
    _require(indices.dtype.kind in "iu", "indices must be integers")
    return (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.dtype


def depth_to_space(x: Value, block: int) -> Result:
    n, h, w, c = x.shape
    _require(block > 0 and c % block**2 == 0, "the block size does not suit shape {}", x.shape)
    return (n, h * block, w * block, c // block**2), x.dtype


def space_to_depth(x: Value, block: int) -> Result:
    n, h, w, c = x.shape
    fits = block > 0 and h % block == w % block == 0
    _require(fits, "the block size does not suit shape {}", x.shape)
    return (n, h // block, w // block, c * block**2), x.dtype


def space_to_batch(x: Value, blocks: Pair, pads: ImagePads) -> Result:
    n, h, w, c = x.shape
    (rows, row_rest), (columns, column_rest) = (
        divmod(size + sum(pad), block)
        for size, pad, block in zip((h, w), pads, blocks, strict=True)
    )
    _require(not row_rest and not column_rest, "the block size does not suit shape {}", x.shape)
    return (n * prod(blocks), rows, columns, c), x.dtype


def batch_to_space(x: Value, blocks: Pair) -> Result:
    n, h, w, c = x.shape
    _require(n % prod(blocks) == 0, "the block size does not suit shape {}", x.shape)
    return (n // prod(blocks), h * blocks[0], w * blocks[1], c), x.dtype


def same(x: Value, *_: Value, **__: Any) -> Result:
    return x.shape, x.dtype


def reduction(name: str, kinds: str) -> Callable[..., Result]:
    def infer(x: Value, axes: Shape) -> Result:
        _require(x.dtype.kind in kinds, f"{name} cannot take {x.dtype}")
        return tuple([1 if axis in axes else n for axis, n in enumerate(x.shape)]), x.dtype

    return infer


def arg_reduction(x: Value, axis: int) -> Result:
    return (*x.shape[:axis], 1, *x.shape[axis + 1 :]), I32


def top_k(x: Value, k: int, **_: Any) -> list[Result]:
    _require(0 <= k <= x.shape[-1], f"shape {{}} has no top {k}", x.shape)
    return [((*x.shape[:-1], k), x.dtype), ((*x.shape[:-1], k), I32)]


def dense(x: Value, weights: Value, bias: Value) -> Result:
    fits = weights.shape[1:] == x.shape[-1:] and bias.shape == weights.shape[:1]
    _require(fits, "weights {} and bias {} do not suit {}", weights.shape, bias.shape, x.shape)
    return (*x.shape[:-1], weights.shape[0]), F32


def matmul(x: Value, y: Value) -> Result:
    _require(x.shape[-1] == y.shape[-2], "shapes {} and {} cannot be multiplied", x.shape, y.shape)
    return (*broadcast_shapes((x.shape[:-2], y.shape[:-2])), x.shape[-2], y.shape[-1]), F32


def matmul_transposed(x: Value, y: Value) -> Result:
    return (*x.shape[:-1], y.shape[-2]), F32


def normalization(x: Value, **_: Any) -> Result:
    _require(x.is_float, f"a normalization cannot take {x.dtype}")
    return x.shape, F32


def attention(query: Value, key: Value, value: Value, *biases: Value, **_: Any) -> Result:
    shapes = query.shape, key.shape, value.shape
    heads, groups = prod(query.shape[-3:-2]), prod(key.shape[-3:-2])
    fits = query.rank == key.rank > 1 and key.shape[:-1] == value.shape[:-1]
    fits &= (query.shape[:-3], query.shape[-1:]) == (key.shape[:-3], key.shape[-1:])
    _require(
        fits and heads % (groups or 1) == 0, "queries {}, keys {} and values {} differ", *shapes
    )
    scores = (*query.shape[:-1], key.shape[-2])
    for bias in biases:
        fits = broadcast_shapes((scores, bias.shape)) == scores
        _require(fits, "mask {} does not suit scores {}", bias.shape, scores)
    return (*query.shape[:-1], value.shape[-1]), F32


def _slid(x: Value, extent: Sequence[int], strides: Pair, pads: ImagePads) -> Shape:
    _require(x.rank == 4 and x.dtype == F32, "shape {} is not that of a float image", x.shape)
    _require(min(*extent, *strides) > 0, "windows and strides must be positive")
    _require(min(*pads[0], *pads[1]) >= 0, "padding must not be negative")
    rows = (x.shape[1] + sum(pads[0]) - extent[0]) // strides[0] + 1
    columns = (x.shape[2] + sum(pads[1]) - extent[1]) // strides[1] + 1
    _require(rows > 0 and columns > 0, "window {} is larger than image {}", tuple(extent), x.shape)
    return x.shape[0], rows, columns


def conv(
    x: Value, weights: Value, bias: Value, strides: Pair, pads: ImagePads, dilations: Pair
) -> Result:
    filters, rows, columns, depth = weights.shape
    groups, rest = divmod(x.shape[-1], depth)
    fits = groups and not rest and filters % groups == 0 and bias.shape == (filters,)
    _require(fits, "weights {} and bias {} do not suit {}", weights.shape, bias.shape, x.shape)
    _require(min(dilations) > 0, "dilations must be positive")
    return (*_slid(x, dilated((rows, columns), dilations), strides, pads), filters), F32


def depthwise_conv(
    x: Value, weights: Value, _: Value, strides: Pair, pads: ImagePads, dilations: Pair
) -> Result:
    return (*_slid(x, dilated(weights.shape[1:3], dilations), strides, pads), weights.shape[3]), F32


def conv_transpose(
    x: Value, weights: Value, bias: Value, strides: Pair, crops: ImagePads
) -> Result:
    fits = x.rank == 4 and weights.shape[3:] == x.shape[3:] and bias.shape == weights.shape[:1]
    _require(fits, "weights {} and bias {} do not suit {}", weights.shape, bias.shape, x.shape)
    rows, columns = (
        (x.shape[1 + i] - 1) * strides[i] + weights.shape[1 + i] - sum(crops[i]) for i in (0, 1)
    )
    _require(min(rows, columns, *strides) > 0, "strides and the result's size must be positive")
    return (x.shape[0], rows, columns, weights.shape[0]), F32


def pool(x: Value, window: Pair, strides: Pair, pads: ImagePads) -> Result:
    return (*_slid(x, window, strides, pads), x.shape[3]), F32


def resize(x: Value, rows: Sequence[float], columns: Sequence[float]) -> Result:
    n, _, _, c = x.shape
    return (n, len(rows), len(columns), c), x.dtype


def recurrent(gates: int) -> Callable[..., list[Result]]:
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


def svdf(x: Value, _: Value, __: Value, bias: Value, state: Value, **___: Any) -> list[Result]:
    return [((x.shape[0], bias.size), F32), (state.shape, F32)]


def roi_align(x: Value, boxes: Value, _: Value, size: Pair, **__: Any) -> Result:
    return (boxes.shape[0], *size, x.shape[3]), F32


def detections(
    scores: Value, *_: Value, regular_nms: bool, max_detections: int, max_classes: int, **__: Any
) -> list[Result]:
    slots = (scores.shape[0], max_detections * (1 if regular_nms else max_classes))
    return [(slots, F32), ((*slots, 4), F32), (slots, I32), (slots[:1], I32)]


def if_(*_: Value, then: Graph, otherwise: Graph) -> list[Result]:
    return [(t.value.shape, t.value.dtype) for t in then.outputs]


def while_(*_: Value, condition: Graph, body: Graph) -> list[Result]:
    return [(t.value.shape, t.value.dtype) for t in body.outputs]
