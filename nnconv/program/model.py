"""`Program`: an NNAPI model, with what it takes to stand in for its source."""

import os
from dataclasses import dataclass
from typing import Any

from nnconv.program.contents import Contents, Entry, Layer, Notice, Provenance, SourceTensor
from nnconv.program.ports import Count, Noise, Port, State, Trim
from nnconv.program.summary import summarize
from nnconv.program.writer import save

__all__ = [
    "Count",
    "Entry",
    "Layer",
    "Noise",
    "Notice",
    "Port",
    "Program",
    "Provenance",
    "SourceTensor",
    "State",
    "Trim",
]


@dataclass(frozen=True, eq=False, repr=False)
class Program(Contents):
    """A converted model. `inputs` and `outputs` are those of the first of its `entries`."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.nnapi` file. An earlier file is replaced only by a complete one."""
        save(self, path)

    def summary(self) -> dict[str, Any]:
        """What `nnconv inspect --json` prints. Each IF and WHILE body is counted once."""
        return summarize(self)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        summary = self.summary()
        facts = [
            f"API level {self.api_level}",
            f"{sum(summary['operations'].values()):,} operations",
            f"{summary['weight_bytes']:,} bytes of weights",
        ]
        if self.states:
            facts.append(f"state {[state.name for state in self.states]}")
        if self.others:
            facts.append(f"entries {list(self.entries)}")
        return f"<Program ({inputs}) -> ({outputs}), {', '.join(facts)}>"
