"""Resizing, and moves between an image's space, depth and batch."""

from collections.abc import Callable, Sequence
from math import floor, isfinite, prod

from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.operations.common import (
    BOOL,
    FL1,
    FL2,
    FL3,
    FL4,
    INT32,
    NCHW,
    NO_NEGATIVE_PAIR,
    ONLY_BATCH_EMPTY,
    OPTIONAL_NCHW,
    PADS_WITH_ZERO_POINT,
    POSITIVE,
    U8,
    Types,
    float32,
    float_for,
    reals,
)
from nnconv.spec.rows import (
    Arguments,
    Constraint,
    Input,
    Need,
    Row,
    Rule,
    Shape,
    Stage,
    kept,
    needs,
    operation,
    output,
    pairs,
    require,
    scalar,
    tensor,
    vector,
)
from nnconv.spec.windows import as_nhwc, from_nhwc

_IMAGE = tensor("x", rank=4)
_BLOCK_SIZE = scalar("block", INT32, POSITIVE)
_BLOCK_SHAPE = vector(
    "block", Constraint("is two positive sizes", lambda block: len(block) == 2 and min(block) > 0)
)


def _image_operation(
    code: Op,
    types: Types,
    parameters: Sequence[Input],
    nhwc_shape: Callable[[Arguments, int, int, int, int], Shape],
    rules: Sequence[Rule | Need] = (),
    takes_empty: bool = False,
) -> Row:
    def shape(a: Arguments) -> Shape:
        return from_nhwc(nhwc_shape(a, *as_nhwc(a.x.shape, a.nchw)), a.nchw)

    return operation(
        code,
        types=types,
        inputs=[_IMAGE, *parameters],
        outputs=[output(shape, quant=kept())],
        rules=rules,
        takes_empty=takes_empty,
    )


def _size_or_scale(main: OperandCode) -> tuple[OperandCode, ...]:
    return INT32, float_for(main)


def _resized(a: Arguments, batch: int, height: int, width: int, channels: int) -> Shape:
    sizes = a.height, a.width
    if isinstance(a.width, float):
        sizes = float32(height * a.height), float32(width * a.width)
    if not all(isfinite(size) and size >= 1 for size in sizes):
        raise a.violation("width and height make x at least one pixel")
    return batch, floor(sizes[0]), floor(sizes[1]), channels


def _resize(code: Op, types: Types, layout: Input, rules: Sequence[Need] = ()) -> Row:
    return _image_operation(
        code,
        types,
        [
            scalar("width", _size_or_scale),
            scalar("height", _size_or_scale),
            layout,
            scalar("align_corners", BOOL, since=FL4, default=False),
            scalar("half_pixel_centers", BOOL, since=FL4, default=False),
        ],
        _resized,
        [
            require(
                "width and height are both sizes or both scales",
                lambda a: a.inputs[1].type.code == a.inputs[2].type.code,
                Stage.ADD,
            ),
            require(
                "align_corners and half_pixel_centers are not both set",
                lambda a: not (a.align_corners and a.half_pixel_centers),
            ),
            ONLY_BATCH_EMPTY,
            needs(FL3, "width and height are scales", lambda a: isinstance(a.width, float)),
            *rules,
        ],
        takes_empty=True,
    )


def _depth_to_space(a: Arguments, batch: int, height: int, width: int, channels: int) -> Shape:
    if channels % a.block**2:
        raise a.violation("the square of block divides the channels of x")
    return batch, height * a.block, width * a.block, channels // a.block**2


def _space_to_depth(a: Arguments, batch: int, height: int, width: int, channels: int) -> Shape:
    if height % a.block or width % a.block:
        raise a.violation("block divides the image in x")
    return batch, height // a.block, width // a.block, channels * a.block**2


def _batch_to_space(a: Arguments, batch: int, height: int, width: int, channels: int) -> Shape:
    if batch % prod(a.block):
        raise a.violation("the cells of block divide the batch of x")
    return batch // prod(a.block), height * a.block[0], width * a.block[1], channels


def _space_to_batch(a: Arguments, batch: int, height: int, width: int, channels: int) -> Shape:
    height, width = height + sum(a.paddings[0]), width + sum(a.paddings[1])
    if height % a.block[0] or width % a.block[1]:
        raise a.violation("block divides the image in x with its paddings")
    return batch * prod(a.block), height // a.block[0], width // a.block[1], channels


ROWS = [
    _resize(
        Op.RESIZE_BILINEAR,
        {**reals(FL1), U8: FL3},
        OPTIONAL_NCHW,
        # Earlier versions of the API give the two in the other order, and drivers differ.
        [needs(FL3, "width and height differ", lambda a: a.width != a.height)],
    ),
    _resize(Op.RESIZE_NEAREST_NEIGHBOR, reals(FL3), NCHW),
    _image_operation(Op.DEPTH_TO_SPACE, reals(FL1), [_BLOCK_SIZE, OPTIONAL_NCHW], _depth_to_space),
    _image_operation(Op.SPACE_TO_DEPTH, reals(FL1), [_BLOCK_SIZE, OPTIONAL_NCHW], _space_to_depth),
    _image_operation(
        Op.BATCH_TO_SPACE_ND, reals(FL2), [_BLOCK_SHAPE, OPTIONAL_NCHW], _batch_to_space
    ),
    _image_operation(
        Op.SPACE_TO_BATCH_ND,
        reals(FL2),
        [_BLOCK_SHAPE, pairs("paddings", NO_NEGATIVE_PAIR), OPTIONAL_NCHW],
        _space_to_batch,
        [require("paddings has 2 rows", lambda a: len(a.paddings) == 2), PADS_WITH_ZERO_POINT],
    ),
]
