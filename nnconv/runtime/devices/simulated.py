"""`simulated:PROFILE`: a device that answers as a driver's profile does, with no hardware."""

from collections.abc import Iterable

from nnconv import __version__
from nnconv.runtime.devices.base import Prepared, PrepareOptions
from nnconv.runtime.devices.reference import ReferenceDevice
from nnconv.spec.drivers import SIMULATED, Driver, load_driver
from nnconv.spec.drivers.partitions import taken_operations
from nnconv.spec.enums import DeviceType
from nnconv.spec.graph import Model


class SimulatedDevice:
    """It computes with the reference kernels, and so shows no driver's speed or error."""

    type = DeviceType.ACCELERATOR

    def __init__(self, name: str, driver: Driver) -> None:
        self.name, self._driver = name, driver
        self.version = f"nnconv {__version__}, simulating the support check of {driver.name}"
        self.feature_level = driver.feature_level

    def supported_operations(self, model: Model) -> list[bool]:
        return taken_operations(model, [self._driver])

    def prepare(self, model: Model, options: PrepareOptions) -> Prepared:
        return ReferenceDevice().prepare(model, options)


def simulated_devices(names: Iterable[str]) -> list[SimulatedDevice]:
    """A device for each of the names that asks for one. Raises `InputError` for a bad profile."""
    return [
        SimulatedDevice(name, load_driver(name.removeprefix(SIMULATED)))
        for name in dict.fromkeys(names)
        if name.startswith(SIMULATED)
    ]
