"""TensorFlow's tensor lists, whose lengths are known at conversion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from nnconv.errors import Refusal
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.limits import check_unrolling
from nnconv.ir.types import DType, Shape
from nnconv.ir.value import Value

KNOWN_ELEMENTS = "a tensor list's elements must have one known shape where some are not set"


@dataclass(frozen=True, eq=False)
class TensorList:
    """`content` has each element, with None for one that is not set and reads as zeros.

    Once an index is computed at run time, it is instead one tensor with a row for each element.
    `element_shape` is as declared, with -1 for an unknown size, or None for an unknown rank.
    """

    content: tuple[Value | None, ...] | Value
    element_shape: Shape | None = None

    @classmethod
    def unset(cls, length: int, element_shape: Shape | None) -> Self:
        check_unrolling(length, "elements of a tensor list")
        return cls((None,) * length, element_shape)

    def __len__(self) -> int:
        return self.content.shape[0] if isinstance(self.content, Value) else len(self.content)

    @property
    def is_unset(self) -> bool:
        return not isinstance(self.content, Value) and all(x is None for x in self.content)

    @property
    def elements(self) -> list[Value | None]:
        if isinstance(self.content, Value):
            check_unrolling(len(self), "elements of a tensor list")
            return [self.content[index] for index in range(len(self))]
        return list(self.content)

    def with_elements(self, elements: Sequence[Value | None]) -> Self:
        check_unrolling(len(elements), "elements of a tensor list")
        return replace(self, content=tuple(elements))

    def zeros(self, b: Builder, dtype: DType, asked: Shape | None = None) -> Value:
        """What an element reads as before it is set. `asked` is the reader's idea of its shape."""
        if isinstance(self.content, Value):
            return b.full(self.content.shape[1:], 0, dtype)
        shapes = {x.shape for x in self.content if x is not None}
        if not shapes and (hints := [s for s in (self.element_shape, asked) if s is not None]):
            shapes = {tuple(map(max, zip(*hints, strict=True)))}
        if len(shapes) != 1 or -1 in min(shapes):
            raise Refusal(KNOWN_ELEMENTS, f"shapes {[list(shape) for shape in shapes]}")
        return b.full(min(shapes), 0, dtype)

    def filled(self, b: Builder, dtype: DType, asked: Shape | None = None) -> list[Value]:
        elements: list[Any] = self.elements
        if any(x is None for x in elements):
            zeros = self.zeros(b, dtype, asked)
            return [zeros if x is None else x for x in elements]
        return elements

    def stacked(self, b: Builder, dtype: DType | None = None, asked: Shape | None = None) -> Value:
        """`dtype` may be left out if an element is set."""
        if isinstance(self.content, Value):
            return self.content
        dtype = next((x.dtype for x in self.content if x is not None), dtype)
        if dtype is None:
            raise Refusal(KNOWN_ELEMENTS, "none is set")
        if not self.content:
            return b.full((0, *self.zeros(b, dtype, asked).shape), 0, dtype)
        return b.stack(self.filled(b, dtype, asked))
