"""IF and WHILE, as functions of the execution's limits and the operation's inputs."""

from collections.abc import Callable, Sequence
from time import monotonic

from nnconv.runtime.devices.base import DeviceError, Limits
from nnconv.runtime.kernels import Run
from nnconv.spec.enums import ResultCode
from nnconv.spec.graph import Array, Model, Operand
from nnconv.spec.rows import Arguments

Body = Callable[[Sequence[Array], Limits], list[Array]]
PlanBody = Callable[[Model, Sequence[Operand | None]], Body]
"""Plans a referenced model, given those of its inputs that will never change."""


def branch(a: Arguments, plan: PlanBody) -> Run:
    """Called with the limits, the condition and the values."""
    values = a.inputs[a.positions["values"] :]
    then, otherwise = plan(a.then_model, values), plan(a.else_model, values)
    return lambda limits, condition, *values: (then if condition[0] else otherwise)(values, limits)


def loop(a: Arguments, plan: PlanBody, results: int) -> Run:
    """Called with the limits and the values, of which the body replaces the first few."""
    carried = len(a.body_model.outputs)
    unchanging = [None] * carried + list(a.inputs[a.positions["values"] + carried :])
    condition, body = plan(a.condition_model, unchanging), plan(a.body_model, unchanging)

    def run(limits: Limits, *initial: Array) -> list[Array]:
        values, timeout = list(initial), monotonic() + limits.loop_timeout
        while condition(values, limits)[0][0]:
            if monotonic() > timeout:
                reason = f"a WHILE loop has run for more than {limits.loop_timeout:g} s"
                raise DeviceError(ResultCode.MISSED_DEADLINE_TRANSIENT, reason)
            values[:carried] = body(values, limits)
        return values[:results]

    return run
