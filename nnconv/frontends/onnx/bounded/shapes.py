"""Operators that ask for, make or change a shape."""

from collections.abc import Sequence
from typing import Any

from nnconv.frontends.bounded import reshaping, slicing
from nnconv.frontends.bounded.broadcasting import expand
from nnconv.frontends.bounded.counts import product
from nnconv.frontends.bounded.rules import EVERY, Call
from nnconv.frontends.bounded.tensor import Bounded
from nnconv.frontends.onnx.bounded.registry import Numbers, computed, fixed, rule
from nnconv.ir.formulas.boxes import known_offsets
from nnconv.ir.types import I64
from nnconv.ir.value import Value


@rule("Shape")
def shape_of(call: Call, x: Bounded, *, start: int = 0, end: int | None = None) -> Value:
    return call.bounds.shape_of(x.sizes[start:end])


@rule("Size")
def size_of(call: Call, x: Bounded) -> Value:
    return call.bounds.shape_of([product(x.sizes)], is_scalar=True)


@rule("Reshape", sized_by=[1])
def reshape(call: Call, x: Bounded, shape: Numbers, *, allowzero: int = 0) -> Bounded:
    sizes = [n if n != 0 or allowzero else x.sizes[i] for i, n in enumerate(computed(call, shape))]
    return reshaping.reshape(call.bounds, x, sizes)


@rule("Flatten")
def flatten(call: Call, x: Bounded, *, axis: int = 1) -> Bounded:
    at = axis if axis == x.rank else x.data.axis(axis)
    return reshaping.reshape(call.bounds, x, [product(x.sizes[:at]), product(x.sizes[at:])])


@rule("Squeeze")
def squeeze(call: Call, x: Bounded, axes: Numbers = None) -> Bounded:
    return reshaping.squeeze(call.bounds, x, fixed(axes, "axes"))


@rule("Unsqueeze")
def unsqueeze(call: Call, x: Bounded, axes: Numbers) -> Bounded:
    return reshaping.unsqueeze(x, fixed(axes, "axes"))


@rule("Transpose")
def transpose(call: Call, x: Bounded, *, perm: Sequence[int] = ()) -> Bounded:
    return reshaping.transpose(x, perm or range(x.rank)[::-1])


@rule("Concat", padded=EVERY)
def concat(call: Call, *parts: Bounded, axis: int = 1) -> Bounded:
    return slicing.concat(call.bounds, [part for part in parts if part.data.size] or parts, axis)


@rule("Expand", sized_by=[1])
def expand_to(call: Call, x: Bounded, shape: Value) -> Bounded:
    return expand(call.bounds, x, computed(call, shape))


@rule("ConstantOfShape", padded=(), sized_by=[0])
def constant_of_shape(call: Call, shape: Value, **_: Any) -> Bounded:
    fill = call.plain(call.b.full([0], 0, I64))
    return expand(call.bounds, Bounded(fill, ()), computed(call, shape))


@rule("Tile", sized_by=[1])
def tile(call: Call, x: Bounded, repeats: Value) -> Bounded:
    return reshaping.tile(call.bounds, x, computed(call, repeats))


@rule("Range", "com.microsoft.Range", padded=(), sized_by=[0, 1, 2])
def range_(call: Call, start: Value, limit: Value, delta: Value | None = None, **_: Any) -> Any:
    delta = call.b.const(1, start.dtype) if delta is None else delta
    if delta.const is not None and known_offsets(start, limit, delta.const.item()) is not None:
        return call.plain()
    return slicing.arange(call.bounds, start, limit, delta)
