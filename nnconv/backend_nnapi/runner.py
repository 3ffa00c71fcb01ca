"""Computes a compilation again and again, with the quickest calls that its runtime has."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from nnconv.backend_nnapi.api import create
from nnconv.backend_nnapi.compiled import Compiled
from nnconv.backend_nnapi.options import Options, settings
from nnconv.runtime.results import ApiError
from nnconv.spec.capi_types import NO_DURATION
from nnconv.spec.enums import DurationCode
from nnconv.spec.graph import Array, Model, OperandType

_ALIGNMENT = 64


class Durations(NamedTuple):
    """The runtime's own times for one run, in seconds. A driver may leave either out."""

    on_hardware: float | None
    in_driver: float | None


class Runner:
    """Each `compute` reads `inputs` and overwrites `outputs`."""

    def __init__(
        self, compiled: Compiled, owner: ExitStack, model: Model, options: Options
    ) -> None:
        api = self._api = compiled.api
        self._compilation = compiled.handle
        self.inputs = [_buffer(model.operands[index].type) for index in model.inputs]
        self.outputs = [_buffer(model.operands[index].type) for index in model.outputs]
        self.durations: Durations | None = None
        # NNAPI times only what runs on one named device.
        self._measured = options.measure_timing and compiled.device is not None
        wanted: dict[str, tuple[str, Any]] = {
            "timeout": ("Execution_setTimeout", options.timeout_ns),
            "loop_timeout": ("Execution_setLoopTimeout", options.loop_timeout_ns),
            "measure_timing": ("Execution_setMeasureTiming", self._measured or None),
        }
        self._settings = settings(api, wanted)
        self._burst = self._reusable = None
        if options.burst and "Burst_create" in api:
            self._burst = create(api, owner, "Burst_create", self._compilation)
        if "Execution_setReusable" in api:
            self._reusable = self._new_execution(owner)
            api["Execution_setReusable"](self._reusable, True)

    def compute(self) -> None:
        if self._reusable:
            self._compute(self._reusable)
        else:
            with ExitStack() as owner:
                self._compute(self._new_execution(owner))

    def _new_execution(self, owner: ExitStack) -> Any:
        api = self._api
        execution = create(api, owner, "Execution_create", self._compilation)
        for function, value in self._settings:
            api[function](execution, value)
        for position, buffer in enumerate(self.inputs):
            api["Execution_setInput"](execution, position, None, buffer)
        for position, buffer in enumerate(self.outputs):
            api["Execution_setOutput"](execution, position, None, buffer)
        return execution

    def _compute(self, execution: Any) -> None:
        api = self._api
        if self._burst:
            api["Execution_burstCompute"](execution, self._burst)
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


def _buffer(type_: OperandType) -> Array:
    """Aligned as drivers prefer."""
    octets = np.zeros(type_.nbytes + _ALIGNMENT, np.uint8)
    start = -octets.ctypes.data % _ALIGNMENT
    return octets[start : start + type_.nbytes].view(type_.dtype).reshape(type_.shape)
