"""How narrow a source stores its weights, so that the program's file may do the same."""

from collections.abc import Sequence
from math import prod

_LEAST_WEIGHTS = 256


class NarrowestWeights:
    """`bits` is 8 for all of at most so many."""

    def __init__(self) -> None:
        self.bits = 32

    def note(self, bits: int, shape: Sequence[int]) -> None:
        if bits < self.bits and prod(shape) >= _LEAST_WEIGHTS:
            self.bits = bits
