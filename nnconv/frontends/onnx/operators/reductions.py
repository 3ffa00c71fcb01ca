"""Operators that reduce or accumulate along axes."""

from collections.abc import Callable, Sequence
from math import inf

import numpy as np

from nnconv.frontends.onnx.operators.codes import on_codes
from nnconv.frontends.onnx.registry import Flag, KnownInt, KnownInts, imports
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import math, scans
from nnconv.ir.types import BOOL, F32, I64
from nnconv.ir.value import Value

# Each keeps the reduced axes, with size 1.
Reduce = Callable[[Builder, Value, Sequence[int]], Value]


def _in_float(formula: Reduce) -> Reduce:
    return lambda b, x, axes: formula(b, x.astype(F32), axes).astype(x.dtype)


def _extreme(of_numbers: Reduce, of_bools: Reduce) -> Reduce:
    def extreme(b: Builder, x: Value, axes: Sequence[int]) -> Value:
        if found := on_codes(x):
            return b.quantize(of_numbers(b, found[0], axes), found[1])
        return (of_bools if x.dtype == BOOL else of_numbers)(b, x, axes)

    return extreme


def _of_nothing(b: Builder, shape: Sequence[int], x: Value, fill: float) -> Value:
    if x.dtype == BOOL:
        return b.full(shape, fill > 0, BOOL)
    if not x.is_float:
        fill = max(np.iinfo(x.dtype).min, min(np.iinfo(x.dtype).max, fill))
    return b.full(shape, fill, x.dtype)


def _imports_reduction(op_type: str, formula: Reduce, of_nothing: float) -> None:
    @imports(op_type)
    def reduction(
        b: Builder,
        x: Value,
        axes: KnownInts | None = None,
        *,
        keepdims: Flag = 1,
        noop_with_empty_axes: Flag = 0,
    ) -> Value:
        chosen = sorted(set(map(x.axis, axes or (() if noop_with_empty_axes else range(x.rank)))))
        shape = [
            1 if i in chosen else n for i, n in enumerate(x.shape) if keepdims or i not in chosen
        ]
        return (
            b.reshape(formula(b, x, chosen), shape)
            if x.size
            else _of_nothing(b, shape, x, of_nothing)
        )


_REDUCTIONS: dict[str, tuple[Reduce, float]] = {
    "ReduceL1": (lambda b, x, axes: b.sum(abs(x), axes), 0),
    "ReduceL2": (_in_float(lambda b, x, axes: b.sqrt(b.sum(x * x, axes))), 0),
    "ReduceLogSum": (_in_float(lambda b, x, axes: b.log(b.sum(x, axes))), -inf),
    "ReduceLogSumExp": (_in_float(math.log_sum_exp), -inf),
    "ReduceMax": (_extreme(Builder.max, Builder.any), -inf),
    "ReduceMean": (math.mean, 0),
    "ReduceMin": (_extreme(Builder.min, Builder.all), inf),
    "ReduceProd": (Builder.prod, 1),
    "ReduceSum": (Builder.sum, 0),
    "ReduceSumSquare": (lambda b, x, axes: b.sum(x * x, axes), 0),
}
for _op_type, _definition in _REDUCTIONS.items():
    _imports_reduction(_op_type, *_definition)


def _imports_search(op_type: str, first_index: Callable[[Builder, Value, int], Value]) -> None:
    @imports(op_type)
    def search(
        b: Builder, x: Value, *, axis: int = 0, keepdims: Flag = 1, select_last_index: Flag = 0
    ) -> Value:
        if select_last_index:
            index = x.shape[axis] - 1 - first_index(b, x.along(axis, slice(None, None, -1)), axis)
        else:
            index = first_index(b, x, axis)
        return (index if keepdims else index.along(axis, 0)).astype(I64)


_imports_search("ArgMax", Builder.argmax)
_imports_search("ArgMin", Builder.argmin)


@imports("CumSum")
def cum_sum(
    b: Builder, x: Value, axis: KnownInt, *, exclusive: Flag = 0, reverse: Flag = 0
) -> Value:
    return scans.cumsum(b, x, axis, bool(exclusive), bool(reverse))


@imports("CumProd")
def cum_prod(
    b: Builder, x: Value, axis: KnownInt, *, exclusive: Flag = 0, reverse: Flag = 0
) -> Value:
    return scans.scan(b, x, axis, b.mul, 1, bool(exclusive), bool(reverse))
