"""Products, convolutions, pools and recurrent layers."""

from collections.abc import Sequence
from typing import Any

from nnconv.frontends.bounded import layers
from nnconv.frontends.bounded.broadcasting import common_sizes, stretched
from nnconv.frontends.bounded.counts import Count, Size, as_value, maximum, room
from nnconv.frontends.bounded.layers import Windows
from nnconv.frontends.bounded.rules import EVERY, Call, require_fixed_axes
from nnconv.frontends.bounded.tensor import Bounded, bounded, filled
from nnconv.frontends.onnx.bounded.registry import fixed, listed, rule
from nnconv.frontends.onnx.operators.convolution import steps
from nnconv.ir.formulas.einsum import parse_equation
from nnconv.ir.formulas.windows import Slide
from nnconv.ir.types import I32
from nnconv.ir.value import Value


@rule("MatMul", padded=(0, 1))
def matmul(call: Call, x: Bounded, y: Bounded) -> Bounded:
    return layers.matmul(call.bounds, x, y)


@rule("Gemm", padded=EVERY)
def gemm(call: Call, x: Bounded, y: Bounded, c: Bounded | None = None, **attributes: Any) -> Any:
    b, x_axis, y_axis = call.b, 1 - attributes.get("transA", 0), attributes.get("transB", 0)
    depth = call.bounds.same([x.sizes[x_axis], y.sizes[y_axis]])
    sizes = x.sizes[1 - x_axis], y.sizes[1 - y_axis]
    sides = [
        filled(b, bounded(b, side.data, side.with_size(axis, depth)), 0, [axis])
        for side, axis in ((x, x_axis), (y, y_axis))
    ]
    if c is None:
        return Bounded(call.plain(*sides), sizes)
    for size, common in zip(sizes, common_sizes(call.bounds, [sizes, c.sizes]), strict=True):
        call.bounds.same([size, common])
    shape = [min(n, room(size)) for n, size in zip(c.data.shape, sizes[2 - c.rank :], strict=True)]
    addend = stretched(call.bounds, c, sizes) if c.varying else bounded(b, c.data, shape).data
    return bounded(b, call.plain(*sides, addend), sizes)


@rule("Einsum", padded=EVERY)
def einsum(call: Call, *operands: Bounded, equation: str) -> Bounded:
    b, (terms, result) = call.b, parse_equation(equation, [x.rank for x in operands])
    by_letter: dict[str, list[Size]] = {}
    for x, term in zip(operands, terms, strict=True):
        for letter, size in zip(term, x.sizes, strict=True):
            by_letter.setdefault(letter, []).extend([size] * (size != 1))
    sizes = {letter: call.bounds.same(found or [1]) for letter, found in by_letter.items()}
    sides = []
    for x, term in zip(operands, terms, strict=True):
        x = bounded(
            b, x.data, [n if n == 1 else sizes[k] for k, n in zip(term, x.sizes, strict=True)]
        )
        sides.append(filled(b, x, 0, [i for i, letter in enumerate(term) if letter not in result]))
    return Bounded(call.plain(*sides), tuple([sizes[letter] for letter in result]))


def _windows(x: Bounded, window: Sequence[int], attributes: dict[str, Any]) -> Windows:
    if attributes.get("ceil_mode"):
        require_fixed_axes(x, range(2, x.rank), "ceil_mode")
    auto_pad = attributes.get("auto_pad", "")
    given = [attributes.get(name, ()) for name in ("strides", "pads", "dilations")]
    moves = steps(x.data.shape[2:], window, given[0], given[1], given[2], auto_pad)
    return Windows(x, 2, list(map(Slide, window, *moves)), auto_pad.startswith("SAME"))


@rule("Conv")
def conv(call: Call, x: Bounded, weights: Value, *_: Value, **attributes: Any) -> Bounded:
    return _windows(x, weights.shape[2:], attributes).convolved(call)


@rule("MaxPool")
def max_pool(call: Call, x: Bounded, **attributes: Any) -> Bounded:
    windows = _windows(x, attributes["kernel_shape"], attributes)
    return windows.largest(call, lambda data: call.plain(data)[0])


@rule("AveragePool", "LpPool")
def average_pool(call: Call, x: Bounded, **attributes: Any) -> Bounded:
    windows = _windows(x, attributes["kernel_shape"], attributes)
    if call.operator == "LpPool" or attributes.get("count_include_pad"):
        return windows.convolved(call)
    return windows.averaged(call, call.plain)


@rule("ConvTranspose")
def conv_transpose(call: Call, x: Bounded, *_: Value, **attributes: Any) -> Bounded:
    space = range(2, x.rank)
    require_fixed_axes(x, [1])
    if attributes.get("output_shape"):
        require_fixed_axes(x, space, "output_shape")
    data = call.plain(filled(call.b, x, 0, space))
    sizes: list[Size] = [x.sizes[0], data.shape[1]]
    for axis, stride in zip(space, attributes.get("strides") or [1] * len(space), strict=True):
        sizes.append(maximum((x.sizes[axis] - x.data.shape[axis]) * stride + data.shape[axis], 0))
    return bounded(call.b, data, sizes)


@rule("STFT")
def stft(
    call: Call, signal: Bounded, step: Value, window: Value | None = None, *rest: Value, **_: int
) -> Bounded:
    require_fixed_axes(signal, [2] if rest or window is not None else [1, 2])
    data, (stride,) = call.plain(signal.data), fixed(step, "frame_step")
    (length,) = (
        fixed(rest[0], "frame_length") if rest else [window.size if window is not None else 0]
    )
    size = signal.sizes[1]
    frames = maximum((size - length) // stride + 1, 0) if isinstance(size, Count) else data.shape[1]
    return bounded(call.b, data, (signal.sizes[0], frames, *data.shape[2:]))


@rule("LSTM", "GRU", "RNN", padded=(0, 5, 6))
def recurrent(call: Call, x: Bounded, *rest: Any, layout: int = 0, **_: Any) -> list[Bounded]:
    """Steps past the count are like those past a sequence's length."""
    b, (weights, recurrence, bias, lengths, *states) = (
        call.b,
        [*rest, None, None][: max(len(rest), 4)],
    )
    require_fixed_axes(x, [2])
    steps, batch = x.sizes[layout], x.sizes[1 - layout]
    for at, state in enumerate(states[:2]):
        if state is not None:
            call.bounds.same([batch, state.sizes[1 - layout]])
            states[at] = bounded(b, state.data, state.with_size(1 - layout, batch)).data
    if lengths is not None:
        require_fixed_axes(x, [0, 1], "sequence_lens")
    elif isinstance(steps, Count):
        lengths = b.cast(as_value(b, steps), I32, fits=True).broadcast_to([room(batch)])
    y, *lasts = listed(call.plain(filled(b, x, 0), weights, recurrence, bias, lengths, *states))
    directions, _, units = rest[1].shape
    state_sizes = (batch, directions, units) if layout else (directions, batch, units)
    sizes = (batch, steps, directions, units) if layout else (steps, *state_sizes)
    return [Bounded(y, sizes), *[Bounded(last, state_sizes) for last in lasts]]
