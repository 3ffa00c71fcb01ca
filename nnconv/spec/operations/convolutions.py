"""Convolutions and pools."""

from collections.abc import Sequence

from nnconv.spec.enums import Op, OperandCode, PaddingCode
from nnconv.spec.operations.common import (
    ACTIVATION,
    BOUND_FITS,
    EIGHT_BIT,
    FL1,
    FL3,
    I32,
    INT32,
    NCHW,
    NOT_NEGATIVE,
    ONLY_BATCH_EMPTY,
    OPTIONAL_NCHW,
    PER_CHANNEL,
    POSITIVE,
    Types,
    floats,
    if_quantized,
    of_length,
    positive,
    product_scale_rules,
    reals,
)
from nnconv.spec.rows import (
    Arguments,
    Input,
    Need,
    Ranks,
    Row,
    Rule,
    Shape,
    Stage,
    kept,
    operation,
    output,
    require,
    scalar,
    tensor,
    vector,
)
from nnconv.spec.violation import Violation
from nnconv.spec.windows import as_nhwc, from_nhwc, window

_SIDES = ("pad_left", "pad_right", "pad_top", "pad_bottom")
_EXPLICIT = [scalar(side, INT32, NOT_NEGATIVE) for side in _SIDES]
_IMPLICIT = scalar("padding")
_STRIDES = positive("stride_width", "stride_height")
_DILATION = [
    scalar("dilation_width", INT32, POSITIVE, since=FL3, default=1),
    scalar("dilation_height", INT32, POSITIVE, since=FL3, default=1, with_previous=True),
]
_SCHEMES = (None, *PaddingCode)
# Android reads any other code as VALID.
_KNOWN_SCHEME = require("padding is SAME or VALID", lambda a: a.padding in _SCHEMES, Stage.STRICT)


def _both_forms(before: Sequence[Input], after: Sequence[Input]) -> list[list[Input]]:
    return [[*before, *padding, *_STRIDES, *after] for padding in (_EXPLICIT, [_IMPLICIT])]


def _filter_codes(main: OperandCode) -> tuple[OperandCode, ...]:
    return (main, PER_CHANNEL) if main in EIGHT_BIT else (main,)


def _tensors(stage: Stage = Stage.COMPUTE) -> list[Input]:
    return [
        tensor("x", rank=Ranks(4, 4, stage)),
        tensor("filter", _filter_codes, rank=Ranks(4, 4, stage)),
        tensor("bias", if_quantized(I32), rank=1),
    ]


def _channels(a: Arguments) -> int:
    return a.x.shape[1 if a.nchw else 3]


def _filter_rules(axis: int) -> list[Rule | Need]:
    """The rules of a convolution whose filter has its output channels on `axis`."""
    return [
        require(
            f"a per-channel filter has its scales on axis {axis}",
            lambda a: a.inputs[1].type.code != PER_CHANNEL or a.inputs[1].type.channel_axis == axis,
            Stage.ADD,
        ),
        ONLY_BATCH_EMPTY,
        require("filter is not empty", lambda a: 0 not in a.filter.shape),
        require(
            "bias has a value for each output channel of filter",
            lambda a: a.bias.shape[0] == a.filter.shape[axis],
        ),
        *product_scale_rules("filter"),
        require(
            "beside a per-channel filter, bias has scale 0",
            lambda a: a.filter.code != PER_CHANNEL or a.bias.scale == 0,
            Stage.STRICT,
        ),
        _KNOWN_SCHEME,
    ]


