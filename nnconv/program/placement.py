"""Where a program's operations run, by the profiles of drivers."""

from collections.abc import Sequence
from dataclasses import replace

from nnconv.errors import ModelError
from nnconv.program.model import Program
from nnconv.spec.drivers import Driver
from nnconv.spec.drivers.profile import ProfileFault, driver_of, profile_of


def with_drivers(program: Program, drivers: Sequence[Driver]) -> Program:
    """The program, with each profile's entries for its operations in `options["drivers"]`."""
    if not drivers:
        return program
    used = {operation.code for model in program.models for operation in model.operations}
    excerpts = [
        Driver(d.name, d.api_level, {op: d.operations[op] for op in used & d.operations.keys()})
        for d in drivers
    ]
    return replace(program, options={**program.options, "drivers": [*map(profile_of, excerpts)]})


def recorded_drivers(program: Program) -> list[Driver]:
    """The drivers that the program was converted for, as far as it concerns them."""
    profiles = program.options.get("drivers", [])
    try:
        return [driver_of(x) for x in (profiles if isinstance(profiles, list) else [profiles])]
    except ProfileFault as fault:
        raise ModelError(f"the program's record of its drivers is damaged: {fault}") from None
