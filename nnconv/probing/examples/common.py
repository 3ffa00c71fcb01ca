"""The shapes that most examples use, and ways to write many examples at once."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from nnconv.spec.rows import Shape

Example = dict[str, Any]
"""Besides operands and sizes: the number of "results", the "result" code, and "per_channel"."""


class Ladder(NamedTuple):
    """Examples of growing size, by which a limit on that size is found."""

    example: Callable[[int], Example]
    rungs: tuple[int, ...]


IMAGE, BATCH, MANY_ROWS, ONE = (1, 4, 4, 4), (2, 4, 4, 4), (1, 16, 16, 4), (1, 1, 1, 1)
IMAGES = [IMAGE, BATCH, MANY_ROWS, ONE]
LOW_RANKS = [(1, 4, 4), (2, 40, 4), (1, 4), (80, 4), (1, 1), (4,), (1,)]
SHAPES: list[Shape] = [*IMAGES, *LOW_RANKS, *((1, *[2] * rank) for rank in (4, 5, 6))]
WITH_LAYOUT = {"nchw": 0}


def by_shape(make: Callable[[Shape], Example], shapes: Iterable[Shape] = SHAPES) -> list[Example]:
    return [{"x": shape, **make(shape)} for shape in shapes]


def on_all_shapes(**operands: Any) -> list[Example]:
    return by_shape(lambda _: operands)


def with_changes(examples: list[Example], *changes: Example) -> list[Example]:
    """The examples, and the first one with each change."""
    return examples + [examples[0] | change for change in changes]
