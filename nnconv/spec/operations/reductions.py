"""Operations that reduce or rank along axes."""

from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.operations.common import (
    AXES_OF_X,
    AXIS_OF_X,
    B8,
    BOOL,
    FL2,
    FL3,
    I32,
    INT32,
    POSITIVE,
    UP_TO_4,
    Types,
    floats,
    numbers,
    reals,
    replaced,
)
from nnconv.spec.rows import (
    Arguments,
    Row,
    Shape,
    kept,
    operation,
    output,
    require,
    scalar,
    tensor,
    vector,
)


def _reduced_shape(a: Arguments) -> Shape:
    axes = {axis % a.x.rank for axis in a.axes}
    if a.keep_dims > 0:
        return tuple(1 if axis in axes else size for axis, size in enumerate(a.x.shape))
    return tuple(size for axis, size in enumerate(a.x.shape) if axis not in axes) or (1,)


def _reduction(code: Op, types: Types, flag: OperandCode = BOOL) -> Row:
    return operation(
        code,
        types=types,
        inputs=[tensor("x", rank=UP_TO_4), vector("axes"), scalar("keep_dims", flag)],
        outputs=[output(_reduced_shape, quant=kept())],
        rules=[AXES_OF_X],
    )


def _index_of_extreme(code: Op) -> Row:
    return operation(
        code,
        types=numbers(FL3),
        inputs=[tensor("x"), scalar("axis")],
        outputs=[output(lambda a: replaced(a.x.shape, a.axis) or (1,), I32)],
        rules=[AXIS_OF_X],
    )


def _top_shape(a: Arguments) -> Shape:
    return replaced(a.x.shape, -1, a.k)


ROWS = [
    _reduction(Op.MEAN, reals(FL2), flag=INT32),
    _reduction(Op.REDUCE_MAX, reals(FL3)),
    _reduction(Op.REDUCE_MIN, reals(FL3)),
    _reduction(Op.REDUCE_SUM, floats(FL3)),
    _reduction(Op.REDUCE_PROD, floats(FL3)),
    _reduction(Op.REDUCE_ALL, {B8: FL3}),
    _reduction(Op.REDUCE_ANY, {B8: FL3}),
    _index_of_extreme(Op.ARGMAX),
    _index_of_extreme(Op.ARGMIN),
    operation(
        Op.TOPK_V2,
        types=numbers(FL3),
        inputs=[tensor("x"), scalar("k", INT32, POSITIVE)],
        outputs=[
            output(_top_shape, quant=kept(), name="values"),
            output(_top_shape, I32, name="indices"),
        ],
        rules=[require("k is at most the last size of x", lambda a: a.k <= a.x.shape[-1])],
    ),
]
