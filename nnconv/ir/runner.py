"""Runs each pass under its name, so that a dump or the verifier can watch."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Made = TypeVar("Made")


class PassRun(NamedTuple):
    """`result` is what the pass returned, or the exception that it raised."""

    name: str
    seconds: float
    result: object


Watcher = Callable[[PassRun], None]
_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())


def run_pass(
    function: Callable[Arguments, Made], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Made:
    """Call the function as a pass of its own name. Any exception gets a note of that name."""
    name, start = function.__name__, time.perf_counter()
    try:
        result = function(*args, **kwargs)
    except Exception as error:
        error.add_note(f"in the pass {name}")
        _report(PassRun(name, time.perf_counter() - start, error))
        raise
    _report(PassRun(name, time.perf_counter() - start, result))
    return result


def _report(run: PassRun) -> None:
    for watcher in _watchers.get():
        watcher(run)


@contextmanager
def watching(watcher: Watcher | None) -> Iterator[None]:
    """Within the block, also show each pass to this watcher; or, given None, to nobody."""
    token = _watchers.set((*_watchers.get(), watcher) if watcher else ())
    try:
        yield
    finally:
        _watchers.reset(token)
