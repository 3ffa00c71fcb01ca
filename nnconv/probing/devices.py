"""A device to put questions to, in this process or on a phone."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np

from nnconv.backend_nnapi.api import open_api
from nnconv.backend_nnapi.devices import DeviceInfo, find_device, list_devices
from nnconv.backend_nnapi.replay import replay
from nnconv.deploy.adb import CommandFailed
from nnconv.deploy.phone import Phone, PhoneDevice
from nnconv.errors import ExecutionError
from nnconv.probing.calls import Call, model_of
from nnconv.probing.survey import plain_calls
from nnconv.program.model import Port, Program
from nnconv.progress import Progress, track
from nnconv.runtime.results import ApiError
from nnconv.spec.enums import FeatureLevel

_CALLS_IN_A_MODEL = 512


class AskedDevice:
    """Asks about many calls in each model, and counts them.

    One operand can make a driver refuse a whole model, or crash. So each model ends with a call
    that is known to be taken, and is asked about in halves if that one is refused.
    """

    def __init__(
        self,
        name: str,
        hardware: str,
        reported_levels: Sequence[int],
        supported: Callable[[Program], Sequence[bool]],
    ) -> None:
        self.name, self.hardware, self._supported = name, hardware, supported
        lowest = max(min(reported_levels), FeatureLevel.FL1)
        self.level = max(level for level in FeatureLevel if level <= lowest)
        self.asked, self._failure = 0, ""
        self._witness: Call | None = None

    def ask(self, calls: Sequence[Call], progress: Progress | None = None) -> list[bool]:
        self.asked += len(calls)
        starts = range(0, len(calls), _CALLS_IN_A_MODEL)
        return [
            verdict
            for start in track(starts, progress, f"Asking {self.name}", total=len(starts))
            for verdict in self._checked(calls[start : start + _CALLS_IN_A_MODEL])
        ]

    def _checked(self, calls: Sequence[Call]) -> list[bool]:
        witness = self._witness = self._witness or self._find_witness()
        *verdicts, is_sound = self._answers([*calls, witness])
        if is_sound:
            return verdicts
        if len(calls) > 1:
            return self._checked(calls[: len(calls) // 2]) + self._checked(calls[len(calls) // 2 :])
        if not self._answers([witness])[0]:
            raise ExecutionError(f"{self.name} now refuses what it took before{self._failure}")
        return [False]

    def _find_witness(self) -> Call:
        for call in plain_calls(self.level):
            if self._answers([call])[0]:
                return call
        raise ExecutionError(f"{self.name} takes no operation that was tried{self._failure}")

    def _answers(self, calls: Sequence[Call]) -> list[bool]:
        model = model_of(calls)
        inputs, outputs = (
            tuple(Port(str(i), (x := model.operands[i].type).shape, x.dtype) for i in indices)
            for indices in (model.inputs, model.outputs)
        )
        try:
            return list(self._supported(Program(model, self.level, inputs, outputs)))
        except (ApiError, CommandFailed) as failure:
            self._failure = f"; the last failure: {failure}"
            return [False] * len(calls)


def local_device(name: str, backend: str, library: str | os.PathLike[str] | None) -> AskedDevice:
    api = open_api(backend, library, devices=[name])
    device = find_device(list_devices(api), name)

    def supported(program: Program) -> list[bool]:
        answers = np.zeros(len(program.model.operations), np.bool_)
        with ExitStack() as owner:
            model = replay(api, owner, program)
            api["Model_getSupportedOperationsForDevices"](model, [device.handle], answers)
        return answers.tolist()

    levels = device.feature_level, api.feature_level
    return AskedDevice(device.name, _described(device), levels, supported)


def phone_device(phone: Phone, name: str, library: str | os.PathLike[str] | None) -> AskedDevice:
    device = find_device(phone.devices(library), name)

    def supported(program: Program) -> list[bool]:
        with phone.session(program, library=library, device=device.name) as session:
            refused = set(session.refused_operations())
        return [place not in refused for place in range(len(program.model.operations))]

    levels = device.feature_level, FeatureLevel.of_api_level(phone.api_level)
    return AskedDevice(device.name, f"{_described(device)}, on {phone}", levels, supported)


def _described(device: DeviceInfo | PhoneDevice) -> str:
    return f"{device.name} ({device.type.name.lower()}, version {device.version})"
