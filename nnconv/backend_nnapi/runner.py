"""Computes a compilation again and again, with the quickest calls that its runtime has."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from nnconv.backend_nnapi.api import create
from nnconv.backend_nnapi.compiled import Compiled
from nnconv.backend_nnapi.options import Options, settings
from nnconv.backend_nnapi.states import States, aligned_zeros
from nnconv.backend_nnapi.transfers import Transfers
from nnconv.program.model import Program
from nnconv.runtime.results import ApiError
from nnconv.spec.capi_types import NO_DURATION
from nnconv.spec.enums import DurationCode
from nnconv.spec.graph import Array, Model

# Entries that each keep other states may meet them in many orders of their buffers.
_MOST_EXECUTIONS = 8


class Durations(NamedTuple):
    """The runtime's own times for one run, in seconds. A driver may leave either out."""

    on_hardware: float | None
    in_driver: float | None


class Runner:
    """Each `compute` reads what `transfers` stored, and writes the spare buffer of each state."""

    def __init__(
        self, compiled: Compiled, owner: ExitStack, entry: Program, states: States, options: Options
    ) -> None:
        api = self._api = compiled.api
        self.compiled, self._entry, self._states = compiled, entry, states
        self._inputs = _buffers(entry.model, entry.model.inputs[: len(entry.operand_inputs)])
        self._outputs = _buffers(entry.model, entry.model.outputs[: len(entry.operand_outputs)])
        self._constants = [np.ascontiguousarray(value) for value in entry.constant_inputs]
        self.transfers = Transfers(entry, self._inputs, self._outputs)
        self.state_mask = states.mask_of(entry.states)
        self.durations: Durations | None = None
        # NNAPI times only what runs on one named device.
        self._measured = options.measure_timing and compiled.device is not None
        wanted: dict[str, tuple[str, Any]] = {
            "timeout": ("Execution_setTimeout", options.timeout_ns),
            "loop_timeout": ("Execution_setLoopTimeout", options.loop_timeout_ns),
            "measure_timing": ("Execution_setMeasureTiming", self._measured or None),
        }
        self._settings = settings(api, wanted)
        self._wants_burst = options.burst and "Burst_create" in api
        self._reuses = "Execution_setReusable" in api
        self._kept = owner.enter_context(ExitStack())
        self._burst = None
        # An execution is bound to its buffers, so there is one for each order of the states'.
        self._executions: dict[int, Any] = {}
        self._is_sound = False
        self._start_over()
        if self._reuses:
            self._reusable()

    def compute(self) -> None:
        # Ctrl-C may strike anywhere, and leave an execution or the burst busy for good.
        if not self._is_sound:
            self._start_over()
        self._is_sound = False
        if self._reuses:
            self._compute(self._reusable())
        else:
            with ExitStack() as owner:
                self._compute(self._new_execution(owner))
        self._is_sound = len(self._executions) <= _MOST_EXECUTIONS

    def _start_over(self) -> None:
        self._executions, self._burst = {}, None
        self._kept.close()
        if self._wants_burst:
            self._burst = create(self._api, self._kept, "Burst_create", self.compiled.handle)
            self._burst_compute = self._api["Execution_burstCompute"]
        self._is_sound = True

    def _reusable(self) -> Any:
        order = self._states.swapped & self.state_mask
        execution = self._executions.get(order)
        if execution is None:
            execution = self._executions[order] = self._new_execution(self._kept)
            self._api["Execution_setReusable"](execution, True)
        return execution

    def _new_execution(self, owner: ExitStack) -> Any:
        api, states = self._api, self._entry.states
        execution = create(api, owner, "Execution_create", self.compiled.handle)
        for function, value in self._settings:
            api[function](execution, value)
        inputs = [*self._inputs, *map(self._states.current, states), *self._constants]
        for position, buffer in enumerate(inputs):
            api["Execution_setInput"](execution, position, None, buffer)
        for position, buffer in enumerate([*self._outputs, *map(self._states.spare, states)]):
            api["Execution_setOutput"](execution, position, None, buffer)
        return execution

    def _compute(self, execution: Any) -> None:
        api = self._api
        if self._burst:
            self._burst_compute(execution, self._burst)
        elif "Execution_compute" in api:
            api["Execution_compute"](execution)
        else:
            event = api["Execution_startCompute"](execution)
            try:
                api["Event_wait"](event)
            finally:
                api["Event_free"](event)
        if self._measured:
            self.durations = Durations(
                self._seconds(execution, DurationCode.ON_HARDWARE),
                self._seconds(execution, DurationCode.IN_DRIVER),
            )

    def _seconds(self, execution: Any, code: DurationCode) -> float | None:
        try:
            duration = self._api["Execution_getDuration"](execution, code)
        except ApiError:
            return None
        return None if duration == NO_DURATION else duration / 1e9


def _buffers(model: Model, indices: tuple[int, ...]) -> list[Array]:
    types = [model.operands[index].type for index in indices]
    return [aligned_zeros(type_.shape, type_.dtype) for type_ in types]
