"""Times a program's compilation and runs."""

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from nnconv.backend_nnapi.session import Session
from nnconv.program.model import Program
from nnconv.spec.graph import Array


class Timing(NamedTuple):
    """In seconds. The last two are the runtime's own, and empty if it gives none."""

    compile: float
    warmup: list[float]
    runs: list[float]
    hardware: list[float]
    driver: list[float]


def time_program(
    program: Program, inputs: Mapping[str, Array], runs: int, warmup: int, **options: Any
) -> tuple[str | None, Timing]:
    """Also gives the name of the device that ran it, if that is known."""
    start = perf_counter()
    with Session(program, measure_timing=True, **options) as session:
        compile_time = perf_counter() - start
        times, durations = [], []
        for _ in range(warmup + runs):
            start = perf_counter()
            session.run(inputs)
            times.append(perf_counter() - start)
            durations.append(session.durations)
    measured = [each for each in durations[warmup:] if each]
    hardware = [each.on_hardware for each in measured if each.on_hardware is not None]
    driver = [each.in_driver for each in measured if each.in_driver is not None]
    return session.device, Timing(compile_time, times[:warmup], times[warmup:], hardware, driver)


def summarize(timing: Timing) -> dict[str, Any]:
    return {
        "compile_ms": timing.compile * 1e3,
        "warmup_ms": [each * 1e3 for each in timing.warmup],
        "run_ms": _spread(timing.runs),
        "in_driver_ms": _spread(timing.driver),
        "on_hardware_ms": _spread(timing.hardware),
    }


def _spread(seconds: Sequence[float]) -> dict[str, float] | None:
    if not seconds:
        return None
    quartiles = np.percentile(np.multiply(seconds, 1e3), [0, 25, 50, 75, 100]).tolist()
    names = "min", "q1", "median", "q3", "max"
    return {"count": len(seconds), **dict(zip(names, quartiles, strict=True))}
