"""Operators that reduce, accumulate or normalize along axes."""

from collections.abc import Callable, Collection
from functools import partial
from math import inf, nan
from typing import Any

from nnconv.frontends.bounded import reductions
from nnconv.frontends.bounded.reductions import extreme, with_neutral
from nnconv.frontends.bounded.rules import Call
from nnconv.frontends.bounded.tensor import LOWEST, Bounded, filled
from nnconv.frontends.tflite.bounded.registry import rule
from nnconv.frontends.tflite.operators.common import integer, integers
from nnconv.ir.value import Value

Reduce = Callable[[Call, Bounded, Collection[int]], Bounded]
_REDUCTIONS: dict[str, Reduce] = {
    "MEAN": partial(reductions.averaged, of_nothing=nan),
    "SUM": partial(with_neutral, neutral=0),
    "REDUCE_PROD": partial(with_neutral, neutral=1),
    "REDUCE_MAX": partial(extreme, of_nothing=LOWEST),
    "REDUCE_MIN": partial(extreme, of_nothing=-LOWEST),
    "REDUCE_ANY": partial(with_neutral, neutral=False),
    "REDUCE_ALL": partial(with_neutral, neutral=True),
}


@rule(*_REDUCTIONS)
def reduction(call: Call, x: Bounded, axes: Value, **_: bool) -> Bounded:
    chosen = sorted(set(map(x.data.axis, integers(axes, "the axes"))))
    return _REDUCTIONS[call.operator](call, x, chosen)


@rule("ARG_MAX", "ARG_MIN")
def position(call: Call, x: Bounded, axis: Value) -> Bounded:
    return reductions.position(call, x, x.data.axis(integer(axis, "the axes")))


@rule("CUMSUM")
def cumsum(call: Call, x: Bounded, axis: Value, **_: bool) -> Bounded:
    zeroed = filled(call.b, x, 0, [x.data.axis(integer(axis, "the axes"))])
    return Bounded(call.plain(zeroed), x.sizes)


@rule("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION")
def normalization(call: Call, x: Bounded, **_: Any) -> Bounded:
    neutral = 0 if call.operator == "L2_NORMALIZATION" else -inf
    return Bounded(call.plain(filled(call.b, x, neutral, [x.rank - 1])), x.sizes)
