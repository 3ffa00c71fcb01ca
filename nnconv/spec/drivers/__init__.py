"""What NNAPI drivers take, which is less than the spec allows."""

from nnconv.spec.drivers.driver import Driver, Limits
from nnconv.spec.drivers.loading import DriverSource, bundled_drivers, load_driver, load_drivers

SIMULATED = "simulated:"
"""Before a profile's name or path, it names a device of the bundled executor."""

__all__ = [
    "SIMULATED",
    "Driver",
    "DriverSource",
    "Limits",
    "bundled_drivers",
    "load_driver",
    "load_drivers",
]
