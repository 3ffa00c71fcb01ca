"""`nnconv devices`."""

from typing import Any

from nnconv.cli.deploy import OnPhone, Runner, Serial, phone_if_asked
from nnconv.cli.flags import Json, Simulate
from nnconv.cli.session_flags import Backend, Library
from nnconv.cli.terminal import print_json, print_text
from nnconv.cli.values import wrong


def devices(
    backend: Backend = "auto",
    library: Library = None,
    simulate: Simulate = None,
    as_json: Json = False,
    phone: OnPhone = False,
    serial: Serial = None,
    runner: Runner = None,
) -> None:
    """List the devices that a program can run on."""
    from nnconv.backend_nnapi.api import is_bundled, open_api
    from nnconv.backend_nnapi.devices import list_devices, note_if_only_reference
    from nnconv.spec.drivers import SIMULATED

    if simulate and (phone or serial or runner or not is_bundled(backend, library)):
        raise wrong("--simulate", "it is for the bundled executor, or for `nnconv hostlib`")
    names = [SIMULATED + driver for driver in simulate or ()]
    with phone_if_asked(phone, serial, runner) as target:
        found = (
            target.devices(library)
            if target
            else list_devices(open_api(backend, library, devices=names))
        )
    note_if_only_reference([device.name for device in found])
    rows = [
        {
            "name": device.name,
            "type": device.type.name.lower(),
            "feature_level": device.feature_level,
            "version": device.version,
        }
        for device in found
    ]
    print_json(rows) if as_json else print_text(_table(rows))


def _table(rows: list[dict[str, Any]]) -> str:
    if not rows:
        return "Below API level 29, NNAPI does not name its devices, and chooses among them itself."
    lines = [
        [key.replace("_", " ") for key in rows[0]],
        *([*map(str, row.values())] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
