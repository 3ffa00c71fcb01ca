"""`nnconv drivers`."""

from pathlib import Path
from typing import Annotated

import typer

from nnconv.cli import flags, session_flags
from nnconv.cli.deploy import OnPhone, Runner, Serial, phone_if_asked
from nnconv.cli.loading import check_outputs
from nnconv.cli.terminal import print_json, print_text, progress_line, tell

_LIST = "List the profiles of drivers that --driver knows, or make one from a phone."

drivers = typer.Typer(rich_markup_mode=None, help=_LIST, short_help=_LIST)


@drivers.callback(invoke_without_command=True)
def _list(context: typer.Context, as_json: flags.Json = False) -> None:
    if context.invoked_subcommand:
        return
    from nnconv.reports.text import table
    from nnconv.spec.drivers import bundled_drivers, load_drivers

    known = load_drivers(bundled_drivers())
    if as_json:
        return print_json(
            [
                {"name": d.name, "api_level": d.api_level, "operations": len(d.operations)}
                | dict(d.about)
                for d in known
            ]
        )
    rows = [(d.name, d.api_level, len(d.operations), d.about["hardware"]) for d in known]
    print_text(table([("name", "API level", "operations", "hardware"), *rows], right={1, 2}))
    print_text("\nThese describe each driver's support check. None was measured on hardware.")


@drivers.command()
def show(
    driver: Annotated[str, typer.Argument(metavar="NAME|PATH", help="A driver's profile.")],
) -> None:
    """Check a profile and print it, with its sources.

    A copy is a start for one of your own.
    """
    from nnconv.spec.drivers.loading import read_profile
    from nnconv.spec.drivers.profile import profile_text

    print_text(profile_text(read_profile(driver)[0]))


@drivers.command()
def probe(
    device: Annotated[
        str, typer.Option(metavar="NAME", help="The device to ask; see `nnconv devices --phone`.")
    ],
    output: Annotated[Path, flags.output_file("-o", "--output", help="The profile to write.")],
    as_json: flags.Json = False,
    backend: session_flags.Backend = "auto",
    library: session_flags.Library = None,
    phone: OnPhone = False,
    serial: Serial = None,
    runner: Runner = None,
) -> None:
    """Find out what a device takes, and write its profile.

    It is asked about small generated models. It is on the phone that adb reaches, unless it is
    simulated, or --library or --backend is given without --phone.
    """
    from nnconv.backend_nnapi.api import is_bundled
    from nnconv.probing import devices, profiles
    from nnconv.spec.drivers import SIMULATED

    check_outputs([output], [library, runner, Path(device.removeprefix(SIMULATED))])
    is_here = backend != "auto" or not is_bundled(backend, library) or device.startswith(SIMULATED)
    with progress_line() as progress, phone_if_asked(phone or not is_here, serial, runner) as there:
        if there:
            asked = devices.phone_device(there, device, library)
        else:
            asked = devices.local_device(device, backend, library)
        profile = profiles.probe(asked, progress)
    profiles.write_profile(output, profile)
    entries = profile["operations"]
    count, level = len(entries), profile["api_level"]
    if as_json:
        found = {"api_level": level, "operations": count, "calls": asked.asked}
        print_json({"file": str(output), "device": asked.name, **found})
    else:
        calls = f"from {asked.asked:,} calls"
        print_text(f"{asked.name}: {count} operations at API level {level}, {calls}")
    for name, entry in entries.items():
        if "note" in entry:
            tell(f"note: {name}: {entry['note']}")
    tell(f"wrote {output}")
