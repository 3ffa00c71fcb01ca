"""Compiles a program on a runtime, for the device and with the settings that were asked for."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from nnconv.backend_nnapi import devices
from nnconv.backend_nnapi.api import Api, create
from nnconv.backend_nnapi.options import Options, available, settings
from nnconv.backend_nnapi.replay import replay
from nnconv.errors import ExecutionError, InputError
from nnconv.program.model import Program
from nnconv.runtime.results import ApiError
from nnconv.spec.enums import FeatureLevel


class Compiled:
    """A finished compilation. `chosen` is empty where the runtime chooses the devices itself."""

    def __init__(
        self, api: Api, owner: ExitStack, program: Program, options: Options, *, bundled: bool
    ) -> None:
        self.api = api
        if program.feature_level > api.feature_level:
            raise ExecutionError(
                f"the program needs API level {program.api_level}, and this runtime has "
                f"{api.feature_level.api_level}; convert it for that level"
            )
        self._devices = devices.list_devices(api)
        devices.note_if_only_reference([each.name for each in self._devices])
        self.chosen = self._choose(options)
        self.device = self.chosen[0] if len(self.chosen) == 1 else None
        # The bundled executor reads the weights where the program has already mapped them. Below
        # Android 12, SELinux may deny a driver the file, and NNAPI then runs on the CPU in silence.
        map_file = not bundled and api.feature_level >= FeatureLevel.FL5
        relax = options.relax_float16 and available(
            api, "Model_relaxComputationFloat32toFloat16", "relax_float16"
        )
        try:
            model = replay(api, owner, program, relax=relax, map_file=map_file)
        except ApiError as error:
            raise ExecutionError(f"the runtime refused the model: {error}") from error
        try:
            self.handle = self._create(owner, model)
            self._configure(program, options)
            api["Compilation_finish"](self.handle)
        except ApiError as error:
            raise self.failure("compile", self._explain(error, program, model)) from error

    def failure(self, verb: str, cause: object) -> ExecutionError:
        names = " and ".join(each.name for each in self.chosen)
        who = f"the device{'' if self.device else 's'} {names}" if names else "NNAPI"
        choices = devices.other_choices(self._devices, self.chosen)
        return ExecutionError(f"{who} failed to {verb} the model: {cause}{choices}")

    def _choose(self, options: Options) -> list[devices.DeviceInfo]:
        chosen = devices.find_devices(self._devices, options.devices)
        if not chosen and (default := devices.default_device(self._devices)):
            chosen = [default]
        timed = options.timeout_ns or options.compile_timeout_ns
        if timed and len(chosen) != 1 and "Execution_setTimeout" in self.api:
            names = ", ".join(each.name for each in self._devices)
            raise InputError(f"NNAPI keeps a timeout only on one named device: choose from {names}")
        return chosen

    def _create(self, owner: ExitStack, model: Any) -> Any:
        if not self.chosen and "Compilation_create" in self.api:
            return create(self.api, owner, "Compilation_create", model)
        handles = [each.handle for each in self.chosen or self._devices]
        return create(self.api, owner, "Compilation_createForDevices", model, handles)

    def _configure(self, program: Program, options: Options) -> None:
        wanted: dict[str, tuple[str, Any]] = {
            "preference": ("Compilation_setPreference", options.preference),
            "priority": ("Compilation_setPriority", options.priority),
            "compile_timeout": ("Compilation_setTimeout", options.compile_timeout_ns),
        }
        for function, value in settings(self.api, wanted):
            self.api[function](self.handle, value)
        if options.cache_dir and available(self.api, "Compilation_setCaching", "cache_dir"):
            folder, token = _made(options.cache_dir), _cache_token(program, options)
            self.api["Compilation_setCaching"](self.handle, str(folder), token)

    def _explain(self, error: ApiError, program: Program, model: Any) -> str:
        if not self.chosen:
            return str(error)
        try:
            refused = devices.refusals(self.api, program, model, self.chosen)
        except ApiError:
            return str(error)
        cause = f"{'it' if self.device else 'they'} cannot run {refused}" if refused else str(error)
        if self.device and self.device.feature_level < program.feature_level:
            cause += (
                f"; its feature level is {self.device.feature_level}, "
                f"and the program needs {program.feature_level}"
            )
        return cause


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {folder} as the cache folder: {error.strerror}") from None
    return folder.absolute()


def _cache_token(program: Program, options: Options) -> bytes:
    """A driver trusts the token alone, so it must change with anything that changes the model."""
    from nnconv.runtime.diagnostics import fingerprint

    relaxed = options.relax_float16 or program.model.relaxed
    return fingerprint(program.model, values=True)[:-1] + bytes([relaxed])
