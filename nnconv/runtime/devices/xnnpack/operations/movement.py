"""Operations that move elements, and the resizes."""

from math import prod

from nnconv.runtime.devices.xnnpack.graph import Graph, Tensor, Unsupported, constant
from nnconv.runtime.devices.xnnpack.operations.wrappers import (
    Translator,
    channels_last,
)
from nnconv.spec.enums import Op
from nnconv.spec.operand_types import ZERO_POINTS
from nnconv.spec.operations.slicing import strided_ranges
from nnconv.spec.rows import Arguments


def _copying(translator: Translator) -> Translator:
    """NNAPI copies bytes even into another encoding, which LiteRT would refuse or rescale."""

    def translate(g: Graph, a: Arguments, y: Tensor, x: Tensor, *rest: Tensor) -> Tensor:
        if not x.encodes_like(y):
            raise Unsupported("the output's scale or zero point differs from the input's")
        return translator(g, a, y, x, *rest)

    return translate


def _reshape(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    return g.reshape(x, y.shape)


def _channel_shuffle(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    axis = a.axis % x.rank
    before, after = prod(x.shape[:axis]), prod(x.shape[axis + 1 :])
    grouped = g.reshape(x, (before, a.groups, x.shape[axis] // a.groups, after))
    return g.reshape(g.transpose(grouped, (0, 2, 1, 3)), y.shape)


def _concatenation(g: Graph, a: Arguments, y: Tensor, *xs: Tensor) -> Tensor:
    parts = [x if x.encodes_like(y) else g.requantize(x, like=y) for x in xs]
    return g.concatenate(parts, a.axis)


def _pack(g: Graph, a: Arguments, y: Tensor, *xs: Tensor) -> Tensor:
    shape = (*y.shape[: a.axis], 1, *y.shape[a.axis + 1 :])
    return _concatenation(g, a, y, *(g.reshape(x, shape) for x in xs))


def _split(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> list[Tensor]:
    begin, parts = [0] * x.rank, []
    for _ in range(a.count):
        parts.append(g.slice(x, tuple(begin), y.shape))
        begin[a.axis] += y.shape[a.axis]
    return parts


def _slice(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    if a.begin is None:
        raise Unsupported("begin is not a constant")
    return g.slice(x, a.begin, y.shape)


def _strided_slice(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    ranges = strided_ranges(a)
    begin, shape = tuple(r.start for r in ranges), tuple(map(len, ranges))
    if all(r.step == 1 for r in ranges):
        part = g.slice(x, begin, shape)
    else:
        bounds = begin, [r.stop for r in ranges], [r.step for r in ranges]
        down_to_first = sum(1 << axis for axis, r in enumerate(ranges) if r.stop < 0)
        part = g.emit(
            "STRIDED_SLICE", x.like(shape), x, *map(constant, bounds), endMask=down_to_first
        )
    return part if part.shape == y.shape else g.reshape(part, y.shape)


def _pad_v2(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    if not x.is_8_bit:
        return g.pad(x, a.paddings, a.fill)
    if a.fill not in ZERO_POINTS[a.x.code]:
        raise Unsupported("fill is out of range")
    return g.pad(x, a.paddings, a.fill - a.x.zero_point + x.zero_point)


def _resize(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    corners = {"alignCorners": a.align_corners, "halfPixelCenters": a.half_pixel_centers}
    return g.emit(a.op.name, y, x, constant(y.shape[1:3]), **corners)


def _depth_move(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    return g.emit(a.op.name, y, x, blockSize=a.block)


def _batch_move(g: Graph, a: Arguments, y: Tensor, x: Tensor) -> Tensor:
    margins = a.paddings if a.op == Op.SPACE_TO_BATCH_ND else ((0, 0), (0, 0))
    return g.emit(a.op.name, y, x, constant(a.block), constant(margins))


TRANSLATORS: dict[Op, Translator] = {
    **dict.fromkeys((Op.RESHAPE, Op.SQUEEZE, Op.EXPAND_DIMS), _reshape),
    Op.TRANSPOSE: lambda g, a, y, x: g.transpose(x, a.perm or (1, 0)),
    Op.CHANNEL_SHUFFLE: _channel_shuffle,
    Op.REVERSE: lambda g, a, y, x: g.emit("REVERSE_V2", y, x, constant(a.axes)),
    Op.TILE: lambda g, a, y, x: g.emit("TILE", y, x, constant(a.multiples)),
    Op.CONCATENATION: _concatenation,
    Op.PACK: _pack,
    Op.SPLIT: _split,
    Op.SLICE: _copying(_slice),
    Op.STRIDED_SLICE: _copying(_strided_slice),
    Op.GATHER: _copying(lambda g, a, y, x, at: g.emit("GATHER", y, x, at, axis=a.axis % x.rank)),
    Op.EMBEDDING_LOOKUP: lambda g, a, y, at, x: g.emit("GATHER", y, x, at),
    Op.PAD: lambda g, a, y, x: g.pad(x, a.paddings),
    Op.PAD_V2: _pad_v2,
    Op.MIRROR_PAD: lambda g, a, y, x: g.emit("MIRROR_PAD", y, x, constant(a.paddings), mode=a.mode),
    **dict.fromkeys((Op.RESIZE_BILINEAR, Op.RESIZE_NEAREST_NEIGHBOR), channels_last(_resize)),
    **dict.fromkeys((Op.DEPTH_TO_SPACE, Op.SPACE_TO_DEPTH), channels_last(_depth_move)),
    **dict.fromkeys((Op.BATCH_TO_SPACE_ND, Op.SPACE_TO_BATCH_ND), channels_last(_batch_move)),
}
