"""TensorFlow's ways of moving elements that differ from a builtin's, or have none."""

from functools import partial
from typing import Any

import numpy as np
from tflite import MirrorPadMode

from nnconv.frontends.tflite.operators import indexing, shapes
from nnconv.frontends.tflite.operators.common import integer, integers, must_be_known
from nnconv.frontends.tflite.operators.flex.registry import flex
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import scatters
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import I64
from nnconv.ir.value import Value

_AXES, _SHAPE, _BAND = "the axes", "the target shape", "the band"


@flex(
    "CheckNumerics",
    "EnsureShape",
    "Identity",
    "PreventGradient",
    "Snapshot",
    "StopGradient",
    ignores=["message"],
    takes_complex=True,
)
def identity(b: Builder, x: Any) -> Any:
    return x


@flex("IdentityN", takes_complex=True)
def identities(b: Builder, *values: Any) -> list[Any]:
    return list(values)


@flex("Size")
def size_of(b: Builder, x: Value) -> Value:
    return b.const(x.size, I64)


@flex("ShapeN", ignores=["N"])
def shapes_of(b: Builder, *values: Value) -> list[Value]:
    return [b.const(x.shape, I64) for x in values]


@flex("OnesLike")
def ones_like(b: Builder, x: Value) -> Value:
    return b.full(x.shape, 1, x.dtype)


@flex("Reshape", limits=[must_be_known(_SHAPE)])
def reshape(b: Builder, x: Value, shape: Value) -> Value:
    return b.reshape(x, integers(shape, _SHAPE))


@flex("ConcatV2", limits=[must_be_known(_AXES)], ignores=["N"])
def concat(b: Builder, *operands: Value) -> Value:
    return b.concat(operands[:-1], integer(operands[-1], _AXES))


@flex("GatherV2", limits=[must_be_known(_AXES)])
def gather(b: Builder, x: Value, indices: Value, axis: Value, *, batch_dims: int = 0) -> Value:
    return indexing.gather(b, x, indices, axis=integer(axis, _AXES), batch_dims=batch_dims)


@flex("OneHot", limits=[must_be_known("the depth")])
def one_hot(b: Builder, *operands: Value, axis: int = -1) -> Value:
    return indexing.one_hot(b, *operands, axis=axis)


@flex("MirrorPad", limits=[must_be_known("the padding")])
def mirror_pad(b: Builder, x: Value, paddings: Value, *, mode: str) -> Value:
    return shapes.mirror_pad(b, x, paddings, mode=getattr(MirrorPadMode, mode))


@flex("Roll", limits=[must_be_known(_AXES)])
def roll(b: Builder, x: Value, shifts: Value, axes: Value) -> Value:
    for place, axis in enumerate(integers(axes, _AXES)):
        shift, size = shifts.reshape(-1)[place], x.shape[x.axis(axis)]
        if shift.const is None:
            check_constant_size([size], 8)
            sources = np.arange(size) - shift
            x = b.gather(x, sources - sources // size * size, axis)
        else:
            moved = shift.const.item() % size
            x = b.concat(b.split(x, [size - moved, moved], axis)[::-1], axis)
    return x


@flex("MatrixBandPart", limits=[must_be_known(_BAND)])
def matrix_band_part(b: Builder, x: Value, lower: Value, upper: Value) -> Value:
    """A negative count keeps its whole triangle."""
    *_, rows, columns = x.shape
    check_constant_size((rows, columns), 8)
    below, above = integer(lower, _BAND), integer(upper, _BAND)
    offsets = np.arange(columns) - np.arange(rows)[:, None]
    kept = ((below < 0) | (offsets >= -below)) & ((above < 0) | (offsets <= above))
    return b.select(b.const(kept), x, 0)


def _scatter(
    reduction: scatters.Reduction, b: Builder, x: Value, indices: Value, updates: Value
) -> Value:
    return scatters.scatter_nd(b, x, indices, updates, reduction)


flex("TensorScatterUpdate")(partial(_scatter, "none"))
flex("TensorScatterAdd")(partial(_scatter, "add"))
flex("TensorScatterMax")(partial(_scatter, "max"))
flex("TensorScatterMin")(partial(_scatter, "min"))
flex("TensorScatterSub")(lambda b, x, indices, updates: _scatter("add", b, x, indices, -updates))
