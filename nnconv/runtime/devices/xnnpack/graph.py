"""A TFLite graph under construction, and its changes of element type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nnconv.spec.graph import Array
from nnconv.spec.rows import Shape

FLOAT, INT, BOOL = np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.bool_)
INT8, UINT8 = np.dtype(np.int8), np.dtype(np.uint8)
Dtype = np.dtype[Any]


class Unsupported(Exception):
    """LiteRT has nothing that computes this operation as NNAPI defines it."""


@dataclass(frozen=True, eq=False)
class Tensor:
    """Quantized if it has `scales`: one, or one for each index along `axis`."""

    dtype: Dtype
    shape: Shape
    scales: tuple[float, ...] = ()
    zero_point: int = 0
    axis: int = 0
    value: Array | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def scale(self) -> float:
        return self.scales[0]

    @property
    def is_8_bit(self) -> bool:
        return self.dtype in (INT8, UINT8)

    def like(self, shape: Shape | None = None) -> "Tensor":
        """A new variable of this type."""
        return replace(self, shape=self.shape if shape is None else tuple(shape), value=None)

    def encodes_like(self, other: "Tensor") -> bool:
        ours = self.dtype, self.scales, self.zero_point
        return ours == (other.dtype, other.scales, other.zero_point)

    def with_sign(self, dtype: Dtype) -> "Tensor":
        """The same real values in the other 8-bit type, or itself if it has that type."""
        if dtype == self.dtype:
            return self
        value = None if self.value is None else flip_sign(self.value)
        zero_point = self.zero_point + (128 if dtype == UINT8 else -128)
        return replace(self, dtype=dtype, zero_point=zero_point, value=value)


def flip_sign(array: Array) -> Array:
    """uint8 less 128 as int8, or int8 plus 128 as uint8."""
    return (array.view(UINT8) ^ 0x80).view(INT8 if array.dtype == UINT8 else UINT8)


def constant(value: Any, dtype: Dtype = INT) -> Tensor:
    array = np.asarray(value, dtype)
    return Tensor(dtype, array.shape, value=array)


class Operator(NamedTuple):
    code: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    options: dict[str, Any]
    """Named as in the schema's options table for this operator."""


class Graph:
    def __init__(self) -> None:
        self.operators: list[Operator] = []
        self.rectified: set[Tensor] = set()
        """The tensors known to hold nothing below 0."""

    def emit(self, code: str, output: Tensor, *inputs: Tensor, **options: Any) -> Tensor:
        self.operators.append(Operator(code, inputs, (output,), options))
        return output

    def elementwise(self, code: str, *inputs: Tensor | float) -> Tensor:
        """An operator on floats, which broadcasts."""
        tensors = [x if isinstance(x, Tensor) else constant([x], FLOAT) for x in inputs]
        shape = np.broadcast_shapes(*(x.shape for x in tensors))
        return self.emit(code, Tensor(FLOAT, shape), *tensors)

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        if x.value is not None:
            return replace(x, shape=shape, value=x.value.reshape(shape))
        return self.emit("RESHAPE", x.like(shape), x, constant(shape))

    def transpose(self, x: Tensor, order: Shape) -> Tensor:
        shape = tuple(x.shape[axis] for axis in order)
        return self.emit("TRANSPOSE", x.like(shape), x, constant(order))

    def concatenate(self, xs: Sequence[Tensor], axis: int) -> Tensor:
        shape = list(xs[0].shape)
        shape[axis] = sum(x.shape[axis] for x in xs)
        return self.emit("CONCATENATION", xs[0].like(tuple(shape)), *xs, axis=axis)

    def slice(self, x: Tensor, begin: Shape, shape: Shape) -> Tensor:
        return self.emit("SLICE", x.like(shape), x, constant(begin), constant(shape))

    def pad(self, x: Tensor, paddings: Any, fill: float | None = None) -> Tensor:
        """Pad with the stored value `fill`, or else with the real number 0."""
        y = x.like(tuple(size + sum(pair) for size, pair in zip(x.shape, paddings, strict=True)))
        if fill is None or fill == x.zero_point:
            return self.emit("PAD", y, x, constant(paddings))
        filler = replace(x, shape=(1,), value=np.array([fill], x.dtype))
        return self.emit("PADV2", y, x, constant(paddings), filler)

    def with_sign(self, x: Tensor, dtype: Dtype) -> Tensor:
        y = x.with_sign(dtype)
        return y if y is x or y.value is not None else self.emit("QUANTIZE", y, x)

    def dequantize(self, x: Tensor) -> Tensor:
        """The real values of `x`, or itself if it is not quantized."""
        if x.value is None and len(x.scales) == 1:
            return self.emit("DEQUANTIZE", Tensor(FLOAT, x.shape), x)
        return self.scaled(x, x.scales) if x.scales else x

    def scaled(self, x: Tensor, scales: tuple[float, ...]) -> Tensor:
        """Integers times one scale, or one for each index along their axis, as floats."""
        factors = np.array(scales, FLOAT).reshape(-1, *[1] * (x.rank - 1 - x.axis))
        if x.value is not None:
            return constant((x.value.astype(FLOAT) - x.zero_point) * factors, FLOAT)
        assert x.zero_point == 0
        floats = self.emit("CAST", Tensor(FLOAT, x.shape), x)
        return self.elementwise("MUL", floats, constant(factors, FLOAT))

    def quantize(self, x: Tensor, like: Tensor) -> Tensor:
        """Floats in the encoding of `like`, or themselves if that is not 8-bit."""
        if not like.is_8_bit:
            return x
        # XNNPACK converts to int32 before it saturates, which turns a huge value into the lowest.
        limits = np.iinfo(like.dtype)
        below_top = self.elementwise("MINIMUM", x, (limits.max + 1 - like.zero_point) * like.scale)
        return self.emit("QUANTIZE", like.like(x.shape), below_top)

    def requantize(self, x: Tensor, like: Tensor) -> Tensor:
        # XNNPACK's own conversion keeps too few bits of the ratio to stay within a step.
        return self.quantize(self.dequantize(x), like)
