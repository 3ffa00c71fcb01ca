"""Time several pieces of work so that they can be compared."""

import time
from collections.abc import Callable, Mapping

Work = Callable[[], object]


def best_times(works: Mapping[str, Work], rounds: int, calls: int = 1) -> dict[str, float]:
    """The best seconds for a call of each. They take turns, so that all meet the same noise."""
    best = dict.fromkeys(works, float("inf"))
    for _ in range(rounds):
        for name, work in works.items():
            start = time.perf_counter()
            for _ in range(calls):
                work()
            best[name] = min(best[name], (time.perf_counter() - start) / calls)
    return best
