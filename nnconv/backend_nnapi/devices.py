"""The devices of a runtime, and the choice among them."""

import logging
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from nnconv.backend_nnapi.api import Api
from nnconv.errors import ExecutionError, InputError
from nnconv.program.model import Program
from nnconv.spec.enums import DeviceType

log = logging.getLogger(__name__)

ANDROID_REFERENCE = "nnapi-reference"
BUNDLED_REFERENCE = "nnconv-reference"
_REFUSALS_SHOWN = 8


class _Named(Protocol):
    @property
    def name(self) -> str: ...


_Device = TypeVar("_Device", bound=_Named)


class DeviceInfo:
    """Each fact is asked for when it is wanted: a bundled device's version is slow to find."""

    def __init__(self, api: Api, handle: Any) -> None:
        self._api, self.handle = api, handle
        self.name: str = api["Device_getName"](handle)

    @property
    def type(self) -> DeviceType:
        return DeviceType(self._api["Device_getType"](self.handle))

    @property
    def version(self) -> str:
        return self._api["Device_getVersion"](self.handle)

    @property
    def feature_level(self) -> int:
        return int(self._api["Device_getFeatureLevel"](self.handle))


def list_devices(api: Api) -> list[DeviceInfo]:
    """Empty below API level 29, where a runtime does not tell."""
    count = api["getDeviceCount"]() if "getDeviceCount" in api else 0
    return [DeviceInfo(api, api["getDevice"](index)) for index in range(count)]


def find_devices(devices: Sequence[DeviceInfo], names: Sequence[str]) -> list[DeviceInfo]:
    """Each once, which is how NNAPI takes them."""
    return list(dict.fromkeys(find_device(devices, name) for name in names))


def find_device(devices: Sequence[_Device], name: str) -> _Device:
    if not devices:
        raise ExecutionError(f"cannot choose the device {name!r}: that needs API level 29")
    for device in devices:
        if device.name.casefold() == str(name).casefold():
            return device
    names = ", ".join(device.name for device in devices)
    raise InputError(f"there is no device {name!r}; the devices are {names}")


def default_device(devices: Sequence[DeviceInfo]) -> DeviceInfo | None:
    """The device that runs a model for which none is named, if that is known."""
    if len(devices) == 1 or (devices and devices[0].name == BUNDLED_REFERENCE):
        return devices[0]
    return None


def note_if_only_reference(names: list[str]) -> None:
    if names == [ANDROID_REFERENCE]:
        log.warning(
            "the only NNAPI device here is %s, Android's own CPU code, "
            "which is slower than the CPU kernels of LiteRT or onnxruntime",
            ANDROID_REFERENCE,
        )


def other_choices(devices: Sequence[DeviceInfo], used: Sequence[DeviceInfo]) -> str:
    """The end of an error message: how to run on another device, if there is one."""
    others = [device.name for device in devices if device not in used]
    if not others:
        return ""
    return f"; choose another with device=NAME or --device NAME: {', '.join(others)}"


def refusals(api: Api, program: Program, model: Any, devices: Sequence[DeviceInfo]) -> str:
    """The operations that none of the devices can run, with their source layers."""
    operations = program.model.operations
    supported = np.zeros(len(operations), np.bool_)
    api["Model_getSupportedOperationsForDevices"](
        model, [each.handle for each in devices], supported
    )
    provenance = program.provenance.get(program.model)
    layers = provenance.layers if provenance else ()
    refused = [
        operations[position].code.name + (f" in {layers[position].name!r}" if layers else "")
        for position in np.flatnonzero(~supported).tolist()
    ]
    refused = list(dict.fromkeys(refused))
    more = len(refused) - _REFUSALS_SHOWN
    return ", ".join(refused[:_REFUSALS_SHOWN]) + (f" and {more} more" if more > 0 else "")
