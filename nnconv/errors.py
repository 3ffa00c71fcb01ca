"""The errors that nnconv raises."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_REMEDIES_SHOWN = 8
# What a program gives as a count to fail its run, because an integer has outgrown float32.
INEXACT_COUNT = -(2**24)


class NnconvError(Exception):
    """The base of every error that nnconv raises on purpose."""


class ModelError(NnconvError):
    """The file is not a valid model or program."""


class InputError(NnconvError):
    """An input or an option has the wrong name, shape, type or value."""


class ExecutionError(NnconvError):
    """A runtime, a device or a tool failed."""


@dataclass(frozen=True)
class Blocker:
    """One source node that stands in the way of a conversion."""

    name: str
    operator: str
    rule: str
    found: str
    remedy: str


class UnsupportedError(NnconvError):
    """The model is valid, but cannot be converted as asked."""

    def __init__(self, blockers: Iterable[Blocker]) -> None:
        self.blockers = tuple(dict.fromkeys(blockers))
        super().__init__(_grouped_by_cause(self.blockers))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.blockers,)


class Refusal(Exception):
    """Raised while one node is handled. Its catcher knows the node, and makes a `Blocker`."""

    def __init__(self, rule: str, found: str = "", remedy: str = "") -> None:
        super().__init__(rule, found, remedy)
        self.rule, self.found, self.remedy = rule, found, remedy


def _grouped_by_cause(blockers: tuple[Blocker, ...]) -> str:
    groups: dict[str, list[Blocker]] = defaultdict(list)
    for blocker in blockers:
        groups[blocker.rule].append(blocker)
    count = len(blockers)
    lines = [f"cannot convert: {count} {'node is' if count == 1 else 'nodes are'} in the way"]
    for rule, group in groups.items():
        lines.append(f"  {rule}")
        for blocker in group:
            found = f": {blocker.found}" if blocker.found else ""
            lines.append(f"    {blocker.operator} {blocker.name!r}{found}")
        remedies = list(dict.fromkeys(blocker.remedy for blocker in group if blocker.remedy))
        lines += [f"    remedy: {remedy}" for remedy in remedies[:_REMEDIES_SHOWN]]
    return "\n".join(lines)
