"""`nnconv inspect`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nnconv.cli import flags, session_flags, values
from nnconv.cli.loading import check_outputs, is_program, load_program
from nnconv.cli.terminal import print_json, print_text, progress_line, tell
from nnconv.errors import InputError

if TYPE_CHECKING:
    from nnconv.program.model import Program


def inspect(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A .nnapi program, or an ONNX or TFLite model.")
    ],
    as_json: flags.Json = False,
    layers: Annotated[
        bool, typer.Option("--layers", help="With --json, add each layer's cost and precision.")
    ] = False,
    calls: Annotated[bool, typer.Option("--calls", help="List the NNAPI calls instead.")] = False,
    drivers: Annotated[
        list[str] | None,
        flags.repeated("--driver", metavar="NAME|PATH", help="Judge a program by this profile."),
    ] = None,
    entry: session_flags.Entry = None,
    html: flags.Html = None,
    netron: Annotated[
        Path | None,
        flags.output_file(help="Write the NNAPI graph as an .onnx file for Netron."),
    ] = None,
    input_shapes: flags.InputShapes = None,
    dims: flags.Dims = None,
    constants: flags.Constants = None,
    inputs: flags.CutInputs = None,
    outputs: flags.CutOutputs = None,
    states: flags.States = None,
    signature: flags.Signature = None,
    member: flags.Member = None,
    bounds: flags.Bounds = None,
) -> None:
    """Show a program layer by layer, or the API levels at which a model converts."""
    if calls and as_json:
        raise values.wrong("--calls", "it cannot go with --json")
    options = values.source_options(
        file, input_shapes, dims, constants, inputs, outputs, states, signature, member, bounds
    )
    check_outputs([html, netron], [file, *map(Path, drivers or ())])
    if is_program(file):
        if options:
            raise InputError(f"{file} is already converted, so it takes no {', '.join(options)}")
        program: Program | None = _judged(file, drivers) if drivers else load_program(file)
    elif drivers and file.exists():
        raise InputError(f"--driver judges a program; for {file}, use `nnconv convert --driver`")
    else:
        program = _show_levels(file, options, as_json, quiet=calls)
    if program is None:
        if calls or html or netron:
            raise InputError(f"{file} converts at no API level, so there is no graph to show")
        return
    if entry is not None:
        program = program.entry(entry)
    if calls:
        from nnconv.backend_nnapi.calls import describe_calls

        print_text("\n".join(describe_calls(program)))
    elif is_program(file):
        _show_program(program, as_json, layers)
    if (html or netron) and program.others:
        tell(f"note: the graph is that of the entry {program.name!r}; --entry chooses another")
    _export(program.entry(program.name), file.name, html, netron)


def _judged(file: Path, drivers: list[str]) -> "Program":
    from nnconv.program.placement import with_drivers
    from nnconv.spec.drivers import load_drivers

    return with_drivers(load_program(file), load_drivers(drivers))


def _show_levels(
    file: Path, options: dict[str, Any], as_json: bool, quiet: bool
) -> "Program | None":
    from nnconv.frontends.detect import detect_format

    kind = detect_format(file)
    from nnconv.reports.levels import try_levels

    with progress_line() as progress:
        report = try_levels(file, progress, **options)
    if as_json:
        print_json({"format": kind, **report.summary()})
    elif not (quiet and report.program):
        print_text(str(report))
    return report.program


def _show_program(program: "Program", as_json: bool, layers: bool) -> None:
    from nnconv.reports.layers import layer_costs, layers_text
    from nnconv.reports.overview import overview_text
    from nnconv.reports.partitions import partitions_text

    summary = program.summary()
    if not as_json:
        parts = layers_text(layer_costs(program)), partitions_text(summary["drivers"])
        print_text("\n\n".join([*filter(None, parts), overview_text(program, summary)]))
    elif layers:
        print_json({**summary, "layers": [cost.summary() for cost in layer_costs(program)]})
    else:
        print_json(summary)


def _export(program: "Program", title: str, html: Path | None, netron: Path | None) -> None:
    if html:
        from nnconv.reports.page import write_page

        write_page(html, program, title)
        tell(f"wrote {html}")
    if netron:
        from nnconv.reports.netron import write_for_netron

        write_for_netron(netron, program)
        tell(f"wrote {netron}")
