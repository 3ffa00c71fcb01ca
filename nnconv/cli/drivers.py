"""`nnconv drivers`."""

from typing import Annotated

import typer

from nnconv.cli import flags
from nnconv.cli.terminal import print_json, print_text

drivers = typer.Typer(rich_markup_mode=None)


@drivers.callback(invoke_without_command=True)
def _list(context: typer.Context, as_json: flags.Json = False) -> None:
    """List the profiles of drivers that --driver knows, or make one from a phone."""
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
    """Check a profile and print it, with its sources. A copy is a start for one of your own."""
    from nnconv.spec.drivers.loading import read_profile
    from nnconv.spec.drivers.profile import profile_text

    print_text(profile_text(read_profile(driver)[0]))
