"""Short names, and the operands and rules that several families share."""

from collections.abc import Callable
from ctypes import c_float

from nnconv.spec.enums import FeatureLevel, FuseCode, OperandCode
from nnconv.spec.graph import OperandType
from nnconv.spec.rows import (
    Arguments,
    Constraint,
    Input,
    Need,
    Ranks,
    Rule,
    Shape,
    Stage,
    needs,
    require,
    scalar,
)

FL1, FL2, FL3, FL4 = FeatureLevel.FL1, FeatureLevel.FL2, FeatureLevel.FL3, FeatureLevel.FL4
FL6, FL7 = FeatureLevel.FL6, FeatureLevel.FL7

F32, F16 = OperandCode.TENSOR_FLOAT32, OperandCode.TENSOR_FLOAT16
I32, B8 = OperandCode.TENSOR_INT32, OperandCode.TENSOR_BOOL8
U8, I8 = OperandCode.TENSOR_QUANT8_ASYMM, OperandCode.TENSOR_QUANT8_ASYMM_SIGNED
SYMM8, PER_CHANNEL = OperandCode.TENSOR_QUANT8_SYMM, OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL
U16, SYMM16 = OperandCode.TENSOR_QUANT16_ASYMM, OperandCode.TENSOR_QUANT16_SYMM
INT32, BOOL = OperandCode.INT32, OperandCode.BOOL
FLOAT32, FLOAT16 = OperandCode.FLOAT32, OperandCode.FLOAT16
EIGHT_BIT = (U8, I8)

Types = dict[OperandCode, FeatureLevel | None]


def floats(level: FeatureLevel) -> Types:
    """The float types of an operation that came at `level`."""
    return {F32: level, F16: max(level, FL3)}


def reals(level: FeatureLevel) -> Types:
    """The float and 8-bit types."""
    return {**floats(level), U8: level, I8: max(level, FL4)}


def numbers(level: FeatureLevel) -> Types:
    """The float, 8-bit and int32 types."""
    return {**reals(level), I32: level}


def float_for(main: OperandCode) -> OperandCode:
    return FLOAT16 if main == F16 else FLOAT32


def scalar_for(main: OperandCode) -> OperandCode:
    """The scalar that holds one element."""
    return {F32: FLOAT32, F16: FLOAT16}.get(main, INT32)


def if_quantized(*codes: OperandCode) -> Callable[[OperandCode], tuple[OperandCode, ...]]:
    """One of `codes` beside quantized data, and the main type beside floats."""
    return lambda main: (main,) if main in (F32, F16) else codes


UP_TO_4 = Ranks(1, 4, Stage.ADD)

POSITIVE = Constraint("is positive", lambda value: value > 0)
NOT_NEGATIVE = Constraint("is not negative", lambda value: value >= 0)
ALL_POSITIVE = Constraint("is positive throughout", lambda values: all(v > 0 for v in values))
NO_NEGATIVE_PAIR = Constraint("is nowhere negative", lambda pairs: all(min(p) >= 0 for p in pairs))


def one_of(*choices: int) -> Constraint:
    return Constraint(f"is one of {', '.join(map(str, choices))}", frozenset(choices).__contains__)


ACTIVATION = scalar("activation", INT32, one_of(*FuseCode))
NCHW = scalar("nchw", BOOL)
OPTIONAL_NCHW = scalar("nchw", BOOL, since=FL3, default=False)
OPTIONAL_AXIS = scalar("axis", since=FL3, default=-1)


def positive(*names: str) -> list[Input]:
    return [scalar(name, INT32, POSITIVE) for name in names]


AXIS_OF_X = require("axis is an axis of x", lambda a: -a.x.rank <= a.axis < a.x.rank)
AXES_OF_X = require(
    "axes are axes of x", lambda a: all(-a.x.rank <= axis < a.x.rank for axis in a.axes or ())
)
ONLY_BATCH_EMPTY = require("only the first size of x may be 0", lambda a: 0 not in a.x.shape[1:])
# Android quantizes an activation's bound into an int32 without checking that it fits.
SMALLEST_BOUNDED_SCALE = 6 / 2**30
BOUND_FITS = require(
    "the output's scale can express the bound of activation",
    lambda a: a.activation < FuseCode.RELU1 or not 0 < a.output.scale < SMALLEST_BOUNDED_SCALE,
    Stage.STRICT,
)
PADS_WITH_ZERO_POINT = needs(
    FL3, "x has a zero point other than 0", lambda a: a.x.code == U8 and a.x.zero_point != 0
)


def float32(value: float) -> float:
    """Android compares scales in float32, and the rounding decides cases of near equality."""
    return c_float(value).value


def same_quantization(a: OperandType, b: OperandType) -> bool:
    return a.scale == b.scale and a.zero_point == b.zero_point


def product_scale_rules(weights: str) -> list[Rule | Need]:
    """The scales of an operation that adds a bias to the products of x and `weights`."""

    def product(a: Arguments) -> float:
        return float32(a.x.scale * getattr(a, weights).scale)

    def bias_matches(a: Arguments) -> bool:
        if getattr(a, weights).code not in EIGHT_BIT:
            return True
        wanted = product(a)
        return abs(wanted - a.bias.scale) <= 1e-6 * min(wanted, a.bias.scale)

    return [
        require(f"the scale of bias is that of x times that of {weights}", bias_matches),
        BOUND_FITS,
        needs(
            FL3,
            f"the output's scale is no more than that of x times that of {weights}",
            lambda a: a.x.code == U8 and a.output.scale <= product(a),
        ),
    ]


def broadcast(first: str, second: str) -> Callable[[Arguments], Shape]:
    def shape(a: Arguments) -> Shape:
        x, y = getattr(a, first).shape, getattr(a, second).shape
        if x == y:
            return x
        sizes = list(zip((1,) * (len(y) - len(x)) + x, (1,) * (len(x) - len(y)) + y, strict=True))
        if any(m != n and m != 1 and n != 1 for m, n in sizes):
            raise a.violation(f"{first} and {second} broadcast")
        return tuple(n if m == 1 else m for m, n in sizes)

    return shape


def replaced(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with `sizes` in the place of one axis, which may be negative."""
    axis %= len(shape)
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def of_length(length: int) -> Constraint:
    return Constraint(f"has {length} entries", lambda values: len(values) == length)


def entry_for_each_axis(name: str) -> Rule:
    return require(
        f"{name} has an entry for each axis of x",
        lambda a: a.inputs[a.positions[name]].type.shape == (a.x.rank,),
    )
