"""Elementwise Flex operators. One that is a builtin's twin takes the builtin's rule."""

from nnconv.frontends.bounded.broadcasting import cell_by_cell, elementwise
from nnconv.frontends.bounded.rules import EVERY
from nnconv.frontends.tflite.bounded.registry import rule
from nnconv.frontends.tflite.model import FLEX

_UNARY = """
    Acos Acosh Asin Asinh Atan Atanh Cosh Erf Erfc Exp Expm1 Identity IsFinite IsInf IsNan LeakyRelu
    Log1p Reciprocal Selu Sinh Softplus Softsign StopGradient Tan
"""
_BROADCASTING = "Add AddV2 ClipByValue DivNoNan FloorDiv Mod MulNoNan Sub Xdivy Xlog1py Xlogy"

rule(*[FLEX + name for name in _UNARY.split()])(cell_by_cell)
rule(*[FLEX + name for name in _BROADCASTING.split()], padded=EVERY)(elementwise)
