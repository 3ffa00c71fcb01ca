"""Arithmetic on shapes and their axes."""

from collections.abc import Sequence
from itertools import groupby
from math import prod

from nnconv.ir.types import Array, Pair, Shape, with_rank


def matching_groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes, ignoring those of size 1, that a reshape maps to each other."""
    sides = [[axis for axis, n in enumerate(shape) if n != 1] for shape in (old, new)]
    groups = []
    while sides[0]:
        taken: tuple[list[int], list[int]] = ([], [])
        sizes = [1, 1]
        while not taken[0] or sizes[0] != sizes[1]:
            side = int(sizes[1] < sizes[0])
            taken[side].append(sides[side].pop(0))
            sizes[side] *= (old, new)[side][taken[side][-1]]
        groups.append(taken)
    return groups


def carried_shape(operand: Shape, old: Shape, new: Shape) -> Shape | None:
    """The shape in which an operand that broadcasts against `old` does the same against `new`."""
    if prod(operand) == 1:
        return ()
    operand, carried = with_rank(operand, len(old)), [1] * len(new)
    for old_axes, new_axes in matching_groups(old, new):
        spans = {operand[axis] != 1 for axis in old_axes}
        if len(spans) == 2:
            return None
        if spans == {True}:
            for axis in new_axes:
                carried[axis] = new[axis]
    return tuple(carried)


def runs_of(kinds: Sequence[object]) -> list[list[int]]:
    """Neighbouring axes of one kind, as lists. An axis whose kind is None is left out."""
    kept = [axis for axis, kind in enumerate(kinds) if kind is not None]
    return [list(run) for _, run in groupby(kept, key=kinds.__getitem__)]


def merged(shape: Shape, runs: Sequence[Sequence[int]]) -> Shape:
    """The shape with each run of axes as one."""
    return tuple([prod([shape[axis] for axis in run]) for run in runs])


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The shape as (all before the axis, the axis, all after it)."""
    return prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])


def unbroadcast(array: Array) -> Array:
    """A broadcast view with its repeated axes cut back to size 1."""
    return array[tuple([slice(None) if stride else slice(1) for stride in array.strides])]


def as_slices(ranges: Sequence[range]) -> tuple[slice, ...]:
    """The ranges as an index for numpy, to which a stop of -1 would mean the last."""
    return tuple(slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in ranges)


def dilated(kernel: Sequence[int], dilations: Pair) -> Pair:
    """The rows and columns that a dilated kernel spans."""
    return (kernel[0] - 1) * dilations[0] + 1, (kernel[1] - 1) * dilations[1] + 1
