"""Pick the fewest layers to keep in float for an error budget."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache

from nnconv.progress import Progress, track


def layers_to_keep(
    layers: Sequence[str],
    error_with: Callable[[frozenset[str]], float],
    budget: float,
    progress: Progress | None,
) -> frozenset[str]:
    """Layers that meet the budget in float, of which none can be spared; or all, if none do.

    They are ranked by the error that each causes when it alone is quantized. That also finds both
    ends of a bad tensor, where keeping either alone would show no gain.
    """
    error, everything = cache(error_with), frozenset(layers)
    if error(frozenset()) <= budget:
        return frozenset()
    alone = {name: error(everything - {name}) for name in track(layers, progress, "Ranking layers")}
    ranked = sorted(layers, key=lambda name: -alone[name])
    count = bisect_left(
        range(len(ranked)), True, key=lambda n: error(frozenset(ranked[:n])) <= budget
    )
    kept = frozenset(ranked[:count])
    for name in track(ranked[:count][::-1], progress, "Sparing layers"):
        if error(kept - {name}) <= budget:
            kept -= {name}
    return kept
