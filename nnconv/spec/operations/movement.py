"""Operations that reshape, reorder, join or pad tensors."""

from collections.abc import Sequence
from math import prod

from nnconv.spec.enums import Op
from nnconv.spec.graph import TENSOR_CODES
from nnconv.spec.operand_types import ZERO_POINTS
from nnconv.spec.operations.common import (
    ALL_POSITIVE,
    AXES_OF_X,
    AXIS_OF_X,
    EIGHT_BIT,
    FL1,
    FL2,
    FL3,
    FL4,
    FL6,
    FL7,
    I32,
    INT32,
    NO_NEGATIVE_PAIR,
    NOT_NEGATIVE,
    PADS_WITH_ZERO_POINT,
    POSITIVE,
    UP_TO_4,
    Types,
    entry_for_each_axis,
    floats,
    numbers,
    one_of,
    reals,
    replaced,
    same_quantization,
    scalar_for,
)
from nnconv.spec.rows import (
    ANY_RANK,
    Arguments,
    Constraint,
    Enforcement,
    Input,
    Need,
    Ranks,
    Row,
    Rule,
    Shape,
    Stage,
    T,
    kept,
    needs,
    operation,
    output,
    pairs,
    require,
    same_as,
    scalar,
    tensor,
    vector,
)

_REFLECT, _SYMMETRIC = 0, 1
_KEPT_OR_REFUSED = kept("x", Enforcement.REFUSED_WHEN_ADDED)
_SAME_RANK = require(
    "the output has the rank of x",
    lambda a: len({a.inputs[0].type.rank, a.output.rank} - {0}) <= 1,
    Stage.ADD,
)


