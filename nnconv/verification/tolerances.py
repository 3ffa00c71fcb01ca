"""What counts as agreement when the user gives no tolerance. docs/verifying.md has the table."""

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
_TIES_IN_A_LAYER = 0.25
# Two right runs in 8 bits end a few steps apart. This is half of an error that nobody would bear.
_SHARE_OF_RANGE = 0.05
_INDICES_THAT_MAY_DIFFER = {
    Precision.FLOAT32: 0.0,
    Precision.FLOAT16: 0.0,
    Precision.HYBRID: 0.02,
    Precision.QUANTIZED: 0.02,
    Precision.CALIBRATED: 0.1,
}


def precision_of(program: Program, source: SourceModel, of_floats: Precision) -> Precision:
    if program.options.get("quantize") in ("uint8", "int8", "int8-weights"):
        return Precision.CALIBRATED
    if program.hybrid_layers:
        return Precision.HYBRID
    if any(map(source.grid, source.tensors)):
        return Precision.QUANTIZED
    return of_floats


def float_precision(program: Program, source: SourceModel, relaxed: bool) -> Precision:
    """That of the layers in float, which a hybrid or 8-bit model has too."""
    codes = {operand.type.code for operand in program.model.operands}
    halved = relaxed or program.model.relaxed or OperandCode.TENSOR_FLOAT16 in codes
    return Precision.FLOAT16 if halved or source.has_float16 else Precision.FLOAT32


def allowance(precision: Precision) -> float:
    """The error that an output may have, as a share."""
    return {Precision.FLOAT32: EXACT, Precision.FLOAT16: _FLOAT16}.get(precision, _SHARE_OF_RANGE)


def output_agrees(output: OutputComparison, precision: Precision) -> bool:
    difference = output.difference
    if output.unpaired:
        return False
    if output.is_index:
        return output.error <= _INDICES_THAT_MAY_DIFFER[precision]
    if precision in (Precision.FLOAT32, Precision.FLOAT16):
        return output.error <= allowance(precision)
    error = difference.typical if precision == Precision.CALIBRATED else difference.worst
    # Half a step more, since a whole one is seldom exact in floats.
    near = error <= _SHARE_OF_RANGE * difference.range or difference.worst <= 1.5 * output.step
    return output.error <= EXACT or (near and decibels(difference.noise_ratio) >= LEAST_OUTPUT_DB)


def what_passes(precision: Precision) -> str:
    """The rule of `output_agrees`, in words."""
    if precision in (Precision.FLOAT32, Precision.FLOAT16):
        return f"errors up to {allowance(precision):.1%} of full scale"
    errors = "an RMS error" if precision == Precision.CALIBRATED else "errors"
    return (
        f"{errors} up to one step or {_SHARE_OF_RANGE:.0%} of an output's range, noise "
        f"{LEAST_OUTPUT_DB} dB below the signal, and {_INDICES_THAT_MAY_DIFFER[precision]:.0%} of "
        "indices to differ"
    )


def layer_agrees(layer: Measured, precision: Precision, of_floats: Precision) -> bool:
    """Whether rounding explains the error that this layer adds."""
    difference = layer.arithmetic
    if layer.is_index:
        # Ties may be broken in another way, and rounding may make ties.
        exact = precision == Precision.FLOAT32
        return difference.unequal <= (0 if exact else _TIES_IN_A_LAYER * difference.count)
    if layer.is_ranked and layer.inherited:
        return True  # rounded scores tie, and rows change places; the outputs are compared as sets
    if precision == Precision.CALIBRATED:
        unexplained = difference.noise_ratio - layer.inherited
        return decibels(max(unexplained, 0)) >= _LEAST_LAYER_DB or difference.typical <= layer.step
    if difference.error <= (EXACT if layer.step else allowance(of_floats)):
        return True
    if layer.is_hybrid:
        return difference.error <= _HYBRID
    if layer.step and layer.is_approximated:
        return decibels(difference.noise_ratio) >= _LEAST_LAYER_DB
    worst, typical = _STEPS_OF_PRODUCTS if layer.operation in _PRODUCTS else _STEPS
    if not layer.step or difference.worst > (worst + 0.5) * layer.step:
        return False
    return difference.noise / layer.step**2 <= typical**2 * difference.count + _STRAY_STEPS
