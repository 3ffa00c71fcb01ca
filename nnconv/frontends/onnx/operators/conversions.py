"""Operators that hand a tensor on, as it is or in another type."""

from typing import Any, Literal

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from nnconv.errors import Refusal
from nnconv.frontends.bounded.noise import NOT_RANDOM
from nnconv.frontends.onnx.registry import Flag, NodeContext, imports
from nnconv.frontends.onnx.tensors import PLAIN_TYPES, held_as, type_name
from nnconv.ir.builder import Builder
from nnconv.ir.value import Value

Rounding = Literal["up", "down", "nearest"]
_CAST_LIMIT = "a tensor that is not constant is cast only to types of 16 bits or more, or to bytes"


@imports("Identity")
def identity(b: Builder, x: Any = None) -> Any:
    return x


@imports("Dropout", since=1)
def dropout_by_attributes(
    b: Builder, x: Value, *, ratio: float = 0.5, is_test: Literal[1] = 1, ctx: NodeContext
) -> tuple[Value, ...]:
    return dropout(b, x, ctx=ctx)


@imports("Dropout", since=12, limits="only as in inference, or with a ratio of 0")
def dropout(
    b: Builder,
    x: Value,
    ratio: Value | None = None,
    training_mode: Value | None = None,
    *,
    seed: int = 0,
    ctx: NodeContext,
) -> tuple[Value, ...]:
    drops = ratio is None or ratio.scalar() != 0
    if drops and training_mode is not None and training_mode.known("the training mode").item():
        raise Refusal(NOT_RANDOM, "training mode", "export the model in evaluation mode")
    return (x, b.full(x.shape, True, bool)) if ctx.wants(1) else (x,)


@imports("Cast", limits=_CAST_LIMIT)
def cast(
    b: Builder, x: Value, *, to: int, saturate: Flag = 1, round_mode: Rounding = "up"
) -> Value:
    """Floats are computed in float32, so only constants are rounded to a narrower float."""
    dtype = held_as(to)
    if x.const is not None and to != TensorProto.FLOAT and type_name(to) != "FLOAT8E8M0":
        stored = helper.tensor_dtype_to_np_dtype(to)
        if to in PLAIN_TYPES and dtype.kind != "f":
            return x.astype(dtype)
        saturates = saturate and type_name(to).startswith("FLOAT8")
        with np.errstate(all="ignore"):
            rounded = (
                numpy_helper.saturate_cast(x.const, stored) if saturates else x.const.astype(stored)
            )
        return b.const(rounded.astype(dtype))
    if to not in PLAIN_TYPES and to != TensorProto.BFLOAT16:
        raise Refusal(_CAST_LIMIT, type_name(to).lower())
    return x.astype(dtype)


@imports("CastLike", limits=_CAST_LIMIT)
def cast_like(
    b: Builder,
    x: Value,
    like: Value,
    *,
    saturate: Flag = 1,
    round_mode: Rounding = "up",
    ctx: NodeContext,
) -> Value:
    to = ctx.input_type(1)
    if to and held_as(to).kind == like.dtype.kind and to not in PLAIN_TYPES:
        return cast(b, x, to=to, saturate=saturate, round_mode=round_mode)
    return x.astype(like.dtype)
