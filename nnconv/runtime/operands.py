"""Android's rules for one operand's type, shape and bytes."""

from collections.abc import Sequence
from math import prod

import numpy as np

from nnconv.runtime.results import bad_data
from nnconv.spec.enums import OperandCode
from nnconv.spec.graph import Array, OperandType

Shape = tuple[int, ...]

_MAX_BYTES = 2**32 - 1
_ZERO_POINTS = {
    OperandCode.TENSOR_QUANT8_ASYMM: (0, 255),
    OperandCode.TENSOR_QUANT8_ASYMM_SIGNED: (-128, 127),
    OperandCode.TENSOR_QUANT8_SYMM: (0, 0),
    OperandCode.TENSOR_QUANT16_ASYMM: (0, 65535),
    OperandCode.TENSOR_QUANT16_SYMM: (0, 0),
}


def check_type(type_: OperandType) -> None:
    """What `addOperand` asks of a type."""
    code, scale, zero_point = type_.code, type_.scale, type_.zero_point
    if not type_.is_tensor:
        if type_.shape:
            raise bad_data(f"a scalar {code.name} cannot have the shape {list(type_.shape)}")
    elif prod(filter(None, type_.shape)) * type_.dtype.itemsize > _MAX_BYTES:
        raise bad_data(f"a {code.name} of shape {list(type_.shape)} is larger than 4 GB")
    if code in _ZERO_POINTS:
        low, high = _ZERO_POINTS[code]
        if not scale > 0:
            raise bad_data(f"the scale of a {code.name} must be positive, not {scale}")
        if not low <= zero_point <= high:
            raise bad_data(f"the zero point of a {code.name} is {low} to {high}, not {zero_point}")
    elif code != OperandCode.TENSOR_INT32 and (scale or zero_point):
        raise bad_data(f"a {code.name} has no scale or zero point, but got {scale}, {zero_point}")


def is_specified(type_: OperandType) -> bool:
    """Whether the rank and every size are known."""
    return not type_.is_tensor or (bool(type_.shape) and all(type_.shape))


def agrees(declared: Shape, actual: Shape) -> bool:
    """Whether `actual` keeps all that is known in `declared`."""
    if not declared:
        return True
    return len(declared) == len(actual) and all(
        size in (0, found) for size, found in zip(declared, actual, strict=True)
    )


def merge_shapes(first: Sequence[int], second: Sequence[int]) -> Shape:
    """All that either knows."""
    if not first or not second:
        return tuple(first or second)
    merged = tuple(map(max, first, second))
    if not (agrees(tuple(first), merged) and agrees(tuple(second), merged)):
        raise bad_data(f"the shapes {list(first)} and {list(second)} contradict each other")
    return merged


def view_as(buffer: Array, type_: OperandType) -> Array:
    """The first bytes of `buffer` as a value of the type, without a copy."""
    if buffer.dtype == type_.dtype and buffer.shape == type_.shape:
        return buffer
    octets = buffer.reshape(-1).view(np.uint8)
    return octets[: type_.nbytes].view(type_.dtype).reshape(type_.shape)


def canonical(value: Array) -> Array:
    """C takes any byte but 0 as true and any address as aligned enough; numpy does neither."""
    if value.dtype.kind == "b":
        return np.asarray(value.view(np.uint8) != 0)
    return value if value.flags.aligned else value.copy()
