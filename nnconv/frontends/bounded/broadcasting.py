"""Operators that work cell by cell or row by row, so that padding only ever meets padding."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from nnconv.errors import ModelError
from nnconv.frontends.bounded import counts
from nnconv.frontends.bounded.bounds import Bounds
from nnconv.frontends.bounded.counts import Count, Size, room
from nnconv.frontends.bounded.rules import Call, require_fixed_axes
from nnconv.frontends.bounded.tensor import Bounded, bounded, cells, filled, fit, pick
from nnconv.ir.types import I64
from nnconv.ir.value import Value


def common_sizes(bounds: Bounds, shapes: Sequence[Sequence[Size]]) -> tuple[Size, ...]:
    """numpy's broadcasting, in which a count that turns out to be 1 stretches too."""
    rank = max(map(len, shapes))
    columns = zip(*[(1,) * (rank - len(shape)) + tuple(shape) for shape in shapes], strict=True)
    return tuple([reduce(partial(_common_size, bounds), column) for column in columns])


def _common_size(bounds: Bounds, first: Size, second: Size) -> Size:
    if first == second or 1 in (first, second):
        return second if first == 1 else first
    if isinstance(first, int) and isinstance(second, int):
        raise ModelError(f"sizes {first} and {second} do not broadcast")
    equal = partial(counts.equal, bounds.b)
    bounds.require(equal(first, second) | equal(first, 1) | equal(second, 1))
    if isinstance(second, int):
        return second
    return counts.choose(bounds.unknowns, equal(first, 1), second, first)


def stretched(bounds: Bounds, x: Bounded, sizes: Sequence[Size]) -> Value:
    """Data that broadcasts against a tensor of these sizes as the source's tensor does."""
    b, data = bounds.b, x.data
    shape = list(data.shape)
    for axis, (own, size) in enumerate(zip(x.sizes, sizes[len(sizes) - x.rank :], strict=True)):
        if isinstance(own, Count):
            shape[axis] = room(size)
            if own != size:
                steps = (~counts.equal(b, own, 1)).astype(I64)
                data = pick(b, data, steps * cells(room(size)), axis)
    return fit(b, data, shape)


def expand(bounds: Bounds, x: Bounded, shape: Sequence[Size]) -> Bounded:
    sizes = common_sizes(bounds, [x.sizes, [bounds.admit(size) for size in shape]])
    data = stretched(bounds, x, sizes).broadcast_to([room(size) for size in sizes])
    return bounded(bounds.b, data, sizes)


def elementwise(call: Call, *inputs: Bounded | None, **_: Any) -> Bounded:
    """The rule of an operator that broadcasts all its inputs."""
    sizes = common_sizes(call.bounds, [x.sizes for x in inputs if x])
    data = call.plain(*[stretched(call.bounds, x, sizes) if x else None for x in inputs])
    return bounded(call.b, data, sizes)


def cell_by_cell(call: Call, x: Bounded, *_: Value | None, **__: Any) -> Any:
    """The rule of an operator whose results have the shape of its first input."""
    results = call.plain(x.data)
    return [Bounded(y, x.sizes) for y in (results if isinstance(results, tuple) else [results])]


def row_by_row(call: Call, x: Bounded, *_: Value | None, **__: Any) -> Any:
    """The rule of an operator that treats each item of a batch by itself."""
    require_fixed_axes(x, range(x.rank > 1, x.rank))
    results = call.plain(filled(call.b, x, 0))
    made = results if isinstance(results, tuple) else [results]
    return [Bounded(y, (x.sizes[0], *y.shape[1:])) for y in made]
