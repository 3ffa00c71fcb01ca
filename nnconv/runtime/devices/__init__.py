"""The devices of the bundled executor."""

from nnconv.runtime.devices.base import Device


def available_devices() -> list[Device]:
    """Every device that can run here, the default one first."""
    from nnconv.runtime.devices.reference import ReferenceDevice
    from nnconv.runtime.devices.xnnpack import XnnpackDevice

    devices: list[Device] = [ReferenceDevice()]
    if XnnpackDevice.is_installed():
        devices.append(XnnpackDevice())
    return devices
