"""`nnconv deploy`, and the flags by which other commands reach a phone."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nnconv.cli import flags, session_flags, values
from nnconv.cli.loading import load_program
from nnconv.cli.terminal import print_json, print_text, progress_line, tell

if TYPE_CHECKING:
    from nnconv.deploy.phone import Phone
    from nnconv.program.model import Program

OnPhone = Annotated[bool, typer.Option("--phone", help="Use the phone that adb reaches.")]
Serial = Annotated[
    str | None,
    typer.Option("-s", "--serial", metavar="SERIAL", help="Use this phone; see `adb devices`."),
]
Runner = Annotated[
    Path | None, typer.Option(metavar="PATH", help="Push this nnconv-run, and build none.")
]


def phone_if_asked(
    wanted: bool, serial: str | None, runner: Path | None
) -> AbstractContextManager["Phone | None"]:
    """Any of the three flags asks for one."""
    if not (wanted or serial or runner):
        return nullcontext()
    from nnconv.deploy.phone import connect

    return connect(serial, runner)


def deploy(
    program: flags.ProgramPath,
    project: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write a C and Android project, and use no phone."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="With --project, overwrite files that were edited.")
    ] = False,
    serial: Serial = None,
    runner: Runner = None,
    inputs: flags.InputFiles = None,
    mean: flags.Mean = None,
    std: flags.Std = None,
    bgr: flags.Bgr = False,
    runs: Annotated[int, typer.Option(min=1, metavar="N", help="Runs to time.")] = 20,
    tolerance: flags.Tolerance = None,
    as_json: flags.Json = False,
    library: session_flags.Library = None,
    device: session_flags.Device = None,
    preference: session_flags.Preference = None,
    loop_timeout: session_flags.LoopTimeout = None,
    relax_float16: session_flags.RelaxFloat16 = False,
) -> None:
    """Try a program on each NNAPI device of a phone, or write a project around it.

    Without --input, it runs on generated values.
    """
    if project is not None and (serial or runner or inputs or device):
        raise values.wrong("--project", "it uses no phone, and so no flag for one")
    if force and project is None:
        raise values.wrong("--force", "it needs --project")
    if project is not None:
        return _write_project(load_program(program), project, force)
    from nnconv.data.generated import generate_inputs
    from nnconv.data.samples import SampleFiles
    from nnconv.deploy.phone import connect
    from nnconv.reports.phone import trial_text
    from nnconv.verification.phone import try_on_phone

    loaded = load_program(program)
    files = SampleFiles(inputs or (), values.normalization(mean, std, bgr))
    sample = files.read_one(loaded.inputs) if inputs else generate_inputs(loaded)
    with progress_line() as progress, connect(serial, runner) as phone:
        trial = try_on_phone(
            phone,
            loaded,
            sample,
            runs=runs,
            tolerance=tolerance,
            progress=progress,
            library=library,
            device=device,
            preference=preference,
            loop_timeout=loop_timeout,
            relax_float16=relax_float16,
        )
    print_json(trial.summary()) if as_json else print_text(trial_text(trial))
    raise typer.Exit(0 if trial.ok else 1)


def _write_project(program: "Program", folder: Path, force: bool) -> None:
    from nnconv.deploy.project import write_project

    for name in write_project(program, folder, force=force):
        tell(f"note: kept your edits to {name}")
    print_text(f"wrote {folder}; in it, `cmake -S . -B build && cmake --build build` builds it")
