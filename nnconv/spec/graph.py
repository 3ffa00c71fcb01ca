"""An NNAPI model as a plain value. Programs store it and the bundled runtime executes it."""

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnconv.spec.enums import Op, OperandCode

Array = NDArray[Any]

DTYPES: dict[OperandCode, np.dtype[Any]] = {
    OperandCode.FLOAT32: np.dtype(np.float32),
    OperandCode.INT32: np.dtype(np.int32),
    OperandCode.UINT32: np.dtype(np.uint32),
    OperandCode.BOOL: np.dtype(np.bool_),
    OperandCode.FLOAT16: np.dtype(np.float16),
    OperandCode.TENSOR_FLOAT32: np.dtype(np.float32),
    OperandCode.TENSOR_FLOAT16: np.dtype(np.float16),
    OperandCode.TENSOR_INT32: np.dtype(np.int32),
    OperandCode.TENSOR_BOOL8: np.dtype(np.bool_),
    OperandCode.TENSOR_QUANT8_ASYMM: np.dtype(np.uint8),
    OperandCode.TENSOR_QUANT8_ASYMM_SIGNED: np.dtype(np.int8),
    OperandCode.TENSOR_QUANT8_SYMM: np.dtype(np.int8),
    OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL: np.dtype(np.int8),
    OperandCode.TENSOR_QUANT16_ASYMM: np.dtype(np.uint16),
    OperandCode.TENSOR_QUANT16_SYMM: np.dtype(np.int16),
}
TENSOR_CODES = frozenset(code for code in OperandCode if code.name.startswith("TENSOR_"))


class OperandType(NamedTuple):
    """As in NNAPI, a size of 0 is unknown, and so is the rank of a tensor with no sizes.

    Scales hold float32 values.
    """

    code: OperandCode
    shape: tuple[int, ...] = ()
    scale: float = 0.0
    zero_point: int = 0
    channel_scales: tuple[float, ...] = ()
    channel_axis: int = 0

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self.code]

    @property
    def is_tensor(self) -> bool:
        return self.code in TENSOR_CODES

    @property
    def is_specified(self) -> bool:
        """Whether the rank and every size are known."""
        return not self.is_tensor or min(self.shape, default=0) > 0

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True, slots=True, eq=False)
class Operand:
    """A constant if it has a `value`, of the type's dtype and shape and not always contiguous."""

    type: OperandType
    value: Array | None = None
    omitted: bool = False
    model: "Model | None" = None


class Operation(NamedTuple):
    code: Op
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Model:
    """Operations are in an order in which they can run. Every index points into `operands`."""

    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    relaxed: bool = False

    def with_bodies(self) -> tuple["Model", ...]:
        """Every model once, each IF and WHILE body before its users, and this one last."""
        ordered: dict[Model, None] = {}
        pending = [self]
        while pending:
            bodies = [x.model for x in pending[-1].operands if x.model and x.model not in ordered]
            if bodies:
                pending += reversed(bodies)
            else:
                ordered[pending.pop()] = None
        return tuple(ordered)
