"""What a pass has to tell the user. The pass collects it, and its graph carries it on, frozen."""

from collections.abc import Iterable
from typing import NamedTuple

from nnconv.errors import Blocker


class LayerNotice(NamedTuple):
    """`nnconv.program.model.Notice` lists the kinds."""

    kind: str
    text: str
    layer: str = ""


class Diagnostics:
    def __init__(
        self, blockers: Iterable[Blocker] = (), notices: Iterable[LayerNotice] = ()
    ) -> None:
        self.blockers, self.notices = list(blockers), dict.fromkeys(notices)

    def notice(self, kind: str, text: str, layer: str = "") -> None:
        self.notices[LayerNotice(kind, text, layer)] = None

    def add(self, blockers: Iterable[Blocker], notices: Iterable[LayerNotice]) -> None:
        self.blockers += blockers
        self.notices.update(dict.fromkeys(notices))
