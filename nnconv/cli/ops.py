"""`nnconv ops`."""

from typing import Annotated

import typer

from nnconv.cli import flags
from nnconv.cli.terminal import print_json, print_text


def ops(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Only names that hold these.")
    ] = None,
    onnx: Annotated[bool, typer.Option("--onnx", help="Only ONNX's operators.")] = False,
    tflite: Annotated[bool, typer.Option("--tflite", help="Only TFLite's operators.")] = False,
    nnapi: Annotated[
        bool, typer.Option("--nnapi", help="Only NNAPI's operations, and what lowers to each.")
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """List the operators that convert, with their lowest API levels and limits.

    A level in brackets is what an operator's most demanding form needs.
    """
    from nnconv.reports.operators import operator_tables, operators_text

    chosen = {"onnx": onnx, "tflite": tflite, "nnapi": nnapi}
    tables = operator_tables(names or (), [kind for kind, wanted in chosen.items() if wanted])
    print_json(tables) if as_json else print_text(operators_text(tables))
