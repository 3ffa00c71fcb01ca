"""`nnconv hostlib`."""

from pathlib import Path
from typing import Annotated

import typer

from nnconv.cli import flags


def hostlib(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write into.")
    ],
    api_level: Annotated[
        int | None,
        typer.Option(metavar="N", help="Have only what this Android API level has (27 and up)."),
    ] = None,
    simulate: flags.Simulate = None,
) -> None:
    """Compile libneuralnetworks.so for this machine: the bundled executor behind NNAPI's C API."""
    from nnconv.hostlib import build

    typer.echo(build(output, api_level=api_level, simulate=simulate or ()))
