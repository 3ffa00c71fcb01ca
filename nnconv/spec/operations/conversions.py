"""Changes of element type."""

from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.operations.common import (
    B8,
    EIGHT_BIT,
    F16,
    F32,
    FL1,
    FL3,
    FL4,
    I8,
    I32,
    PER_CHANNEL,
    SYMM8,
    SYMM16,
    U8,
    U16,
    UP_TO_4,
    floats,
)
from nnconv.spec.rows import Arguments, Stage, operation, output, require, same_as, tensor

_CASTABLE = (F32, F16, I32, U8)


def _cast_targets(main: OperandCode) -> tuple[OperandCode, ...]:
    return _CASTABLE if main in _CASTABLE else (main,)


def _keeps_shape(a: Arguments) -> bool:
    x, declared = a.x.shape, a.output.shape
    return x == declared or not x or not declared or 0 in declared


ROWS = [
    operation(
        Op.QUANTIZE,
        types=floats(FL3),
        inputs=[tensor("x")],
        outputs=[output(same_as("x"), EIGHT_BIT)],
        takes_empty=True,
    ),
    operation(
        Op.DEQUANTIZE,
        types={U8: FL1, SYMM8: FL3, PER_CHANNEL: FL3, I8: FL4},
        inputs=[tensor("x", rank=UP_TO_4)],
        outputs=[output(same_as("x"), (F32, F16))],
        takes_empty=True,
    ),
    operation(
        Op.CAST,
        types={**dict.fromkeys(_CASTABLE, FL3), **dict.fromkeys((B8, I8, SYMM8, U16, SYMM16), FL4)},
        inputs=[tensor("x")],
        outputs=[output(same_as("x"), _cast_targets)],
        rules=[require("the output has the shape of x", _keeps_shape, Stage.ADD)],
    ),
]
