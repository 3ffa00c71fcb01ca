"""Join programs into the entries of one, over one pool of weights and one state."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from nnconv.data import labels
from nnconv.errors import InputError
from nnconv.program.consistency import state_ports
from nnconv.program.layout import SMALL_VALUE
from nnconv.program.model import Notice, Program, State
from nnconv.program.sharing import WeightPool
from nnconv.spec.graph import OperandType

T = TypeVar("T")


class Joiner:
    """Each entry gives up its copies of earlier weights as it is added."""

    def __init__(self) -> None:
        self._entries: list[Program] = []
        self._pool = WeightPool(least_bytes=SMALL_VALUE + 1)
        self._states: dict[tuple[str, int], tuple[State, OperandType, str]] = {}
        self._labels: bytes | None = None

    def add(self, entry: Program) -> None:
        entry = self._with_its_own_labels(self._pool.shared(entry))
        self._entries.append(replace(entry, states=self._shared_states(entry)))

    def program(self) -> Program:
        first, *others = entries = self._entries
        return replace(
            first,
            others=tuple(entry.first_entry for entry in others),
            feature_level=max(entry.feature_level for entry in entries),
            provenance={k: v for entry in entries for k, v in entry.provenance.items()},
            metadata={k: v for entry in reversed(entries) for k, v in entry.metadata.items()},
            packed={k: v for entry in entries for k, v in entry.packed.items()},
            carries_integers=any(entry.carries_integers for entry in entries),
            notices=_union(entry.notices for entry in entries),
            hybrid_layers=_union(entry.hybrid_layers for entry in entries),
            approximated_layers=_union(entry.approximated_layers for entry in entries),
        )

    def _with_its_own_labels(self, entry: Program) -> Program:
        if labels.FILE not in entry.metadata:
            return entry
        metadata, file = dict(entry.metadata), labels.file_of_entry(entry.name)
        own = metadata.pop(labels.FILE)
        if self._labels in (None, own):
            self._labels = own
            return entry
        notice = Notice("metadata", f"the entry {entry.name!r} has labels of its own, in {file}")
        return replace(entry, metadata=metadata | {file: own}, notices=(*entry.notices, notice))

    def _shared_states(self, entry: Program) -> tuple[State, ...]:
        shared, model = [], entry.model
        seen: Counter[str] = Counter()
        operands = model.inputs[len(entry.operand_inputs) :]
        for state, index in zip(entry.states, operands, strict=False):
            seen[state.name] += 1
            own = state, model.operands[index].type, entry.name
            first = self._states.setdefault((state.name, seen[state.name]), own)
            if first is not own:
                _check_alike(first, own)
            shared.append(first[0])
        return tuple(shared)


def _union(parts: Iterable[tuple[T, ...]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(item for part in parts for item in part))


def _check_alike(*uses: tuple[State, OperandType, str]) -> None:
    (a, a_type, a_entry), (b, b_type, b_entry) = uses
    ports = state_ports(a)[0], state_ports(b)[0]
    found = [f"{port.dtype}{list(port.shape)}" for port in ports]
    if found[0] != found[1]:
        raise InputError(
            f"state {a.name!r} is {found[0]} in entry {a_entry!r}, but {found[1]} in {b_entry!r}"
        )
    entries = f"the entries {a_entry!r} and {b_entry!r}"
    if a_type != b_type or ports[0] != ports[1]:
        raise InputError(
            f"{entries} cannot share the state {a.name!r}, as their models quantize or lay it out "
            "differently"
        )
    if not np.array_equal(a.initial, b.initial, equal_nan=True):
        raise InputError(f"{entries} start the state {a.name!r} from different values")
