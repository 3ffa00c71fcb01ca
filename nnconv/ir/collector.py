"""When Python's cycle collector runs: not while a graph is built, and once a large one is done."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_WORTH_A_SCAN = 2**26


@contextmanager
def collector_paused() -> Iterator[None]:
    """It would scan the growing graph again and again: a third of the time, at 20,000 nodes."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def release_graphs(weight_bytes: int) -> None:
    """Graphs are cycles, so a loop of conversions would pile up their weights until a full scan."""
    if weight_bytes > _WORTH_A_SCAN:
        gc.collect()
