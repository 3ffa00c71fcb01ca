"""Which operators some outputs need, through tensors and through variables."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Set
from typing import NamedTuple

from nnconv.frontends.tflite.model import Operator, Subgraph, Tensor
from nnconv.frontends.tflite.reader import ModelFile

# A variable's key is its tensor, or a resource's names. None stands for any resource.
Keys = Set[Hashable]


class Access(NamedTuple):
    reads: set[Hashable]
    writes: set[Hashable]


def resource_key(container: bytes | None, shared_name: bytes | None) -> Hashable:
    return container or b"", shared_name or b""


def overlap(first: Keys, second: Keys) -> bool:
    return bool(first and second and (None in first or None in second or first & second))


class Scheduler:
    def __init__(self, file: ModelFile) -> None:
        self._file = file
        self._bodies: dict[Subgraph, list[Operator]] = {}
        self._own: dict[Subgraph, dict[Operator, Access]] = {}

    def body(self, subgraph: Subgraph) -> list[Operator]:
        """What a call runs: all that gives a result or writes a variable."""
        if subgraph not in self._bodies:
            writers = [op for op, access in self.accesses(subgraph).items() if access.writes]
            self._bodies[subgraph] = self.needed(subgraph, subgraph.outputs, (), writers)
        return self._bodies[subgraph]

    def needed(
        self,
        subgraph: Subgraph,
        outputs: Iterable[Tensor],
        given: Collection[Tensor],
        roots: Iterable[Operator] = (),
    ) -> list[Operator]:
        """In the file's order, without looking behind the `given` tensors."""
        makers = {t: op for op in subgraph.operators for t in op.outputs if t not in given}
        accesses = self.accesses(subgraph)
        pending = [*roots, *[makers[tensor] for tensor in outputs if tensor in makers]]
        pending += [op for op in subgraph.operators if op.kind == "CALL_ONCE"]
        found: set[Operator] = set()
        while pending:
            if (operator := pending.pop()) not in found:
                found.add(operator)
                pending += [makers[tensor] for tensor in operator.given if tensor in makers]
                if operator in accesses:
                    reads = accesses[operator].reads
                    pending += [op for op, its in accesses.items() if overlap(reads, its.writes)]
        return [operator for operator in subgraph.operators if operator in found]

    def accesses(self, subgraph: Subgraph) -> dict[Operator, Access]:
        """The variables that each operator touches, in the subgraphs that it calls too."""
        found = dict(self._own_accesses(subgraph))
        for operator in subgraph.operators:
            inner = [a for s in self._reached(operator) for a in self._own_accesses(s).values()]
            if inner:
                found[operator] = Access(*(set().union(*keys) for keys in zip(*inner, strict=True)))
        return found

    def _reached(self, operator: Operator) -> set[Subgraph]:
        reached, pending = set(), list(self._called(operator))
        while pending:
            if (subgraph := pending.pop()) not in reached:
                reached.add(subgraph)
                pending += [called for op in subgraph.operators for called in self._called(op)]
        return reached

    def _called(self, operator: Operator) -> Iterator[Subgraph]:
        for option, index in operator.options.items():
            if option.endswith("subgraph_index") and operator.kind != "CALL_ONCE":
                yield self._file.subgraph(index)

    def _own_accesses(self, subgraph: Subgraph) -> dict[Operator, Access]:
        if subgraph not in self._own:
            handles: dict[Tensor, Hashable] = {}
            found: dict[Operator, Access] = defaultdict(lambda: Access(set(), set()))
            for op in subgraph.operators:
                if op.kind == "VAR_HANDLE":
                    key = resource_key(op.options.get("container"), op.options.get("shared_name"))
                    handles.update(dict.fromkeys(op.outputs, key))
                elif op.kind == "READ_VARIABLE":
                    found[op].reads.update(map(handles.get, op.given[:1]))
                elif op.kind == "ASSIGN_VARIABLE":
                    found[op].writes.update(map(handles.get, op.given[:1]))
                for tensor in op.given:
                    if tensor.is_variable:
                        found[op].reads.add(tensor)
                        found[op].writes.add(tensor)
            self._own[subgraph] = dict(found)
        return self._own[subgraph]
