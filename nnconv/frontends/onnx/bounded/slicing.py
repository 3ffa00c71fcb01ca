"""Operators that cut a tensor or pad it."""

from typing import Any

from nnconv.frontends.bounded import slicing
from nnconv.frontends.bounded.counts import Size, maximum, minimum
from nnconv.frontends.bounded.rules import Call
from nnconv.frontends.bounded.tensor import Bounded
from nnconv.frontends.onnx.bounded.registry import Numbers, computed, fixed, rule
from nnconv.ir.formulas.boxes import known_offsets
from nnconv.ir.value import Value

_TO_THE_END = (2**31 - 1, 2**63 - 1)  # onnxruntime reads them so in either direction


@rule("Slice", "DynamicSlice", sized_by=[1, 2])
def slice_(
    call: Call,
    x: Bounded,
    starts: Numbers,
    ends: Numbers,
    axes: Numbers = None,
    steps: Numbers = None,
) -> Any:
    strides = fixed(steps, "steps")
    if not x.varying and _is_window(call, starts, ends, strides):
        return call.plain(x.data)
    firsts, lasts = computed(call, starts), computed(call, ends)
    chosen = map(x.data.axis, fixed(axes, "axes") or range(len(firsts)))
    for axis, start, end, step in zip(
        chosen, firsts, lasts, strides or [1] * len(firsts), strict=True
    ):
        if step < 0 and start != -1:  # unlike Python, ONNX moves an early start to the first cell
            start = maximum(slicing.from_front(call.bounds, start, x.sizes[axis]), 0)
        stop = None if end in _TO_THE_END else end
        x = slicing.slice_axis(call.bounds, x, axis, start, stop, step)
    return x


def _is_window(call: Call, starts: Numbers, ends: Numbers, steps: list[int]) -> bool:
    """A fixed length at a computed place keeps its fixed size, as in a cache."""
    assert isinstance(starts, Value) and isinstance(ends, Value)
    return not call.bounds.is_from_shapes(starts) and all(
        (starts[i].const is not None and ends[i].const is not None)
        or known_offsets(starts[i, None], ends[i, None], step) is not None
        for i, step in enumerate(steps or [1] * starts.size)
    )


@rule("Split", sized_by=[1])
def split(call: Call, x: Bounded, split: Numbers = None, *, axis: int = 0, **_: Any) -> Any:
    axis, count = x.data.axis(axis), len(call.bounds.results)
    if not (sizes := computed(call, split)):
        size = x.sizes[axis]
        chunk = (size + count - 1) // count
        sizes = [minimum(maximum(size - chunk * i, 0), chunk) for i in range(count)]
    return slicing.split(call.bounds, x, axis, sizes)


@rule("Pad", sized_by=[1])
def pad(
    call: Call,
    x: Bounded,
    pads: Numbers,
    value: Value | float | None = None,
    axes: Numbers = None,
    *,
    mode: Any = "constant",
) -> Bounded:
    amounts, chosen = computed(call, pads), fixed(axes, "axes") or range(x.rank)
    pairs: list[tuple[Size, Size]] = [(0, 0)] * x.rank
    for axis, *pair in zip(chosen, amounts[: len(chosen)], amounts[len(chosen) :], strict=True):
        pairs[x.data.axis(axis)] = pair[0], pair[1]
    if not isinstance(value, Value) or not value.size:
        value = call.b.const(value if isinstance(value, float) else 0, x.data.dtype)
    return slicing.pad(call.bounds, x, pairs, mode, value)
