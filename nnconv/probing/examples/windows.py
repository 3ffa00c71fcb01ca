"""Examples of convolutions and pools."""

from collections.abc import Iterator

from nnconv.probing.examples.common import IMAGE, IMAGES, WITH_LAYOUT, Example, Ladder, with_changes
from nnconv.spec.enums import Op, PaddingCode
from nnconv.spec.rows import Shape

CONVOLUTIONS = Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.GROUPED_CONV_2D, Op.TRANSPOSE_CONV_2D
POOLS = Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D, Op.L2_POOL_2D
_SAME, _VALID = int(PaddingCode.SAME), int(PaddingCode.VALID)
_EXPLICIT = dict.fromkeys(("pad_left", "pad_right", "pad_top", "pad_bottom"), 0)
_DILATED = {"dilation_width": 2, "dilation_height": 2}
_STRIDES = [{"stride_width": 2, "stride_height": 2}, {"stride_width": 1, "stride_height": 2}]


def _convolution(op: Op, x: Shape, window: Shape, channels: int = 2) -> Example:
    depth = x[3]
    if op is Op.DEPTHWISE_CONV_2D:
        return {"x": x, "filter": (1, *window, depth), "bias": (depth,), "depth_multiplier": 1}
    example: Example = {"x": x, "filter": (channels, *window, depth), "bias": (channels,)}
    if op is Op.GROUPED_CONV_2D:
        example |= {"filter": (channels, *window, max(depth // 2, 1)), "groups": min(depth, 2)}
    return example


def convolutions(op: Op) -> Iterator[Example]:
    padding = _EXPLICIT if op is Op.TRANSPOSE_CONV_2D else {"padding": _SAME}
    plain = _convolution(op, IMAGE, (1, 1))
    for x in (*IMAGES, (1, 2, 2, 256)):
        yield _convolution(op, x, (1, 1)) | padding
    yield _convolution(op, IMAGE, (1, 1), channels=64) | padding
    yield _convolution(op, IMAGE, (3, 3)) | padding
    for change in (*_STRIDES, {"per_channel": 1}, _DILATED):
        yield plain | padding | change
    if op is Op.TRANSPOSE_CONV_2D:
        yield plain | {"padding": _SAME, "output_shape": [1, 4, 4, 2]}
    else:
        yield plain | _EXPLICIT
        yield plain | _EXPLICIT | _DILATED


def _pool(x: Shape, window: Shape) -> Example:
    return {"x": x, "filter_height": window[0], "filter_width": window[1]}


def pools() -> list[Example]:
    examples = [_pool(x, (2, 2)) | {"padding": _SAME} for x in IMAGES]
    explicit = _pool(IMAGE, (2, 2)) | _EXPLICIT
    return [*with_changes(examples, *_STRIDES), explicit, explicit | WITH_LAYOUT]


def window_ladders(op: Op) -> list[Ladder]:
    """Rows, columns and squares, since a driver may limit each side and not the area."""

    def example(*window: int) -> Example:
        if op in POOLS:
            return _pool((1, *window, 1), window) | {"padding": _VALID}
        x = (1, *window, 4 if op is Op.GROUPED_CONV_2D else 1)
        if op is Op.TRANSPOSE_CONV_2D:
            return _convolution(op, (1, 2, 2, 1), window, channels=1) | _EXPLICIT
        return _convolution(op, x, window) | {"padding": _VALID}

    sides = (1, 3, 5, 7, 16, 64, 256)
    lengths = (*sides, 1024, 4096, 16384, 65536)
    return [
        Ladder(lambda n: example(1, n), lengths),
        Ladder(lambda n: example(n, 1), lengths),
        Ladder(lambda n: example(n, n), (*sides, 1024) if op in POOLS else sides),
    ]