def _windowed_shape(a: Arguments, channels: int) -> Shape:
    batch, height, width, _ = as_nhwc(a.x.shape, a.nchw)
    geometry = window(a)
    (top, bottom), (left, right) = geometry.padding
    (rows, columns), (down, across) = geometry.extent, geometry.stride
    spare_rows, spare_columns = height + top + bottom - rows, width + left + right - columns
    if top >= rows or bottom >= rows or left >= columns or right >= columns:
        rule = "padding is smaller than the window"
    elif spare_rows <= -2 * down or spare_columns <= -2 * across:
        rule = "the window fits in the padded input"
    else:
        # Android's division rounds toward 0, so a window that nearly fits gives an empty output.
        shape = batch, max(spare_rows // down + 1, 0), max(spare_columns // across + 1, 0), channels
        return from_nhwc(shape, a.nchw)
    found = f"it spans {rows} × {columns} of {height} × {width} padded by {geometry.padding}"
    raise Violation(f"{a.op.name} requires that {rule}", found)


def _convolved_shape(a: Arguments) -> Shape:
    return _windowed_shape(a, a.bias.shape[0])


def _transposed_shape(a: Arguments) -> Shape:
    batch, *image, _ = as_nhwc(a.x.shape, a.nchw)
    size, stride, _, padding = window(a)
    height, width = ((image[i] - 1) * stride[i] + size[i] - sum(padding[i]) for i in (0, 1))
    if height <= 0 or width <= 0:
        raise a.violation("padding leaves something of what x and filter give")
    return from_nhwc((batch, height, width, a.bias.shape[0]), a.nchw)


def _pool(code: Op, types: Types) -> Row:
    return operation(
        code,
        types=types,
        forms=_both_forms(
            [tensor("x", rank=4)],
            [*positive("filter_width", "filter_height"), ACTIVATION, OPTIONAL_NCHW],
        ),
        outputs=[output(lambda a: _windowed_shape(a, _channels(a)), quant=kept())],
        rules=[ONLY_BATCH_EMPTY, _KNOWN_SCHEME, BOUND_FITS],
        takes_empty=True,
    )


_READS_EVERY_CHANNEL = require(
    "filter has as many input channels as x", lambda a: a.filter.shape[3] == _channels(a)
)

ROWS = [
    operation(
        Op.CONV_2D,
        types=reals(FL1),
        forms=_both_forms(_tensors(Stage.ADD), [ACTIVATION, OPTIONAL_NCHW, *_DILATION]),
        outputs=[output(_convolved_shape)],
        rules=[*_filter_rules(0), _READS_EVERY_CHANNEL],
        takes_empty=True,
    ),
    operation(
        Op.DEPTHWISE_CONV_2D,
        types=reals(FL1),
        forms=_both_forms(
            _tensors(), [scalar("depth_multiplier"), ACTIVATION, OPTIONAL_NCHW, *_DILATION]
        ),
        outputs=[output(_convolved_shape)],
        rules=[
            *_filter_rules(3),
            require("the first size of filter is 1", lambda a: a.filter.shape[0] == 1),
            require(
                "filter has depth_multiplier channels for each of x",
                lambda a: a.filter.shape[3] == a.depth_multiplier * _channels(a),
            ),
        ],
        takes_empty=True,
    ),
    operation(
        Op.GROUPED_CONV_2D,
        types=reals(FL3),
        forms=_both_forms(_tensors(), [scalar("groups", INT32, POSITIVE), ACTIVATION, NCHW]),
        outputs=[output(_convolved_shape)],
        rules=[
            *_filter_rules(0),
            require(
                "x has groups times the input channels of filter",
                lambda a: a.filter.shape[3] * a.groups == _channels(a),
            ),
            require(
                "groups divides the output channels of filter",
                lambda a: a.filter.shape[0] % a.groups == 0,
            ),
        ],
    ),
    operation(
        Op.TRANSPOSE_CONV_2D,
        types=reals(FL3),
        forms=[
            [*_tensors(), *padding, *_STRIDES, ACTIVATION, NCHW]
            for padding in (
                [_EXPLICIT[0], scalar("pad_right"), _EXPLICIT[2], scalar("pad_bottom")],
                [vector("output_shape", of_length(4)), _IMPLICIT],
            )
        ],
        outputs=[output(_transposed_shape)],
        rules=[
            *_filter_rules(0),
            _READS_EVERY_CHANNEL,
            require(
                "output_shape is the shape that x and filter give",
                lambda a: a.padding is None or a.output_shape == _transposed_shape(a),
                Stage.STRICT,
            ),
            # Android's reference device extends the output, which the API does not promise.
            require(
                "pad_right and pad_bottom are not negative",
                lambda a: a.padding is not None or min(a.pad_right, a.pad_bottom) >= 0,
                Stage.STRICT,
            ),
        ],
        takes_empty=True,
    ),
    _pool(Op.AVERAGE_POOL_2D, reals(FL1)),
    _pool(Op.MAX_POOL_2D, reals(FL1)),
    _pool(Op.L2_POOL_2D, floats(FL1)),
]
