"""The conversions between a source model's inputs and outputs and NNAPI's operands."""

from typing import Any, NamedTuple

import numpy as np


class Reshape(NamedTuple):
    """NNAPI has no empty operand, so an empty array becomes zeros, and any array an empty one."""

    shape: tuple[int, ...]


class Transpose(NamedTuple):
    axes: tuple[int, ...]


class Cast(NamedTuple):
    """A value outside `bounds` (inclusive), or one that `dtype` cannot hold, is an error.

    Only floats are rounded, to a narrower float. One too large for it is an error in an input,
    and infinite in an output, as it would be in the source model.
    """

    dtype: np.dtype[Any]
    bounds: tuple[int, int] | None = None


class Shift(NamedTuple):
    """From int8 to uint8 by adding 128, or back."""

    dtype: np.dtype[Any]


class Quantize(NamedTuple):
    """Divide in float32, round halves to even, add the zero point and saturate."""

    dtype: np.dtype[Any]
    scale: float
    zero_point: int


class Dequantize(NamedTuple):
    """To float32."""

    scale: float
    zero_point: int


Step = Reshape | Transpose | Cast | Shift | Quantize | Dequantize
