"""How long work tells its caller how far it has come. Nothing here prints."""

from collections.abc import Callable, Iterable, Iterator
from operator import length_hint
from typing import TypeVar

Item = TypeVar("Item")

# Called with a task's name, the steps done, and the steps in all if they are known.
Progress = Callable[[str, int, int | None], None]


def announce(progress: Progress | None, task: str) -> None:
    """Say that a task with no steps to count has begun."""
    if progress is not None:
        progress(task, 0, None)


def track(
    items: Iterable[Item], progress: Progress | None, task: str, total: int | None = None
) -> Iterator[Item]:
    """Give the items one by one, and report each as a step once the caller has handled it."""
    if progress is None:
        yield from items
        return
    total = total or length_hint(items) or None
    progress(task, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        progress(task, done, total)
