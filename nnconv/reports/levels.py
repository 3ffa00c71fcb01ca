"""Whether a source model converts at each API level, and what is in the way."""

from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from textwrap import indent
from typing import Any

from nnconv.conversion import convert
from nnconv.conversion.remedies import API_LEVELS
from nnconv.errors import Blocker, UnsupportedError
from nnconv.program.model import Program
from nnconv.progress import Progress, track
from nnconv.reports.overview import overview_text
from nnconv.reports.text import amount, counted, table

_PREFERRED = 29


@dataclass(frozen=True)
class LevelOutcome:
    """The program's summary if the model converts, and otherwise its blockers."""

    api_level: int
    program: dict[str, Any] | None
    blockers: tuple[Blocker, ...] = ()


@dataclass(frozen=True)
class LevelReport:
    """`program` is the one for `target`: the default level, or else the lowest that converts."""

    outcomes: tuple[LevelOutcome, ...]
    program: Program | None
    target: int

    def summary(self) -> dict[str, Any]:
        converting = [each.api_level for each in self.outcomes if each.program]
        return {
            "lowest_api_level": min(converting, default=None),
            "levels": [{"converts": bool(each.program), **asdict(each)} for each in self.outcomes],
        }

    def __str__(self) -> str:
        parts = [table(("API level", each.api_level, _verdict(each)) for each in self.outcomes)]
        for blockers, group in groupby(self.outcomes, lambda each: each.blockers):
            levels = ", ".join(str(each.api_level) for each in group)
            if blockers:
                _, _, causes = str(UnsupportedError(blockers)).partition("\n")
                parts.append(f"In the way at API level {levels}:\n{causes}")
        if self.program:
            facts = indent(overview_text(self.program, self.program.summary()), "  ")
            parts.append(f"With --api-level {self.target}:\n{facts}")
        return "\n\n".join(parts)


def try_levels(source: Path, progress: Progress | None = None, **options: Any) -> LevelReport:
    """Convert at every level. `options` are those of `convert`."""
    outcomes, kept, target = [], None, _PREFERRED
    for level in track(API_LEVELS, progress, "Trying each API level"):
        try:
            program = convert(source, api_level=level, **options)
        except UnsupportedError as error:
            outcomes.append(LevelOutcome(level, None, error.blockers))
            continue
        outcomes.append(LevelOutcome(level, program.summary()))
        if kept is None or level == _PREFERRED:
            kept, target = program, level
    return LevelReport(tuple(outcomes), kept, target)


def _verdict(outcome: LevelOutcome) -> str:
    if outcome.program is None:
        return f"does not convert: {counted(len(outcome.blockers), 'node')} in the way"
    operations = counted(sum(outcome.program["operations"].values()), "operation")
    return f"converts: {operations}, {amount(outcome.program['weight_bytes'], 'B')} of weights"
