"""Activations and normalizations."""

from collections.abc import Sequence

from nnconv.spec.enums import Op
from nnconv.spec.operations.common import (
    AXIS_OF_X,
    EIGHT_BIT,
    FL1,
    FL3,
    FL4,
    I8,
    INT32,
    NCHW,
    NOT_NEGATIVE,
    OPTIONAL_AXIS,
    POSITIVE,
    SMALLEST_BOUNDED_SCALE,
    U8,
    UP_TO_4,
    Types,
    broadcast,
    float_for,
    floats,
    reals,
)
from nnconv.spec.rows import (
    Enforcement,
    Quantization,
    Row,
    Rule,
    Stage,
    fixed,
    kept,
    needs,
    operation,
    output,
    require,
    same_as,
    scalar,
    tensor,
)

_UNIT_RANGE = fixed(1 / 256, {U8: 0, I8: -128})
_SIGNED_UNIT_RANGE = fixed(1 / 128, {U8: 128, I8: 0})
_BELOW_RANK_4 = needs(FL3, "x has a rank below 4", lambda a: a.x.rank < 4)
# Android's fixed-point exponentials can only scale their input up.
_FIXED_POINT_INPUT = require(
    "the scale of x is above 2^-27", lambda a: a.x.code not in EIGHT_BIT or a.x.scale > 2**-27
)
_BOUND_FITS = require(
    "the scale of x can express the bound",
    lambda a: not 0 < a.x.scale < SMALLEST_BOUNDED_SCALE,
    Stage.STRICT,
)


def _bounded(code: Op, types: Types, quant: Quantization, rules: Sequence[Rule] = ()) -> Row:
    return operation(
        code,
        types=types,
        inputs=[tensor("x", rank=UP_TO_4)],
        outputs=[output(same_as("x"), quant=quant)],
        rules=rules,
        takes_empty=True,
    )


ROWS = [
    _bounded(Op.RELU, reals(FL1), kept()),
    *[_bounded(code, reals(FL1), kept(), [_BOUND_FITS]) for code in (Op.RELU1, Op.RELU6)],
    _bounded(Op.LOGISTIC, reals(FL1), _UNIT_RANGE, [_FIXED_POINT_INPUT]),
    _bounded(Op.TANH, {**reals(FL1), U8: FL3}, _SIGNED_UNIT_RANGE, [_FIXED_POINT_INPUT]),
    operation(
        Op.HARD_SWISH,
        types=reals(FL4),
        inputs=[tensor("x")],
        outputs=[output(same_as("x"))],
        rules=[
            require(
                "the output's scale is above 1/128 of that of x",
                lambda a: a.x.code not in EIGHT_BIT or a.output.scale * 128 > a.x.scale,
            ),
            # Beyond this Android shifts a 16-bit number by more than its width.
            require(
                "the output's scale is at most 256 times that of x",
                lambda a: a.output.scale <= 256 * a.x.scale,
                Stage.STRICT,
            ),
        ],
        takes_empty=True,
    ),
    operation(
        Op.ELU,
        types=floats(FL4),
        inputs=[tensor("x"), scalar("alpha", float_for)],
        outputs=[output(same_as("x"))],
    ),
    operation(
        Op.PRELU,
        types=reals(FL3),
        inputs=[tensor("x"), tensor("alpha")],
        outputs=[output(broadcast("x", "alpha"))],
    ),
    operation(
        Op.SOFTMAX,
        types=reals(FL1),
        inputs=[tensor("x", rank=UP_TO_4), scalar("beta", float_for, POSITIVE), OPTIONAL_AXIS],
        outputs=[output(same_as("x"), quant=_UNIT_RANGE._replace(enforcement=Enforcement.REFUSED))],
        rules=[
            AXIS_OF_X,
            require(
                "beta times the scale of x is above 2^-26",
                lambda a: a.x.code not in EIGHT_BIT or a.beta * a.x.scale > 2**-26,
            ),
            needs(FL3, "x has rank 1 or 3", lambda a: a.x.rank in (1, 3)),
        ],
        takes_empty=True,
    ),
    operation(
        Op.LOG_SOFTMAX,
        types=floats(FL3),
        inputs=[tensor("x"), scalar("beta", float_for), scalar("axis")],
        outputs=[output(same_as("x"))],
        rules=[AXIS_OF_X, require("beta is positive", lambda a: a.beta > 0, Stage.STRICT)],
    ),
    operation(
        Op.L2_NORMALIZATION,
        types={**reals(FL1), U8: FL3},
        inputs=[tensor("x", rank=UP_TO_4), OPTIONAL_AXIS],
        outputs=[output(same_as("x"), quant=_SIGNED_UNIT_RANGE)],
        rules=[AXIS_OF_X, _BELOW_RANK_4],
    ),
    operation(
        Op.LOCAL_RESPONSE_NORMALIZATION,
        types=floats(FL1),
        inputs=[
            tensor("x", rank=UP_TO_4),
            scalar("radius", INT32, NOT_NEGATIVE),
            *[scalar(name, float_for) for name in ("bias", "alpha", "beta")],
            OPTIONAL_AXIS,
        ],
        outputs=[output(same_as("x"))],
        rules=[AXIS_OF_X, _BELOW_RANK_4],
    ),
    operation(
        Op.INSTANCE_NORMALIZATION,
        types=floats(FL3),
        inputs=[
            tensor("x", rank=4),
            *[scalar(name, float_for) for name in ("gamma", "beta", "epsilon")],
            NCHW,
        ],
        outputs=[output(same_as("x"))],
    ),
]
