"""Operators that reduce, accumulate or normalize along axes."""

from collections.abc import Callable, Collection
from functools import partial
from math import inf
from typing import Any

from nnconv.frontends.bounded import reductions, slicing
from nnconv.frontends.bounded.counts import as_value
from nnconv.frontends.bounded.reductions import extreme, reduced, with_neutral
from nnconv.frontends.bounded.rules import Call, require_fixed_axes
from nnconv.frontends.bounded.tensor import Bounded, extended, filled
from nnconv.frontends.onnx.bounded.registry import Numbers, fixed, listed, rule
from nnconv.ir.formulas.normalization import scale_and_shift
from nnconv.ir.value import Value

Reduce = Callable[[Call, Bounded, Collection[int]], Bounded]


def _reduction(reduce: Reduce, call: Call, x: Bounded, axes: Numbers = None, **flags: int) -> Any:
    every = () if flags.get("noop_with_empty_axes") else range(x.rank)
    return reduce(call, x, sorted(set(map(x.data.axis, fixed(axes, "axes") or every))))


def _over_space(reduce: Reduce, call: Call, x: Bounded, **_: Any) -> Bounded:
    return reduce(call, x, range(2, x.rank))


_sum = partial(with_neutral, neutral=0)
_largest = partial(extreme, of_nothing=-inf)
_REDUCTIONS: dict[str, Reduce] = {
    "ReduceL1 ReduceL2 ReduceLogSum ReduceSum ReduceSumSquare": _sum,
    "ReduceLogSumExp": reductions.log_sum_exp,
    "ReduceMax": _largest,
    "ReduceMean": reductions.averaged,
    "ReduceMin": partial(extreme, of_nothing=inf),
    "ReduceProd": partial(with_neutral, neutral=1),
}
for _operators, _reduce in _REDUCTIONS.items():
    rule(*_operators.split())(partial(_reduction, _reduce))
rule("GlobalAveragePool")(partial(_over_space, reductions.averaged))
rule("GlobalMaxPool")(partial(_over_space, _largest))
rule("GlobalLpPool")(partial(_over_space, _sum))


@rule("ArgMax", "ArgMin")
def position(call: Call, x: Bounded, *, axis: int = 0, select_last_index: int = 0, **_: int) -> Any:
    axis = x.data.axis(axis)
    if not select_last_index or axis not in x.varying:
        return reductions.position(call, x, axis)
    backward = slicing.slice_axis(call.bounds, x, axis, None, None, -1)
    from_end = reductions.position(call, backward, axis, select_last_index=0)
    return reduced(x, as_value(call.b, x.sizes[axis] - 1) - from_end.data, [axis])


def _running(neutral: int, call: Call, x: Bounded, axis: Value, **_: int) -> Bounded:
    return Bounded(
        call.plain(filled(call.b, x, neutral, map(x.data.axis, fixed(axis, "axis")))), x.sizes
    )


rule("CumSum")(partial(_running, 0))
rule("CumProd")(partial(_running, 1))


def _normalized_axes(call: Call, x: Bounded, axis: int | None) -> Collection[int]:
    """Before opset 13, all from `axis` onward."""
    if call.version < 13:
        return range(x.data.axis(1 if axis is None else axis), x.rank)
    return [x.data.axis(-1 if axis is None else axis)]


@rule("Softmax", "LogSoftmax")
def softmax(call: Call, x: Bounded, *, axis: int | None = None) -> Bounded:
    return Bounded(call.plain(filled(call.b, x, -inf, _normalized_axes(call, x, axis))), x.sizes)


@rule("Hardmax")
def hardmax(call: Call, x: Bounded, *, axis: int | None = None) -> Bounded:
    return Bounded(call.plain(extended(call.b, x, _normalized_axes(call, x, axis))), x.sizes)


@rule("LpNormalization")
def lp_normalization(call: Call, x: Bounded, *, axis: int = -1, **_: int) -> Bounded:
    return Bounded(call.plain(filled(call.b, x, 0, [x.data.axis(axis)])), x.sizes)


@rule("BatchNormalization")
def batch_normalization(call: Call, x: Bounded, *_: Value, **attributes: Any) -> Bounded:
    require_fixed_axes(x, [1])
    if attributes.get("training_mode") or any(call.bounds.results[1:]):
        require_fixed_axes(x, range(x.rank), "training mode")
    return Bounded(listed(call.plain(x.data))[0], x.sizes)


@rule("InstanceNormalization")
def instance_normalization(
    call: Call, x: Bounded, scale: Value, bias: Value, *, epsilon: float = 1e-5
) -> Bounded:
    require_fixed_axes(x, [1])
    y = reductions.standardize(call.b, x, range(2, x.rank), epsilon)
    by_channel = [p.reshape(-1, *[1] * (x.rank - 2)) for p in (scale, bias)]
    return Bounded(scale_and_shift(y, *by_channel), x.sizes)


@rule("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_normalization(call: Call, x: Bounded, *_: Value, axis: int = -1, **__: Any) -> Any:
    """Its weights span the normalized axes, so those have a fixed size."""
    axes = range(x.data.axis(axis), x.rank)
    require_fixed_axes(x, axes)
    y, *statistics = listed(call.plain(x.data))
    return [Bounded(y, x.sizes), *[reduced(x, data, axes) for data in statistics]]
