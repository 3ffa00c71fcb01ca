"""Try a program on each NNAPI device of a phone, beside the bundled executor."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

from nnconv.backend_nnapi.devices import ANDROID_REFERENCE
from nnconv.backend_nnapi.options import device_names
from nnconv.backend_nnapi.session import Session
from nnconv.backend_nnapi.timing import Timing, summarize
from nnconv.deploy.adb import CommandFailed
from nnconv.deploy.phone import Phone, PhoneDevice
from nnconv.errors import InputError
from nnconv.program.layers import layers_of
from nnconv.program.model import Layer, Program
from nnconv.progress import Progress, track
from nnconv.spec.graph import Array
from nnconv.verification.outputs import OutputComparison

Sample = Mapping[str, Array]


@dataclass
class DeviceTrial:
    """With no `device`, NNAPI shares out the work itself: `among` the named ones, or else all.

    `refused` counts operations by source layer and name. `errors` are the largest by output, as
    a share of full scale, or for the outputs in `indices`, the share of values that differ.
    """

    device: PhoneDevice | None
    among: tuple[str, ...] = ()
    refused: Counter[tuple[Layer, str]] = field(default_factory=Counter)
    failure: str | None = None
    timing: Timing | None = None
    errors: dict[str, float] = field(default_factory=dict)
    indices: set[str] = field(default_factory=set)

    def summary(self) -> dict[str, Any]:
        device = self.device
        return {
            "device": device and {**device._asdict(), "type": device.type.name.lower()},
            "among": list(self.among),
            "refused": [
                {"layer": layer.name, "operator": layer.operator, "operation": name, "count": count}
                for (layer, name), count in self.refused.items()
            ],
            "failure": self.failure,
            "timing": self.timing and summarize(self.timing),
            "errors": {k: error if isfinite(error) else None for k, error in self.errors.items()},
        }


@dataclass(frozen=True)
class Trial:
    phone: str
    only_reference: bool
    operations: int
    tolerance: float | None
    devices: tuple[DeviceTrial, ...]

    def is_accurate(self, tried: DeviceTrial) -> bool:
        """With no tolerance, only a NaN or an infinity in the wrong place is too far off."""
        worst = max(tried.errors.values(), default=0.0)
        return isfinite(worst) and (self.tolerance is None or worst <= self.tolerance)

    @property
    def ok(self) -> bool:
        """Whether the program ran somehow, and accurately wherever it ran."""
        ran = [each for each in self.devices if each.timing]
        return bool(ran) and all(map(self.is_accurate, ran))

    def summary(self) -> dict[str, Any]:
        devices = [each.summary() for each in self.devices]
        return {"ok": self.ok, **vars(self), "devices": devices}


def try_on_phone(
    phone: Phone,
    program: Program,
    sample: Sample,
    *,
    runs: int,
    device: str | Sequence[str] | None = None,
    tolerance: float | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Trial:
    """Try each named device and then all of those, or else each one and then NNAPI's choice."""
    with Session(program, "bundled", loop_timeout=options.get("loop_timeout")) as session:
        expected = session.run(sample)
    devices = phone.devices(options.get("library"))
    trials = _trials(devices, device_names(device))
    for tried in track(trials, progress, "Running on the phone", total=len(trials)):
        try:
            _try_device(tried, phone, program, sample, expected, runs, options)
        except CommandFailed as failure:
            tried.failure = str(failure)
    only_reference = [each.name for each in devices] == [ANDROID_REFERENCE]
    operations = len(program.model.operations)
    return Trial(str(phone), only_reference, operations, tolerance, tuple(trials))


def time_on_phone(
    phone: Phone, program: Program, inputs: Sample, runs: int, warmup: int, **options: Any
) -> Timing:
    with phone.session(program, **options) as session:
        compile_time, times = session.time(inputs, warmup + runs)
    measured = times[warmup:]
    return Timing(
        compile_time,
        [each.whole for each in times[:warmup]],
        [each.whole for each in measured],
        [each.on_hardware for each in measured if each.on_hardware is not None],
        [each.in_driver for each in measured if each.in_driver is not None],
    )


def _trials(devices: Sequence[PhoneDevice], names: Sequence[str]) -> list[DeviceTrial]:
    chosen = list(dict.fromkeys(_named(devices, name) for name in names))
    alone = [DeviceTrial(each) for each in chosen or devices]
    together = DeviceTrial(None, tuple(each.name for each in chosen))
    return alone if len(alone) == 1 else [*alone, together]


def _named(devices: Sequence[PhoneDevice], name: str) -> PhoneDevice:
    for each in devices:
        if each.name.casefold() == name.casefold():
            return each
    names = ", ".join(each.name for each in devices) or "not named below API level 29"
    raise InputError(f"the phone has no device {name!r}; its devices are {names}")


def _try_device(
    tried: DeviceTrial,
    phone: Phone,
    program: Program,
    sample: Sample,
    expected: Sample,
    runs: int,
    options: Mapping[str, Any],
) -> None:
    options = {**options, "device": tried.device.name if tried.device else tried.among}
    layers, operations = layers_of(program, program.model), program.model.operations
    with phone.session(program, **options) as session:
        if tried.device and (places := session.refused_operations()):
            tried.refused.update((layers[place], operations[place].code.name) for place in places)
            return
        actual = session.run(sample)
    for place, port in enumerate(program.outputs):
        comparison = OutputComparison(program, place)
        comparison.add(actual[port.name], expected[port.name])
        tried.errors[port.name] = comparison.error
        if comparison.is_index:
            tried.indices.add(port.name)
    tried.timing = time_on_phone(phone, program, sample, runs, warmup=1, **options)
