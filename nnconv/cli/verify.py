"""`nnconv verify`."""

import sys
from typing import Annotated

import typer

from nnconv.cli import flags, session_flags, values
from nnconv.cli.deploy import OnPhone, Runner, Serial, phone_if_asked
from nnconv.cli.loading import check_outputs, is_program, load_program
from nnconv.cli.terminal import print_json, print_text, progress_line, tell


def verify(
    model: flags.ModelPath,
    program: flags.ProgramPath,
    inputs: flags.InputFiles = None,
    tolerance: flags.Tolerance = None,
    layers: Annotated[
        bool, typer.Option("--layers", help="Rank every layer by the noise that it adds.")
    ] = False,
    samples: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="How many inputs: all given, or 4 generated."),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="The seed of generated inputs.")
    ] = 0,
    mean: flags.Mean = None,
    std: flags.Std = None,
    bgr: flags.Bgr = False,
    as_json: flags.Json = False,
    html: flags.Html = None,
    entry: session_flags.Entry = None,
    phone: OnPhone = False,
    serial: Serial = None,
    runner: Runner = None,
    backend: session_flags.Backend = "auto",
    library: session_flags.Library = None,
    device: session_flags.Device = None,
    preference: session_flags.Preference = None,
    loop_timeout: session_flags.LoopTimeout = None,
    relax_float16: session_flags.RelaxFloat16 = False,
    threads: session_flags.Threads = None,
) -> None:
    """Compare a program with its source model on onnxruntime or LiteRT.

    The verdict is passed, inconclusive or failed, and only the first exits with 0.
    """
    from nnconv import verification
    from nnconv.data.samples import SampleFiles

    if model.is_file() and is_program(model) and not is_program(program):
        model, program = program, model
    normalization = values.normalization(mean, std, bgr)
    loaded = load_program(program)
    if entry is not None:
        loaded = loaded.entry(entry)
    elif html and loaded.others:
        raise values.wrong(
            "--html", f"a page shows one entry; give --entry, of {list(loaded.entries)}"
        )
    check_outputs([html], [model, program, *(inputs or [])])
    with phone_if_asked(phone, serial, runner) as target, progress_line() as progress:
        report = verification.verify(
            model,
            loaded,
            SampleFiles(inputs, normalization) if inputs else None,
            tolerance=tolerance,
            by_layer=layers or html is not None,
            samples=samples,
            seed=seed,
            phone=target,
            progress=progress,
            backend=backend,
            library=library,
            device=device,
            preference=preference,
            loop_timeout=loop_timeout,
            relax_float16=relax_float16,
            threads=threads,
        )
    if html:
        from nnconv.reports.page import write_page

        write_page(html, loaded, program.name, report)
        tell(f"wrote {html}")
    if as_json:
        print_json(report.summary())
    else:
        print_text(report.text(sys.maxsize) if layers else str(report))
    raise typer.Exit(0 if report.ok else 1)
