"""What counts as agreement when the user gives no tolerance. docs/converting.md has the table."""

from enum import StrEnum

from nnconv.program.model import Program
from nnconv.spec.enums import Op, OperandCode
from nnconv.verification.difference import decibels
from nnconv.verification.layers import Measured
from nnconv.verification.outputs import OutputComparison
from nnconv.verification.runtimes import SourceModel


class Precision(StrEnum):
    FLOAT32 = "float32"
    FLOAT16 = "float16"
    HYBRID = "hybrid"
    QUANTIZED = "8-bit"
    CALIBRATED = "quantized by nnconv"


EXACT = 1e-3
_FLOAT16 = 2e-2
_HYBRID = 0.1
# The largest and the typical error in steps. A sum of products is exact, and is rounded once.
_STEPS, _STEPS_OF_PRODUCTS = (4, 1.0), (2, 0.45)
# In a tensor of a few elements, one that is a step off says nothing of the typical error.
_STRAY_STEPS = 3
_PRODUCTS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED, Op.GROUPED_CONV_2D)
LEAST_OUTPUT_DB = 12
_LEAST_LAYER_DB = 12
_INDICES_THAT_MAY_DIFFER = 0.25


def precision_of(program: Program, source: SourceModel, relaxed: bool) -> Precision:
    if program.options.get("quantize") in ("uint8", "int8"):
        return Precision.CALIBRATED
    if any(notice.kind == "hybrid" for notice in program.notices):
        return Precision.HYBRID
    if any(map(source.grid, source.tensors)):
        return Precision.QUANTIZED
    codes = {operand.type.code for operand in program.model.operands}
    halved = relaxed or program.model.relaxed or OperandCode.TENSOR_FLOAT16 in codes
    return Precision.FLOAT16 if halved or source.has_float16 else Precision.FLOAT32


def output_agrees(output: OutputComparison, precision: Precision) -> bool:
    if precision == Precision.CALIBRATED:
        if output.is_index:
            return output.error <= _INDICES_THAT_MAY_DIFFER
        return decibels(output.difference.noise_ratio) >= LEAST_OUTPUT_DB or (
            output.difference.worst <= output.step
        )
    if output.is_index:
        return output.error == 0
    return output.error <= (_FLOAT16 if precision == Precision.FLOAT16 else EXACT)


def layer_agrees(layer: Measured, precision: Precision) -> bool:
    """Whether rounding explains the error that this layer adds."""
    difference = layer.arithmetic
    if layer.is_index:
        # Ties may be broken in another way, and rounding may make ties.
        exact = precision == Precision.FLOAT32
        return difference.unequal <= (0 if exact else _INDICES_THAT_MAY_DIFFER * difference.count)
    if precision == Precision.CALIBRATED:
        unexplained = difference.noise_ratio - layer.inherited
        return decibels(max(unexplained, 0)) >= _LEAST_LAYER_DB or difference.typical <= layer.step
    if difference.error <= (_FLOAT16 if precision == Precision.FLOAT16 else EXACT):
        return True
    if "hybrid" in layer.notices:
        return difference.error <= _HYBRID
    if layer.step and "approximation" in layer.notices:
        return decibels(difference.noise_ratio) >= _LEAST_LAYER_DB
    worst, typical = _STEPS_OF_PRODUCTS if layer.operation in _PRODUCTS else _STEPS
    if not layer.step or difference.worst > (worst + 0.5) * layer.step:
        return False
    return difference.noise / layer.step**2 <= typical**2 * difference.count + _STRAY_STEPS
