"""Operators that work cell by cell, or on each item of a batch."""

from typing import Any

from nnconv.frontends.bounded.broadcasting import cell_by_cell, elementwise, row_by_row
from nnconv.frontends.bounded.rules import EVERY, Call, NoRule, handed_over, require_fixed_axes
from nnconv.frontends.bounded.tensor import Bounded, filled
from nnconv.frontends.onnx.bounded.registry import rule
from nnconv.ir.value import Value

_UNARY = """
    Abs Acos Acosh Affine Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Clip Cos Cosh Dropout Elu
    Erf Exp Expm1 Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Log1p Mish Neg Not
    Reciprocal Relu Round ScaledTanh Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish
    Tan Tanh ThresholdedRelu Trilu ai.onnx.ml.Binarizer com.microsoft.Gelu com.microsoft.QuickGelu
"""
_BROADCASTING = """
    Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less
    LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub Sum Where Xor com.microsoft.BiasGelu
    com.microsoft.FastGelu
"""
_BY_ROW = """
    DepthToSpace GroupNormalization LRN QLinearConv SpaceToDepth com.microsoft.FusedConv
"""
rule(*_UNARY.split())(cell_by_cell)
rule(*_BY_ROW.split())(row_by_row)
rule("Identity", "Compress", "NonMaxSuppression", padded=(0, 1))(handed_over)
rule("NonZero", "Unique", "RandomNormalLike", "RandomUniformLike")(handed_over)


@rule(*_BROADCASTING.split(), padded=EVERY)
def broadcasting(call: Call, *inputs: Bounded, axis: int | None = None, **_: Any) -> Bounded:
    if axis is not None:
        raise NoRule("an input has one, with the broadcasting of opset 6")
    return elementwise(call, *inputs)


@rule("BitShift", padded=(0, 1))
def bit_shift(call: Call, x: Bounded, amounts: Bounded, **_: Any) -> Bounded:
    """The amounts look up factors, so their padding must be in range."""
    return elementwise(call, x, Bounded(filled(call.b, amounts, 0), amounts.sizes))


@rule("CastLike", padded=(0, 1))
def cast_like(call: Call, x: Bounded, like: Bounded, **_: Any) -> Bounded:
    return Bounded(call.plain(x.data, like.data), x.sizes)


@rule("QuantizeLinear", "DequantizeLinear")
@rule("com.microsoft.QuantizeLinear", "com.microsoft.DequantizeLinear")
def quantization(call: Call, x: Bounded, scale: Value, *_: Any, axis: int = 1, **__: Any) -> Any:
    if scale.size > 1:
        require_fixed_axes(x, range(x.rank) if scale.rank > 1 else [x.data.axis(axis)])
    return cell_by_cell(call, x)
