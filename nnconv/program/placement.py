"""Where a program's operations run, by the profiles of drivers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from nnconv.errors import ModelError
from nnconv.program.contents import Contents
from nnconv.program.cost import operation_cost
from nnconv.program.layers import layers_of
from nnconv.spec.drivers import Driver
from nnconv.spec.drivers.partitions import Step, bodies_of, objections_to, partitions
from nnconv.spec.drivers.profile import ProfileFault, driver_of, profile_of
from nnconv.spec.graph import Model
from nnconv.spec.partitioning import CONTROL_FLOW

_Program = TypeVar("_Program", bound=Contents)


def with_drivers(program: _Program, drivers: Sequence[Driver]) -> _Program:
    """The program, with each profile's entries for its operations in `options["drivers"]`."""
    if not drivers:
        return program
    first, *others = (
        {**entry.options, "drivers": [_excerpt(driver, entry) for driver in drivers]}
        for entry in program.entries.values()
    )
    pairs = zip(program.others, others, strict=True)
    return replace(program, options=first, others=tuple(e._replace(options=o) for e, o in pairs))


def _excerpt(driver: Driver, program: Contents) -> dict[str, Any]:
    used = {operation.code for model in program.models for operation in model.operations}
    operations = {op: limits for op, limits in driver.operations.items() if op in used}
    return profile_of(Driver(driver.name, driver.api_level, operations))


def recorded_drivers(program: Contents) -> list[Driver]:
    """The drivers that the program was converted for, as far as it concerns them."""
    profiles = program.options.get("drivers", [])
    try:
        return [driver_of(x) for x in (profiles if isinstance(profiles, list) else [profiles])]
    except ProfileFault as fault:
        raise ModelError(f"the program's record of its drivers is damaged: {fault}") from None


def placements(program: Contents) -> list[dict[str, Any]]:
    """As JSON values, how each entry fares on a phone that has one of the recorded drivers."""
    return [
        {"entry": name, **_placement(entry, driver)}
        for name, entry in program.entries.items()
        for driver in recorded_drivers(entry)
    ]


def refused_operations(program: Contents) -> set[tuple[Model, int]]:
    """The model and position of each operation that a recorded driver leaves to the CPU."""
    return {
        (model, position)
        for entry in program.entries.values()
        for driver in recorded_drivers(entry)
        for model, steps in _cuts(entry.model, driver).items()
        for position in _off_driver(steps)
    }


def _placement(program: Contents, driver: Driver) -> dict[str, Any]:
    cuts = _cuts(program.model, driver)
    parts = [_partition(program, model, step) for model, steps in cuts.items() for step in steps]
    total = sum(part["multiply_adds"] for part in parts)
    on_driver = sum(part["multiply_adds"] for part in parts if part["device"] == "driver")
    is_whole = all(part["device"] == "driver" for part in parts)
    return {
        "driver": driver.name,
        "whole": is_whole,
        "compiles": is_whole or all(step.compiles for steps in cuts.values() for step in steps),
        "partitions": parts,
        "multiply_add_share": on_driver / total if total else float(is_whole),
        "crossing_bytes": sum(_crossing_bytes(model, steps) for model, steps in cuts.items()),
        "refused": [
            refusal
            for model, steps in cuts.items()
            for refusal in _refusals(program, model, steps, driver)
        ],
    }


def _cuts(main: Model, driver: Driver) -> dict[Model, list[Step]]:
    """The steps of a model, then those of each body that Android interprets and so cuts too."""
    cuts: dict[Model, list[Step]] = {}
    models = [main]
    for model in models:
        if model not in cuts:
            cuts[model] = partitions(model, [driver])
            for position in _off_driver(cuts[model]):
                models += bodies_of(model, model.operations[position])
    return cuts


def _off_driver(steps: Sequence[Step]) -> list[int]:
    return sorted(position for step in steps if not step.on_driver for position in step.operations)


def _partition(program: Contents, model: Model, step: Step) -> dict[str, Any]:
    operations = [model.operations[position] for position in step.operations]
    costs = [operation_cost(model, operation) for operation in operations]
    if step.on_driver:
        bodies = {x for op in operations for top in bodies_of(model, op) for x in top.with_bodies()}
        costs += [operation_cost(body, op) for body in bodies for op in body.operations]
    elsewhere = "interpreter" if operations[0].code in CONTROL_FLOW else "cpu"
    layers = layers_of(program, model)
    return {
        "device": "driver" if step.on_driver else elsewhere,
        "in_body": model is not program.model,
        "operations": len(operations),
        "multiply_adds": sum(cost.multiply_adds for cost in costs),
        "first_layer": layers[step.operations[0]].name,
        "last_layer": layers[step.operations[-1]].name,
    }


def _crossing_bytes(model: Model, steps: Sequence[Step]) -> int:
    """Of the tensors that are written on one side and read on the other, each counted once."""
    written_on_driver = {index: step.on_driver for step in steps for index in step.outputs}
    crossing = {
        index
        for step in steps
        for index in step.inputs
        if written_on_driver.get(index, step.on_driver) != step.on_driver
    }
    return sum(model.operands[index].type.nbytes for index in crossing)


def _refusals(
    program: Contents, model: Model, steps: Sequence[Step], driver: Driver
) -> list[dict[str, Any]]:
    layers = layers_of(program, model)
    return [
        {
            "layer": layers[position].name,
            "operator": layers[position].operator,
            "module": layers[position].module,
            "operation": model.operations[position].code.name,
            "rule": objection.rule,
            "found": objection.found,
        }
        for position in _off_driver(steps)
        for objection in objections_to(model, model.operations[position], driver)
    ]
