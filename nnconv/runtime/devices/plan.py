"""A model as a flat list of calls over numbered slots, and the loop that makes them."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from time import monotonic
from typing import Any, NamedTuple

from nnconv.runtime.devices.base import DeviceError, Limits
from nnconv.runtime.kernels import KernelError, Run
from nnconv.spec.checks import Violation
from nnconv.spec.enums import Op, ResultCode
from nnconv.spec.graph import Array

LIMITS_SLOT = 0


class Step(NamedTuple):
    """`writes` is a slice if `run` returns a sequence. `number` is the operation's."""

    number: int
    op: Op
    run: Run
    reads: Sequence[int]
    writes: int | slice


class Plan:
    """`slots` holds the constants. The inputs follow the limits, in order."""

    def __init__(self, slots: list[Any], steps: Sequence[Step], outputs: Sequence[int]) -> None:
        self._slots, self._outputs = slots, outputs
        self._calls = [
            (step.run, _reader(step.reads), step.writes, spent, step)
            for step, spent in zip(steps, _last_uses(slots, steps, outputs), strict=True)
        ]

    def run(self, inputs: Sequence[Array | None], limits: Limits) -> list[Array]:
        slots, deadline = self._slots.copy(), limits.deadline
        slots[: 1 + len(inputs)] = limits, *inputs
        for run, read, writes, spent, step in self._calls:
            if deadline is not None and monotonic() > deadline:
                raise DeviceError(ResultCode.MISSED_DEADLINE_TRANSIENT, "the deadline has passed")
            try:
                slots[writes] = run(*read(slots))
            except (Violation, KernelError) as error:
                reason = f"operation {step.number} ({step.op.name}): {error}"
                raise DeviceError(ResultCode.OP_FAILED, reason) from None
            for slot in spent:
                slots[slot] = None
        return [slots[slot] for slot in self._outputs]


def _reader(reads: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(reads) > 1:
        return itemgetter(*reads)
    return itemgetter(slice(reads[0], reads[0] + 1) if reads else slice(0))


def _last_uses(slots: list[Any], steps: Sequence[Step], outputs: Sequence[int]) -> list[list[int]]:
    """For each step, the computed slots that no later one needs."""
    last: dict[int, int] = {}
    for index, (_, _, _, reads, writes) in enumerate(steps):
        written = range(len(slots))[writes] if isinstance(writes, slice) else (writes,)
        last.update(dict.fromkeys([*written, *(slot for slot in reads if slot in last)], index))
    for slot in outputs:
        last.pop(slot, None)
    spent: list[list[int]] = [[] for _ in steps]
    for slot, index in last.items():
        spent[index].append(slot)
    return spent
