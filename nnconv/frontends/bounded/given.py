"""The user's bounds, which may name any tensor whose size grows with the one in question."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from nnconv.errors import InputError, Refusal
from nnconv.frontends.options import ImportOptions, require_known
from nnconv.ir.graph import Graph

_GUESS = 256


@dataclass
class GivenBounds:
    """`implied` has the bounds on earlier tensors that follow from those on later ones."""

    limits: Mapping[str, int]
    require: Callable[[Iterable[str], Collection[str], str, str], None] = require_known
    may_guess: bool = False
    has_guessed: bool = False
    used: set[str] = field(default_factory=set)
    implied: dict[str, int] = field(default_factory=dict)

    def take(self, names: Sequence[str]) -> tuple[str, int] | None:
        """The lowest bound on any of these tensors."""
        found = [(name, self.limits[name]) for name in names if name in self.limits]
        self.used.update([name for name, _ in found])
        return min(found, key=lambda pair: pair[1], default=None)

    def imply(self, name: str, limit: int) -> None:
        if 0 < limit < self.implied.get(name, self.limits.get(name, limit + 1)):
            self.implied[name] = limit

    def guess(self, refusal: Refusal) -> int:
        """A bound to go on with, while a tensor that the user has named is still to come."""
        if not self.may_guess or self.used.issuperset(self.limits):
            raise refusal
        self.has_guessed = True
        return _GUESS

    def require_used(self, tensors: Collection[str]) -> None:
        self.require(self.limits, dict.fromkeys([*tensors, *self.used]), "bounds", "tensor")
        unused = [name for name in self.limits if name in tensors and name not in self.used]
        if unused and not self.has_guessed:
            raise InputError(f"bounds: no size of {unused[0]!r} depends on the data")


def import_within(options: ImportOptions, importer: Callable[[GivenBounds], Graph]) -> Graph:
    """Import a second time if the first has shown what the bounds mean for earlier tensors."""
    given = GivenBounds(options.bounds, options.require, may_guess=True)
    graph = importer(given)
    if not (given.implied or given.has_guessed):
        return graph
    del graph
    return importer(GivenBounds({**options.bounds, **given.implied}, options.require))
