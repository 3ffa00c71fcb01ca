"""How Android cuts a model between a driver and the CPU."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nnconv.spec.checks import Violation, check_strictly
from nnconv.spec.drivers.driver import Driver
from nnconv.spec.enums import FeatureLevel, Op
from nnconv.spec.graph import Model, Operand, OperandType, Operation
from nnconv.spec.overloads import overload_of
from nnconv.spec.partitioning import CONTROL_FLOW

# Android's runtime itself interprets an IF or a WHILE that the driver refuses.
_DRIVER, _CPU, _INTERPRETER = range(3)


class Step(NamedTuple):
    """A part of a model that one device runs at a stretch. `device` is its place in their list.

    `operations` are positions in the model's. `inputs` are the operands that come from outside
    the step, constants apart, and `outputs` those of its results that are used outside it.
    """

    device: int
    operations: tuple[int, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    @property
    def on_driver(self) -> bool:
        """For a step that `partitions` gave."""
        return self.device == _DRIVER

    @property
    def compiles(self) -> bool:
        """Android makes a model of each step, and a model needs an input and an output."""
        return bool(self.inputs and self.outputs)


def objections_to(model: Model, operation: Operation, driver: Driver) -> Iterator[Violation]:
    """The profile's objections, and the level's. Bodies of IF and WHILE are not looked into."""
    inputs = [model.operands[i] for i in operation.inputs]
    outputs = [model.operands[i].type for i in operation.outputs]
    try:
        level = _level_of(operation.code, inputs, outputs)
    except Violation as invalid:
        yield invalid
        return
    yield from driver.objections(operation.code, inputs, outputs)
    if level > driver.feature_level:
        rule = f"{driver.name} takes {operation.code.name} only up to API level {driver.api_level}"
        yield Violation(rule, f"this one needs {level.api_level}")


def _level_of(op: Op, inputs: Sequence[Operand], outputs: Sequence[OperandType]) -> FeatureLevel:
    """Another client's call may be valid and yet not strictly so, as with unknown sizes."""
    try:
        return check_strictly(op, inputs, outputs)
    except Violation:
        codes = tuple(x.type.code for x in inputs), tuple(y.code for y in outputs)
        overload = overload_of(op, *codes)
        pairs = zip(inputs, overload.form.slots, strict=True)
        if overload.level is None or any(x.omitted and not slot.omittable for x, slot in pairs):
            raise
        return overload.level


def taken_operations(model: Model, drivers: Sequence[Driver]) -> list[bool]:
    """For each operation, whether every driver takes it, with all of its bodies."""
    answers: dict[Model, list[bool]] = {}
    for part in model.with_bodies():
        answers[part] = [
            not any(any(objections_to(part, operation, driver)) for driver in drivers)
            and all(all(answers[body]) for body in bodies_of(part, operation))
            for operation in part.operations
        ]
    return answers[model]


def bodies_of(model: Model, operation: Operation) -> list[Model]:
    return [body for i in operation.inputs if (body := model.operands[i].model)]


def partitions(model: Model, drivers: Sequence[Driver]) -> list[Step]:
    """The steps on a device that takes what all of `drivers` take, with the CPU listed after it."""
    places = [
        _DRIVER if taken else _INTERPRETER if operation.code in CONTROL_FLOW else _CPU
        for operation, taken in zip(model.operations, taken_operations(model, drivers), strict=True)
    ]
    return steps(model, places)


def steps(model: Model, devices: Sequence[int]) -> list[Step]:
    """Cut a model, given the place in the list of each operation's device."""
    turns = _turns(model, devices)
    variables = {*model.inputs, *(i for operation in model.operations for i in operation.outputs)}
    ends = []
    for _, positions in turns:
        operations = [model.operations[position] for position in positions]
        written = {i for operation in operations for i in operation.outputs}
        read = {i for operation in operations for i in operation.inputs if i in variables}
        ends.append((read - written, written))
    used = set(model.outputs).union(*(read for read, _ in ends))
    return [
        Step(*turn, tuple(sorted(read)), tuple(sorted(written & used)))
        for turn, (read, written) in zip(turns, ends, strict=True)
    ]


def _turns(model: Model, devices: Sequence[int]) -> list[tuple[int, tuple[int, ...]]]:
    """As on Android, the last device with an operation ready goes next, and runs all it can."""
    computed = {index for operation in model.operations for index in operation.outputs}
    readers: dict[int, list[int]] = defaultdict(list)
    ready: dict[int, list[int]] = defaultdict(list)
    waiting = []
    for position, operation in enumerate(model.operations):
        awaited = computed.intersection(operation.inputs)
        waiting.append(len(awaited))
        for index in awaited:
            readers[index].append(position)
        if not awaited:
            ready[devices[position]].append(position)
    found = []
    while ready:
        device = max(ready)
        for position in ready[device]:  # grows as results become known
            for index in model.operations[position].outputs:
                for reader in readers[index]:
                    waiting[reader] -= 1
                    if not waiting[reader]:
                        ready[devices[reader]].append(reader)
        found.append((device, tuple(sorted(ready.pop(device)))))
    return found
