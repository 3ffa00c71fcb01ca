"""Dilation, padding and reductions over windows, on any axes, as StableHLO defines them."""

from collections.abc import Callable, Sequence
from functools import reduce

from tflite import ReduceWindowFunction

from nnconv.frontends.tflite.operators.common import Ints, must_be_known, sizes
from nnconv.frontends.tflite.operators.shapes import moves
from nnconv.frontends.tflite.registry import imports, require
from nnconv.frontends.tflite.scope import Scope
from nnconv.ir.builder import Builder
from nnconv.ir.formulas import windows
from nnconv.ir.value import Value

Combine = Callable[[Value, Value], Value]

KNOWN_REDUCTION = "the reduction is a sum, product, minimum, maximum, all or any"
_WINDOW, _DILATIONS = "the window's shape, strides and dilations", "the dilations"


def _dilated(b: Builder, x: Value, steps: Sequence[int], fill: float) -> Value:
    for axis, (size, step) in enumerate(zip(x.shape, steps, strict=True)):
        x = windows.spread(b, x, axis, step, fill).along(axis, slice((size - 1) * step + 1))
    return x


def _filler(value: Value) -> float:
    return value.known("the padding value").item()


@moves("DILATE", limits=[must_be_known(_DILATIONS), must_be_known("the padding value")])
def dilate(b: Builder, x: Value, dilations: Value, value: Value) -> Value:
    return _dilated(b, x, sizes(dilations, _DILATIONS), _filler(value))


@moves("STABLEHLO_PAD", limits=[must_be_known("the padding value")])
def pad(
    b: Builder,
    x: Value,
    value: Value,
    *,
    edge_padding_low: Ints,
    edge_padding_high: Ints,
    interior_padding: Ints,
) -> Value:
    x = _dilated(b, x, [gap + 1 for gap in interior_padding], _filler(value))
    return b.pad(
        x, list(zip(edge_padding_low, edge_padding_high, strict=True)), fill=_filler(value)
    )


def _reduce_windows(
    b: Builder, x: Value, start: Value, combine: Combine, axes: Sequence[windows.Slide]
) -> Value:
    """The function is associative, so each axis is reduced by itself."""
    for axis, slide in enumerate(axes):
        x = reduce(combine, windows.taps_along(b, x, axis, slide))
    return combine(x, start.reshape())


@imports("REDUCE_WINDOW", limits=[must_be_known(_WINDOW), KNOWN_REDUCTION])
def reduce_window(
    b: Builder, x: Value, start: Value, *window: Value, reduce_function: int = 0
) -> Value:
    functions: dict[int, Combine] = {
        ReduceWindowFunction.ADD: b.add,
        ReduceWindowFunction.MUL: b.mul,
        ReduceWindowFunction.MINIMUM: b.minimum,
        ReduceWindowFunction.MAXIMUM: b.maximum,
        ReduceWindowFunction.ALL: b.logical_and,
        ReduceWindowFunction.ANY: b.logical_or,
    }
    require(reduce_function in functions, KNOWN_REDUCTION, f"function {reduce_function}")
    columns = zip(*[sizes(vector, _WINDOW) for vector in window], strict=True)
    axes = [windows.Slide(taps, stride, dilation=gap) for taps, stride, gap in columns]
    return _reduce_windows(b, x, start, functions[reduce_function], axes)


@imports("STABLEHLO_REDUCE_WINDOW", limits=[must_be_known("the padding value")])
def stablehlo_reduce_window(
    b: Builder,
    x: Value,
    start: Value,
    *,
    scope: Scope,
    window_dimensions: Ints,
    window_strides: Ints,
    base_dilations: Ints,
    window_dilations: Ints,
    padding: Ints,
    body_subgraph_index: int,
) -> Value:
    def combine(first: Value, second: Value) -> Value:
        return scope.call(b, body_subgraph_index, [first, second])[0]

    ones, pads = (1,) * x.rank, padding or (0, 0) * x.rank
    x = _dilated(b, x, base_dilations or ones, _filler(start))
    x = b.pad(x, list(zip(pads[::2], pads[1::2], strict=True)), fill=_filler(start))
    columns = zip(window_dimensions, window_strides or ones, window_dilations or ones, strict=True)
    axes = [windows.Slide(taps, stride, dilation=gap) for taps, stride, gap in columns]
    return _reduce_windows(b, x, start, combine, axes)
