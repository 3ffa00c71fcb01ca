"""The memory that conversion may spend on constants which the model does not hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nnconv.errors import Refusal
from nnconv.ir.types import MAX_GROWN_BYTES
from nnconv.remedies import SOME_CUT

SMALLER = f"use smaller input shapes, or {SOME_CUT}"


class Budget:
    def __init__(self) -> None:
        self._spent = 0

    def spend(self, size: int, found: str) -> None:
        self._spent += size
        if self._spent > MAX_GROWN_BYTES:
            rule = f"constants made at conversion add up to {MAX_GROWN_BYTES >> 30} GiB at most"
            raise Refusal(rule, found, SMALLER)


_shared: ContextVar[Budget | None] = ContextVar("budget", default=None)


def current_budget() -> Budget:
    """That of the import that is going on, or else a new one."""
    return _shared.get() or Budget()


@contextmanager
def one_budget() -> Iterator[None]:
    """For an import: its tables, and what all of its builders fold, count together."""
    token = _shared.set(Budget())
    try:
        yield
    finally:
        _shared.reset(token)
