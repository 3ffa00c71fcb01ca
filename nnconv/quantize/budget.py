"""Pick few layers to keep in float for an error budget."""

from bisect import bisect_left
from collections.abc import Callable, Collection
from functools import cache
from math import isclose

from nnconv.progress import Progress, announce
from nnconv.quantize.effects import Effects

_MOST_TRIED = 12
_LITTLE_MORE_NOISE, _SAME_ERROR = 1.1, 0.01


def layers_to_keep(
    effects: Effects,
    kept: Collection[str],
    error_with: Callable[[frozenset[str]], float],
    budget: float,
    progress: Progress | None,
) -> frozenset[str] | None:
    """Layers that meet the budget in float, beside those `kept`; or None, if it takes them all.

    They are the shortest run of the worst that will do, less some that turn out to be needless.
    """
    error = cache(error_with)
    ranked = [name for name in effects.by_layer if name not in kept]
    if error(frozenset()) <= budget:
        return frozenset()
    announce(progress, "Choosing layers to keep in float")
    runs = [frozenset(ranked[:count]) for count in range(len(ranked) + 1)]
    run = runs[bisect_left(runs, True, hi=len(ranked), key=lambda run: error(run) <= budget)]

    def noise(layers: frozenset[str]) -> float:
        return effects.noise_left(layers.union(kept))

    chosen = run
    for name in sorted(run, key=lambda name: (noise(run - {name}), name))[:_MOST_TRIED]:
        fewer = chosen - {name}
        # A few samples can meet the budget by luck, so there must be a reason for it too.
        if error(fewer) <= budget and (
            noise(fewer) <= _LITTLE_MORE_NOISE * noise(run)
            or isclose(error(fewer), error(run), rel_tol=_SAME_ERROR)
        ):
            chosen = fewer
    return chosen if len(chosen) < len(ranked) else None
