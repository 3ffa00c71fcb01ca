"""Find, for each node that the lowering refused, a remedy that works when followed."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from nnconv.errors import Blocker, UnsupportedError
from nnconv.ir.graph import Graph
from nnconv.ir.value import Value
from nnconv.remedies import (
    CHANGE_THE_MODEL,
    SOME_CUT,
    cut_before,
    with_named_cut,
    without_constants,
)
from nnconv.spec.enums import FeatureLevel

API_LEVELS = (27, 28, 29, 30, 31, 33)


def with_remedies(
    blockers: Sequence[Blocker],
    graph: Graph,
    level: FeatureLevel,
    lower: Callable[[FeatureLevel], object],
) -> list[Blocker]:
    """A higher level is named only once the node has been seen to convert at it."""
    open_names = {blocker.name for blocker in blockers if not blocker.remedy}
    remedies: dict[str, int] = {}
    for higher in [n for n in API_LEVELS if n > level]:
        if open_names <= remedies.keys():
            break
        for name in open_names - _refused_at(higher, lower) - remedies.keys():
            remedies[name] = higher
    # One level for all, since following the lowest would only bring the next error.
    needed = max(remedies.values(), default=None)
    raising = f"convert for API level {needed}, with api_level={needed} (--api-level {needed})"
    stuck = {b.name for b in blockers if b.name not in remedies}
    cut, has_one_input = _cut_before(graph, stuck), sum(not t.is_hidden for t in graph.inputs) < 2

    def remedy_for(blocker: Blocker) -> str:
        if not blocker.remedy and blocker.name in remedies:
            return raising
        remedy = blocker.remedy or SOME_CUT
        remedy = with_named_cut(remedy, cut) if SOME_CUT in remedy else remedy
        return (without_constants(remedy) if has_one_input else remedy) or CHANGE_THE_MODEL

    return [replace(blocker, remedy=remedy_for(blocker)) for blocker in blockers]


def _refused_at(api_level: int, lower: Callable[[FeatureLevel], object]) -> set[str]:
    try:
        lower(FeatureLevel.of_api_level(api_level))
    except UnsupportedError as error:
        return {blocker.name for blocker in error.blockers}
    return set()


def _cut_before(graph: Graph, refused: set[str]) -> str:
    """Name the last tensors of the source that are computed without these nodes."""
    lost: set[Value] = set()
    for node in graph.nodes:
        if node.origin.name in refused or not lost.isdisjoint(node.inputs):
            lost.update(node.outputs)
    wanted = {terminal.value for terminal in graph.outputs if not terminal.is_hidden}
    names = []
    for node in reversed(graph.nodes):
        for value in wanted.intersection(node.outputs):
            if value.alias and value not in lost:
                names.append(value.alias.name)
            else:
                wanted.update(node.inputs)
    return cut_before(sorted(names)) if names else ""
