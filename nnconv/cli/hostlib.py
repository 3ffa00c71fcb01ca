"""`nnconv hostlib`."""

from pathlib import Path
from typing import Annotated

import typer

from nnconv.cli import flags
from nnconv.cli.terminal import print_json, print_text


def hostlib(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write into.")
    ],
    api_level: Annotated[
        int | None,
        typer.Option(metavar="N", help="Have only what this Android API level has (27 and up)."),
    ] = None,
    simulate: flags.Simulate = None,
    as_json: flags.Json = False,
) -> None:
    """Compile libneuralnetworks.so for this machine: the bundled executor behind NNAPI's C API."""
    from nnconv.hostlib import build
    from nnconv.spec.drivers import SIMULATED
    from nnconv.spec.enums import FeatureLevel

    file = str(build(output, api_level=api_level, simulate=simulate or ()))
    if as_json:
        level = max(FeatureLevel) if api_level is None else FeatureLevel.of_api_level(api_level)
        devices = [SIMULATED + driver for driver in dict.fromkeys(simulate or ())]
        print_json({"file": file, "api_level": level.api_level, "simulated_devices": devices})
    else:
        print_text(file)
