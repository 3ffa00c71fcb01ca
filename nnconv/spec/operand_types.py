"""What makes an operand's type valid, whatever operation uses it."""

from math import isfinite, prod

from nnconv.spec.enums import FeatureLevel, OperandCode
from nnconv.spec.graph import OperandType
from nnconv.spec.violation import Violation, describe

MAX_OPERAND_BYTES = 2**32 - 1

CODE_LEVELS: dict[OperandCode, FeatureLevel] = {
    **dict.fromkeys(OperandCode, FeatureLevel.FL3),
    OperandCode.FLOAT32: FeatureLevel.FL1,
    OperandCode.INT32: FeatureLevel.FL1,
    OperandCode.UINT32: FeatureLevel.FL1,
    OperandCode.TENSOR_FLOAT32: FeatureLevel.FL1,
    OperandCode.TENSOR_INT32: FeatureLevel.FL1,
    OperandCode.TENSOR_QUANT8_ASYMM: FeatureLevel.FL1,
    OperandCode.TENSOR_QUANT8_ASYMM_SIGNED: FeatureLevel.FL4,
    OperandCode.MODEL: FeatureLevel.FL4,
}

ZERO_POINTS: dict[OperandCode, range] = {
    OperandCode.TENSOR_QUANT8_ASYMM: range(256),
    OperandCode.TENSOR_QUANT8_ASYMM_SIGNED: range(-128, 128),
    OperandCode.TENSOR_QUANT16_ASYMM: range(65536),
    OperandCode.TENSOR_QUANT8_SYMM: range(1),
    OperandCode.TENSOR_QUANT16_SYMM: range(1),
}


def check_operand_type(type: OperandType) -> None:
    """What Android's addOperand checks. Unknown sizes and ranks are allowed."""
    if not type.is_tensor:
        _require(not type.shape, "a scalar has no dimensions", type)
    else:
        size = prod(size for size in type.shape if size) * type.dtype.itemsize
        _require(size <= MAX_OPERAND_BYTES, "an operand is smaller than 4 GiB", type)
    if zero_points := ZERO_POINTS.get(type.code):
        _require(type.scale > 0, "a quantized tensor has a positive scale", type)
        rule = f"the zero point of {type.code.name} is from {zero_points[0]} to {zero_points[-1]}"
        _require(zero_points[0] <= type.zero_point <= zero_points[-1], rule, type)
    elif type.code != OperandCode.TENSOR_INT32:
        rule = f"the scale and zero point of {type.code.name} are 0"
        _require(type.scale == 0 and type.zero_point == 0, rule, type)


def check_finished_type(type: OperandType) -> None:
    """What Android's finish checks beyond `check_operand_type`."""
    if type.code == OperandCode.TENSOR_INT32:
        rule = "TENSOR_INT32 has a scale of 0 or more and a zero point of 0"
        _require(type.scale >= 0 and type.zero_point == 0, rule, type)
    if type.code != OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL:
        _require(not type.channel_scales, "only a per-channel tensor has channel scales", type)
        return
    axis, scales = type.channel_axis, type.channel_scales
    one_each = 0 <= axis < type.rank and 0 < len(scales) == type.shape[axis]
    _require(one_each, "a per-channel tensor has one scale for each channel", type)
    _require(all(scale > 0 for scale in scales), "every channel's scale is positive", type)


def check_type_strictly(type: OperandType) -> None:
    check_operand_type(type)
    check_finished_type(type)
    _require(all(map(isfinite, (type.scale, *type.channel_scales))), "scales are finite", type)
    _require(type.is_specified, "every size of a tensor is known", type)


def _require(holds: bool, rule: str, type: OperandType) -> None:
    if not holds:
        raise Violation(f"NNAPI requires that {rule}", f"an operand is {describe(type)}")
