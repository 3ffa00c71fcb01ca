"""Partly known shapes, and a caller's bytes as an operand's value."""

from collections.abc import Sequence

import numpy as np

from nnconv.runtime.results import bad_data
from nnconv.spec.graph import Array, OperandType
from nnconv.spec.rows import Shape


def agrees(declared: Shape, actual: Shape) -> bool:
    """Whether `actual` keeps all that is known in `declared`."""
    if not declared:
        return True
    return len(declared) == len(actual) and all(
        size in (0, found) for size, found in zip(declared, actual, strict=True)
    )


def merge_shapes(first: Sequence[int], second: Sequence[int]) -> Shape:
    """All that either knows."""
    if not first or not second:
        return tuple(first or second)
    merged = tuple(map(max, first, second))
    if not (agrees(tuple(first), merged) and agrees(tuple(second), merged)):
        raise bad_data(f"the shapes {list(first)} and {list(second)} contradict each other")
    return merged


def view_as(buffer: Array, type_: OperandType) -> Array:
    """The first bytes of `buffer` as a value of the type, without a copy."""
    if buffer.dtype == type_.dtype and buffer.shape == type_.shape:
        return buffer
    octets = buffer.reshape(-1).view(np.uint8)
    return octets[: type_.nbytes].view(type_.dtype).reshape(type_.shape)


def canonical(value: Array) -> Array:
    """C takes any byte but 0 as true and any address as aligned enough; numpy does neither."""
    if value.dtype.kind == "b":
        return np.asarray(value.view(np.uint8) != 0)
    return value if value.flags.aligned else value.copy()