def _reshaped(a: Arguments) -> Shape:
    count, known = prod(a.x.shape), prod(size for size in a.shape if size != -1)
    if min(a.shape) >= -1 and known:
        shape = tuple(count // known if size == -1 else size for size in a.shape)
        if prod(shape) == count and a.shape.count(-1) <= 1:
            return shape
    raise a.violation("shape has as many elements as x, and at most one -1")


def _squeezed(a: Arguments) -> Shape:
    ones = {axis for axis, size in enumerate(a.x.shape) if size == 1}
    axes = ones if a.axes is None else {axis % a.x.rank for axis in a.axes}
    if not axes <= ones:
        raise a.violation("axes have size 1 in x")
    return tuple(size for axis, size in enumerate(a.x.shape) if axis not in axes) or (1,)


def _inserted(shape: Shape, axis: int, size: int) -> Shape:
    axis %= len(shape) + 1
    return (*shape[:axis], size, *shape[axis:])


def _permutation(a: Arguments) -> Shape:
    return (1, 0) if a.perm is None else a.perm


def _concatenated(a: Arguments) -> Shape:
    first = a.xs[0]
    others = replaced(first.shape, a.axis)
    if any(x.rank != first.rank or replaced(x.shape, a.axis) != others for x in a.xs):
        raise a.violation("xs differ in size only along axis")
    return replaced(first.shape, a.axis, sum(x.shape[a.axis] for x in a.xs))


def _packable(a: Arguments) -> bool:
    ranks = {x.rank + 1 for x in a.xs if x.rank} | {a.output.rank}
    return len(ranks - {0}) <= 1 and all(same_quantization(x, a.output) for x in a.xs)


def _padded(a: Arguments) -> Shape:
    return tuple(size + sum(pair) for size, pair in zip(a.x.shape, a.paddings, strict=True))


_PADS_EVERY_AXIS = require(
    "paddings has a row for each axis of x", lambda a: len(a.paddings) == a.x.rank
)


def _pad(code: Op, types: Types, more: Sequence[Input], rules: Sequence[Rule | Need]) -> Row:
    return operation(
        code,
        types=types,
        inputs=[tensor("x", rank=UP_TO_4), pairs("paddings", NO_NEGATIVE_PAIR), *more],
        outputs=[output(_padded, quant=kept())],
        rules=[_PADS_EVERY_AXIS, *rules],
    )


def _known_paddings_fit(a: Arguments) -> bool:
    x, paddings = (operand.type for operand in a.inputs[:2])
    if not paddings.shape:
        return True
    rows, columns = paddings.shape
    return columns in (0, 2) and (rows in (0, x.rank) or not x.rank)


ROWS = [
    operation(
        Op.RESHAPE,
        types={**reals(FL1), I32: FL6},
        inputs=[tensor("x", rank=UP_TO_4), vector("shape", rank=ANY_RANK)],
        outputs=[output(_reshaped, quant=kept())],
        rules=[require("shape has at most 4 sizes", lambda a: len(a.shape) <= 4, Stage.STRICT)],
    ),
    operation(
        Op.SQUEEZE,
        types=reals(FL2),
        inputs=[tensor("x", rank=UP_TO_4), vector("axes", omittable=True)],
        outputs=[output(_squeezed, quant=kept())],
        rules=[
            AXES_OF_X,
            require("axes is a vector even if omitted", lambda a: a.inputs[1].type.rank <= 1),
        ],
    ),
    operation(
        Op.EXPAND_DIMS,
        types=numbers(FL3),
        inputs=[tensor("x"), scalar("axis")],
        outputs=[output(lambda a: _inserted(a.x.shape, a.axis, 1), quant=kept())],
        rules=[
            require("axis is within or just past x", lambda a: -a.x.rank - 1 <= a.axis <= a.x.rank)
        ],
    ),
    operation(
        Op.TRANSPOSE,
        types=reals(FL2),
        inputs=[tensor("x", rank=UP_TO_4), vector("perm", omittable=True)],
        outputs=[output(lambda a: tuple(a.x.shape[i] for i in _permutation(a)), quant=kept())],
        rules=[
            require(
                "perm orders the axes of x, or is absent for a matrix",
                lambda a: sorted(_permutation(a)) == list(range(a.x.rank)),
            )
        ],
        takes_empty=True,
    ),
    operation(
        Op.CHANNEL_SHUFFLE,
        types=reals(FL3),
        inputs=[tensor("x", rank=UP_TO_4), scalar("groups", INT32, POSITIVE), scalar("axis")],
        outputs=[output(same_as("x"), quant=kept())],
        rules=[
            AXIS_OF_X,
            require("groups divides x along axis", lambda a: a.x.shape[a.axis] % a.groups == 0),
        ],
    ),
    operation(
        Op.REVERSE,
        types=numbers(FL7),
        inputs=[tensor("x", rank=Ranks(1, 8)), vector("axes")],
        outputs=[output(same_as("x"), quant=_KEPT_OR_REFUSED)],
        rules=[
            require(
                "axes has one entry",
                lambda a: a.inputs[1].type.shape in ((), (0,), (1,)),
                Stage.ADD,
            ),
            _SAME_RANK,
            require("axes counts an axis of x from 0", lambda a: 0 <= a.axes[0] < a.x.rank),
        ],
    ),
    operation(
        Op.CONCATENATION,
        types=reals(FL1),
        main="xs",
        inputs=[tensor("xs", rank=UP_TO_4, repeated=True), scalar("axis", INT32, NOT_NEGATIVE)],
        outputs=[output(_concatenated)],
        rules=[
            require("axis is an axis of xs", lambda a: a.axis < a.xs[0].rank),
            # Beyond this Android's rescaled values overflow an int32.
            require(
                "the scales of xs are at most 2^23 times the output's",
                lambda a: all(x.scale <= 2**23 * a.output.scale for x in a.xs),
                Stage.STRICT,
            ),
            needs(
                FL3,
                "one of xs differs from the output in scale or zero point",
                lambda a: not all(same_quantization(x, a.output) for x in a.xs),
            ),
        ],
        takes_empty=True,
    ),
    operation(
        Op.PACK,
        types=numbers(FL6),
        main="xs",
        inputs=[scalar("axis", INT32, NOT_NEGATIVE), tensor("xs", repeated=True)],
        outputs=[
            output(
                lambda a: _inserted(a.xs[0].shape, a.axis, len(a.xs)),
                quant=kept("xs", Enforcement.REFUSED_WHEN_ADDED),
            )
        ],
        rules=[
            require(
                "xs have the scale and zero point of the output, and one axis less",
                _packable,
                Stage.ADD,
            ),
            require("xs have one shape", lambda a: len({x.shape for x in a.xs}) == 1),
            require("axis is within or just past xs", lambda a: a.axis <= a.xs[0].rank),
        ],
    ),
    operation(
        Op.TILE,
        types=numbers(FL3),
        inputs=[tensor("x"), vector("multiples", ALL_POSITIVE)],
        outputs=[
            output(lambda a: tuple(map(prod, zip(a.x.shape, a.multiples, strict=True))), T, kept())
        ],
        rules=[entry_for_each_axis("multiples")],
    ),
    _pad(Op.PAD, reals(FL2), [], [PADS_WITH_ZERO_POINT]),
    _pad(
        Op.PAD_V2,
        reals(FL3),
        [scalar("fill", scalar_for)],
        [
            require(
                "fill is a value that x can hold",
                lambda a: a.x.code not in EIGHT_BIT or a.fill in ZERO_POINTS[a.x.code],
                Stage.STRICT,
            )
        ],
    ),
    operation(
        Op.MIRROR_PAD,
        types=numbers(FL7),
        inputs=[
            tensor("x"),
            pairs("paddings", NO_NEGATIVE_PAIR, Stage.ADD),
            scalar("mode", INT32, one_of(_REFLECT, _SYMMETRIC)),
        ],
        outputs=[output(_padded, quant=_KEPT_OR_REFUSED)],
        rules=[
            require("paddings has a pair for each axis of x", _known_paddings_fit, Stage.ADD),
            _SAME_RANK,
            require(
                "x has enough cells to mirror paddings in this mode",
                lambda a: all(
                    max(pair) <= size - (a.mode == _REFLECT)
                    for size, pair in zip(a.x.shape, a.paddings, strict=True)
                ),
            ),
        ],
    ),
    operation(
        Op.FILL,
        types={**floats(FL4), I32: FL4},
        main="output",
        inputs=[
            vector("shape", Constraint("has no negative size", lambda shape: min(shape) >= 0)),
            scalar("fill", scalar_for, may_vary=True),
        ],
        outputs=[output(lambda a: a.shape)],
    ),
    operation(
        Op.RANK,
        types=dict.fromkeys(sorted(TENSOR_CODES), FL4),
        inputs=[tensor("x")],
        outputs=[output("", INT32)],
    ),
]
