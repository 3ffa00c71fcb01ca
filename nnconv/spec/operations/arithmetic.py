"""Elementwise arithmetic, comparisons and logic."""

from collections.abc import Sequence

from nnconv.spec.enums import FuseCode, Op
from nnconv.spec.operations.common import (
    ACTIVATION,
    B8,
    BOUND_FITS,
    EIGHT_BIT,
    FL1,
    FL2,
    FL3,
    FL4,
    FL7,
    I8,
    I32,
    U8,
    UP_TO_4,
    Types,
    broadcast,
    float32,
    floats,
    numbers,
    reals,
)
from nnconv.spec.rows import (
    ANY_RANK,
    Ranks,
    Row,
    Rule,
    Stage,
    T,
    TypeRule,
    operation,
    output,
    require,
    same_as,
    tensor,
)


def _fused(code: Op, types: Types, rules: Sequence[Rule] = ()) -> Row:
    return operation(
        code,
        types={**types, I32: FL4},
        inputs=[tensor("x", rank=UP_TO_4), tensor("y", rank=UP_TO_4), ACTIVATION],
        outputs=[output(broadcast("x", "y"))],
        rules=[
            require(
                "an int32 x has no activation",
                lambda a: a.x.code != I32 or a.activation == FuseCode.NONE,
            ),
            BOUND_FITS,
            *rules,
        ],
        takes_empty=True,
    )


def _binary(code: Op, types: Types, result: TypeRule = T) -> Row:
    return operation(
        code,
        types=types,
        inputs=[tensor("x"), tensor("y")],
        outputs=[output(broadcast("x", "y"), result)],
    )


def _unary(code: Op, types: Types, rank: Ranks = ANY_RANK) -> Row:
    return operation(
        code, types=types, inputs=[tensor("x", rank=rank)], outputs=[output(same_as("x"))]
    )


# Android shifts both terms left by 20 bits and halves them, then can only scale the sum down.
_SUM_SCALE = require(
    "the output's scale is above 2^-19 times those of x and y",
    lambda a: a.x.code not in EIGHT_BIT or a.output.scale * 2**19 > max(a.x.scale, a.y.scale),
)
_PRODUCT_SCALE = require(
    "the output's scale is above that of x times that of y",
    lambda a: a.x.code not in EIGHT_BIT or a.output.scale > float32(a.x.scale * a.y.scale),
    Stage.ADD,
)
_COMPARISONS = (Op.EQUAL, Op.NOT_EQUAL, Op.LESS, Op.LESS_EQUAL, Op.GREATER, Op.GREATER_EQUAL)

ROWS = [
    _fused(Op.ADD, reals(FL1), [_SUM_SCALE]),
    _fused(Op.SUB, {**reals(FL2), U8: FL3}, [_SUM_SCALE]),
    _fused(Op.MUL, reals(FL1), [_PRODUCT_SCALE]),
    _fused(Op.DIV, {**floats(FL2), I8: None}),
    _binary(Op.MAXIMUM, numbers(FL3)),
    _binary(Op.MINIMUM, numbers(FL3)),
    _binary(Op.POW, floats(FL3)),
    *[_binary(code, {**numbers(FL3), B8: FL3}, B8) for code in _COMPARISONS],
    _binary(Op.LOGICAL_AND, {B8: FL3}),
    _binary(Op.LOGICAL_OR, {B8: FL3}),
    _unary(Op.LOGICAL_NOT, {B8: FL3}),
    _unary(Op.FLOOR, floats(FL1), UP_TO_4),
    _unary(Op.ABS, {**floats(FL3), I32: FL4}),
    _unary(Op.NEG, {**floats(FL3), I32: FL3}),
    _unary(Op.RSQRT, {**floats(FL3), U8: FL7, I8: FL7}),
    *[_unary(code, floats(FL3)) for code in (Op.EXP, Op.LOG, Op.SIN, Op.SQRT)],
    operation(
        Op.SELECT,
        types=numbers(FL3),
        inputs=[tensor("condition", B8), tensor("x"), tensor("y")],
        outputs=[output(same_as("x"))],
        rules=[
            require(
                "condition, x and y have one shape",
                lambda a: a.condition.shape == a.x.shape == a.y.shape,
            )
        ],
    ),
]
