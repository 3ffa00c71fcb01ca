"""Operations that rearrange, cut, join or pad values. Where they can, they return views."""

from operator import itemgetter

import numpy as np

from nnconv.runtime.kernels.layout import in_layout, nhwc_shape, padded, transposed, whole_rows
from nnconv.runtime.kernels.quantized import (
    Unary,
    is_quantized,
    round_half_away,
    same_quantization,
    saturated,
    tabulated,
)
from nnconv.runtime.kernels.registry import Run, kernel
from nnconv.spec.enums import Op
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.operations.slicing import strided_ranges
from nnconv.spec.rows import Arguments


@kernel(Op.RESHAPE, Op.SQUEEZE, Op.EXPAND_DIMS, takes_half=True)
def reshape(a: Arguments, out: OperandType) -> Run:
    shape = out.shape
    return lambda x: x.reshape(shape)


@kernel(Op.TRANSPOSE, takes_half=True)
def transpose(a: Arguments, out: OperandType) -> Run:
    axes = a.perm or tuple(reversed(range(a.x.rank)))
    return lambda x: transposed(x, axes)


@kernel(Op.REVERSE, takes_half=True)
def reverse(a: Arguments, out: OperandType) -> Run:
    axes = a.axes
    return lambda x: np.flip(x, axes)


@kernel(Op.TILE, takes_half=True)
def tile(a: Arguments, out: OperandType) -> Run:
    multiples = a.multiples
    return lambda x: np.tile(x, multiples)


@kernel(Op.FILL, takes_half=True)
def fill(a: Arguments, out: OperandType) -> Run:
    value = a.fill
    return lambda: np.full(out.shape, value, out.dtype)


@kernel(Op.RANK, takes_half=True)
def rank(a: Arguments, out: OperandType) -> Run:
    return lambda x: np.array(x.ndim, np.int32)


@kernel(Op.SLICE, takes_half=True)
def slice_(a: Arguments, out: OperandType) -> Run:
    sizes = zip(a.begin, out.shape, strict=True)
    return itemgetter(tuple(slice(begin, begin + size) for begin, size in sizes))


@kernel(Op.STRIDED_SLICE, takes_half=True)
def strided_slice(a: Arguments, out: OperandType) -> Run:
    shape = out.shape
    index = tuple(slice(r.start, None if r.stop < 0 else r.stop, r.step) for r in strided_ranges(a))
    return itemgetter(index) if len(shape) == len(index) else lambda x: x[index].reshape(shape)


@kernel(Op.SPLIT, several=True, takes_half=True)
def split(a: Arguments, *outs: OperandType) -> Run:
    axis = a.axis % a.x.rank
    before, size = (slice(None),) * axis, outs[0].shape[axis]
    parts = [(*before, slice(n * size, (n + 1) * size)) for n in range(len(outs))]
    return lambda x: [x[part] for part in parts]


@kernel(Op.PACK, takes_half=True)
def pack(a: Arguments, out: OperandType) -> Run:
    axis = a.axis
    return lambda *xs: np.stack(xs, axis)


@kernel(Op.CONCATENATION, takes_half=True)
def concatenation(a: Arguments, out: OperandType) -> Run:
    axis = a.axis
    short_rows = axis == out.rank - 1 and all(1 < t.shape[-1] <= 32 for t in a.xs)

    def join_rows(*xs: Array) -> Array:
        result, start = np.empty(out.shape, out.dtype), 0
        for x in xs:
            part = result[..., start : start + x.shape[-1]]
            whole_rows(part)[...] = whole_rows(x if x.strides[-1] == x.itemsize else x.copy())
            start += x.shape[-1]
        return result

    join = join_rows if short_rows and out.nbytes >= 2**16 else lambda *xs: np.concatenate(xs, axis)
    if all(same_quantization(t, out) for t in a.xs):
        return join
    rescalers = [_concatenation_rescaler(t, out) for t in a.xs]
    return lambda *xs: join(*(rescale(x) for rescale, x in zip(rescalers, xs, strict=True)))


def _concatenation_rescaler(t: OperandType, out: OperandType) -> Unary:
    """Android computes this one in float32, on unsigned values."""
    if same_quantization(t, out):
        return lambda x: x
    unsigned = 128 if t.dtype == np.int8 else 0
    ratio = np.float32(t.scale) * (1 / np.float32(out.scale))

    def rescale(x: Array) -> Array:
        steps = (x.astype(np.float32) + unsigned) * ratio - (t.zero_point + unsigned) * ratio
        return saturated(round_half_away(steps) + out.zero_point, out)

    return tabulated(rescale, t)


@kernel(Op.PAD, Op.PAD_V2, takes_half=True)
def pad(a: Arguments, out: OperandType) -> Run:
    paddings, value = a.paddings, a.fill if a.op == Op.PAD_V2 else out.zero_point
    if is_quantized(out):
        value = np.array(value).astype(out.dtype).item()
    return lambda x: padded(x, paddings, value)


@kernel(Op.MIRROR_PAD, takes_half=True)
def mirror_pad(a: Arguments, out: OperandType) -> Run:
    paddings = a.paddings
    return lambda x: np.pad(x, paddings, "symmetric" if a.mode else "reflect")


@kernel(Op.CHANNEL_SHUFFLE, takes_half=True)
def channel_shuffle(a: Arguments, out: OperandType) -> Run:
    shape, axis = out.shape, a.axis % a.x.rank
    grouped = (-1, a.groups, shape[axis] // a.groups, *shape[axis + 1 :])
    axes = (0, 2, 1, *range(3, len(grouped)))
    return lambda x: transposed(x.reshape(grouped), axes).reshape(shape)


@kernel(Op.DEPTH_TO_SPACE, Op.SPACE_TO_DEPTH, takes_half=True)
def depth_and_space(a: Arguments, out: OperandType) -> Run:
    (batch, height, width, _), shape = nhwc_shape(a.x, a.nchw), nhwc_shape(out, a.nchw)
    if a.op == Op.DEPTH_TO_SPACE:
        blocks = (batch * height, width, a.block, -1)
    else:
        blocks = (batch * shape[1], a.block, shape[2], -1)
    return in_layout(lambda x: x.reshape(blocks).swapaxes(1, 2).reshape(shape), a.nchw)


@kernel(Op.BATCH_TO_SPACE_ND, takes_half=True)
def batch_to_space(a: Arguments, out: OperandType) -> Run:
    blocks, shape = (*a.block, -1, *nhwc_shape(a.x, a.nchw)[1:]), nhwc_shape(out, a.nchw)
    return in_layout(lambda x: x.reshape(blocks).transpose(2, 3, 0, 4, 1, 5).reshape(shape), a.nchw)


@kernel(Op.SPACE_TO_BATCH_ND, takes_half=True)
def space_to_batch(a: Arguments, out: OperandType) -> Run:
    _, height, width, channels = shape = nhwc_shape(out, a.nchw)
    blocks = (-1, height, a.block[0], width, a.block[1], channels)
    paddings = ((0, 0), *a.paddings)

    def run(x: Array) -> Array:
        cells = padded(x, paddings, out.zero_point).reshape(blocks)
        return cells.transpose(2, 4, 0, 1, 3, 5).reshape(shape)

    return in_layout(run, a.nchw)
