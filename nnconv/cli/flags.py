"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nnconv.files import file_path


def output_file(*names: str, help: str) -> Any:
    return typer.Option(*names, metavar="FILE", parser=file_path, help=help)


def repeated(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=f"{help} May be repeated.")


ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="The program's source model.")]
ProgramPath = Annotated[Path, typer.Argument(metavar="PROGRAM", help="A .nnapi file.")]
Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
Html = Annotated[Path | None, output_file(help="Write a page with the graph and its layers.")]
Tolerance = Annotated[
    float | None,
    typer.Option(
        min=0,
        metavar="SHARE",
        help="The error that an output may have, as a share of its full scale, such as 0.01.",
    ),
]
Simulate = Annotated[
    list[str] | None,
    repeated(metavar="DRIVER", help="List a device simulated:DRIVER, by a profile's name or path."),
]

# How a source model is read.
InputShapes = Annotated[
    list[str] | None,
    repeated("--input-shape", metavar="NAME=SHAPE", help="Size an input: x=1,3,224,224."),
]
Dims = Annotated[
    list[str] | None,
    repeated(
        "--dim", metavar="NAME=N", help="Fix a size: batch=1, or length=16,64 for two entries."
    ),
]
Constants = Annotated[
    list[str] | None,
    repeated("--constant", metavar="NAME=VALUE", help="Fix an input to a number, list or .npy."),
]
CutInputs = Annotated[
    list[str] | None, repeated("--input", metavar="TENSOR", help="Start the graph at this tensor.")
]
CutOutputs = Annotated[
    list[str] | None, repeated("--output", metavar="TENSOR", help="End the graph at this tensor.")
]
States = Annotated[
    list[str] | None,
    repeated("--state", metavar="OUTPUT=INPUT", help="Feed an output back in on the next run."),
]
Signature = Annotated[
    list[str] | None, repeated(metavar="NAME", help="A TFLite signature to take, as an entry.")
]
Bounds = Annotated[
    list[str] | None,
    repeated(
        "--bound",
        metavar="TENSOR=N",
        help="The greatest size of a tensor whose size depends on the data.",
    ),
]
Member = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which model of a .task bundle to take.")
]

# How data is read.
InputFiles = Annotated[
    list[str] | None,
    repeated(
        "-i", "--input", metavar="[NAME=]PATH", help="A .npy or .npz file, an image, or a folder."
    ),
]
Mean = Annotated[
    str | None,
    typer.Option(metavar="R,G,B", help="The model takes (pixel - mean) / std, of pixels 0 to 255."),
]
Std = Annotated[
    str | None, typer.Option(metavar="R,G,B", help="The divisor that goes with --mean.")
]
Bgr = Annotated[bool, typer.Option("--bgr", help="The model takes blue first.")]
