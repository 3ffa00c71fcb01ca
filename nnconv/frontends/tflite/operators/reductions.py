"""Reductions, running sums and rankings."""

from collections.abc import Callable

from nnconv.frontends.tflite.operators.common import integer, integers, must_be_known
from nnconv.frontends.tflite.registry import Mode, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import math, scans
from nnconv.ir.types import I32
from nnconv.ir.value import Value

_AXES = "the axes"
_LIMITS = [must_be_known(_AXES)]


def _reduction(reduce: Callable[..., Value]) -> Callable[..., Value]:
    def importer(b: Builder, x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
        return reduce(b, x, integers(axes, _AXES) if x.rank else [], keep_dims)

    return importer


for kind, function, mode in [
    ("MEAN", math.mean, Mode.RESCALES),
    ("SUM", Builder.sum, Mode.RESCALES),
    ("REDUCE_PROD", Builder.prod, Mode.RESCALES),
    ("REDUCE_MAX", Builder.max, Mode.COPIES),
    ("REDUCE_MIN", Builder.min, Mode.COPIES),
    ("REDUCE_ANY", Builder.any, Mode.CODES),
    ("REDUCE_ALL", Builder.all, Mode.CODES),
]:
    imports(kind, mode=mode, limits=_LIMITS)(_reduction(function))


def _position(find: Callable[[Builder, Value, int], Value]) -> Callable[..., Value]:
    def importer(b: Builder, x: Value, axis: Value) -> Value:
        at = integer(axis, _AXES)
        return find(b, x.astype(I32) if x.dtype.kind == "b" else x, at).along(at, 0)

    return importer


imports("ARG_MAX", limits=_LIMITS, ignores=["output_type"])(_position(Builder.argmax))
imports("ARG_MIN", limits=_LIMITS, ignores=["output_type"])(_position(Builder.argmin))


@imports("TOPK_V2", mode=Mode.COPIES)
def top_k(b: Builder, x: Value, k: Value) -> tuple[Value, ...]:
    return b.top_k(x, integer(k, "the count"))


@imports("CUMSUM", limits=_LIMITS)
def cumsum(
    b: Builder, x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False
) -> Value:
    return scans.cumsum(b, x, integer(axis, _AXES), exclusive, reverse)
