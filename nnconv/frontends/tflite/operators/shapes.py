"""Operators that ask for, change or make shapes."""

from functools import partial
from math import ceil

import numpy as np
from tflite import MirrorPadMode

from nnconv.errors import ModelError
from nnconv.frontends.tflite.operators.common import (
    fused,
    integer,
    integers,
    must_be_known,
    pairs,
    sizes,
)
from nnconv.frontends.tflite.registry import Mode, imports, require
from nnconv.ir.builder import Builder, PadMode
from nnconv.ir.formulas import boxes
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import BOOL, I32, I64
from nnconv.ir.value import Value

moves = partial(imports, mode=Mode.COPIES)
_SHAPE, _AXES, _PADS, _BOUNDS = "the target shape", "the axes", "the padding", "the range's length"
_MIRRORS: dict[int, PadMode] = {
    MirrorPadMode.REFLECT: "reflect",
    MirrorPadMode.SYMMETRIC: "symmetric",
}


def _any_part(x: Value | tuple[Value, ...]) -> Value:
    return x if isinstance(x, Value) else x[0]


@imports("SHAPE", ignores=["out_type"], takes_complex=True)
def shape_of(b: Builder, x: Value) -> Value:
    return b.const(_any_part(x).shape, I64)


@imports("RANK", takes_complex=True)
def rank_of(b: Builder, x: Value) -> Value:
    return b.const(_any_part(x).rank, I32)


@imports("BROADCAST_ARGS")
def broadcast_args(b: Builder, first: Value, second: Value) -> Value:
    shapes = (sizes(shape, "both shapes") for shape in (first, second))
    return b.const(np.broadcast_shapes(*shapes), first.dtype)


@moves("RESHAPE")
def reshape(
    b: Builder, x: Value, shape: Value | None = None, *, new_shape: tuple[int, ...] = ()
) -> Value:
    if shape is not None and shape.rank == 1:
        return b.reshape(x, integers(shape, _SHAPE))
    # Early converters wrote [0] for a scalar.
    return b.reshape(x, () if new_shape == (0,) else new_shape)


@moves("SQUEEZE")
def squeeze(b: Builder, x: Value, *, squeeze_dims: tuple[int, ...] = ()) -> Value:
    axes = set(map(x.axis, squeeze_dims)) or {axis for axis, n in enumerate(x.shape) if n == 1}
    return b.reshape(x, [n for axis, n in enumerate(x.shape) if axis not in axes])


@moves("EXPAND_DIMS", limits=[must_be_known(_AXES)])
def expand_dims(b: Builder, x: Value, axis: Value) -> Value:
    return b.stack([x], integer(axis, _AXES))


@moves("TRANSPOSE", limits=[must_be_known(_AXES)])
def transpose(b: Builder, x: Value, axes: Value) -> Value:
    return b.transpose(x, integers(axes, _AXES))


@moves("BROADCAST_TO")
def broadcast_to(b: Builder, x: Value, shape: Value) -> Value:
    return b.broadcast_to(x, sizes(shape, _SHAPE))


@moves("TILE")
def tile(b: Builder, x: Value, repeats: Value) -> Value:
    return b.tile(x, sizes(repeats, "the repeats"))


@moves("FILL")
def fill(b: Builder, shape: Value, value: Value) -> Value:
    return value.reshape().broadcast_to(sizes(shape, _SHAPE))


@imports("ZEROS_LIKE", mode=Mode.CODES)
def zeros_like(b: Builder, x: Value) -> Value:
    return b.full(x.shape, 0, x.dtype)


@imports("RANGE")
def range_of(b: Builder, start: Value, limit: Value, delta: Value) -> Value:
    step = delta.known(_BOUNDS).item()
    if start.const is None and (offsets := boxes.known_offsets(start, limit, step)) is not None:
        return start.reshape() + offsets
    first, last = (x.known(_BOUNDS).item() for x in (start, limit))
    with np.errstate(over="ignore"):  # LiteRT divides floats in float32
        count = ceil((np.float32(last - first) if start.is_float else last - first) / step)
    if count < 0:
        raise ModelError(f"steps of {step} do not lead from {first} to {last}")
    check_constant_size([count], 8)
    return b.const(first + np.arange(count) * step, start.dtype)


@imports("CONCATENATION")
def concatenation(
    b: Builder, *parts: Value, axis: int = 0, fused_activation_function: int = 0
) -> Value:
    parts = tuple(part if part.rank else part.reshape(1) for part in parts)
    return fused(b, b.concat(parts, axis), fused_activation_function)


@moves("PACK", ignores=["values_count"])
def pack(b: Builder, *parts: Value, axis: int = 0) -> Value:
    return b.stack(parts, axis)


@moves("PAD", "PADV2")
def pad(b: Builder, x: Value, paddings: Value, value: Value | None = None) -> Value:
    pads = pairs(paddings, _PADS)
    return b.pad(x, pads) if value is None else boxes.pad_with(b, x, pads, value)


@moves("MIRROR_PAD")
def mirror_pad(b: Builder, x: Value, paddings: Value, *, mode: int = 0) -> Value:
    require(mode in _MIRRORS, "the mode is REFLECT or SYMMETRIC", f"mode {mode}")
    pads = pairs(paddings, _PADS)
    if any(max(pair) > size for pair, size in zip(pads, x.shape, strict=True)):
        raise ModelError(f"shape {list(x.shape)} is too small to be mirrored by {pads}")
    return b.pad(x, pads, _MIRRORS[mode])


@moves("MATRIX_DIAG")
def matrix_diag(b: Builder, diagonal: Value) -> Value:
    size = diagonal.shape[-1]
    check_constant_size((size, size))
    return b.select(b.const(np.eye(size, dtype=BOOL)), diagonal[..., None], 0)


@moves("MATRIX_SET_DIAG")
def matrix_set_diag(b: Builder, x: Value, diagonal: Value) -> Value:
    *_, rows, columns = x.shape
    check_constant_size((rows, columns))
    by_row = b.pad(diagonal, [*[(0, 0)] * (x.rank - 2), (0, rows - diagonal.shape[-1])])
    return b.select(b.const(np.eye(rows, columns, dtype=BOOL)), by_row[..., None], x)
