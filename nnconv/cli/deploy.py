"""`nnconv deploy`, and the flags by which other commands reach a phone."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nnconv.cli import flags, session_flags, values
from nnconv.cli.entries import trials_of
from nnconv.cli.loading import load_program
from nnconv.cli.terminal import print_json, print_text, progress_line, tell
from nnconv.progress import Progress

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
    entry: session_flags.Entry = None,
    driver: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Add to this profile what the program shows to be missing from it."
        ),
    ] = None,
    library: session_flags.Library = None,
    device: session_flags.Device = None,
    preference: session_flags.Preference = None,
    loop_timeout: session_flags.LoopTimeout = None,
    relax_float16: session_flags.RelaxFloat16 = False,
) -> None:
    """Try a program on each NNAPI device of a phone, or write a project for an app.

    Without --input, it runs on generated values, and tries each entry.
    """
    if project is not None and (serial or runner or inputs or device or driver or entry):
        raise values.wrong("--project", "it uses no phone, and so no flag for one")
    if force and project is None:
        raise values.wrong("--force", "it needs --project")
    if project is not None:
        if mean or std or bgr:
            tell(
                "note: --mean, --std and --bgr go into a program only by `nnconv convert --camera`"
            )
        return _write_project(load_program(program), project, force, as_json)
    from nnconv.data.samples import SampleFiles
    from nnconv.deploy.phone import connect
    from nnconv.reports.phone import trial_text
    from nnconv.verification.phone import try_on_phone

    loaded = load_program(program)
    mending = _mending(driver, device, library) if driver else None
    files = SampleFiles(inputs or (), values.normalization(mean, std, bgr))
    samples = trials_of(loaded, entry, files if inputs else None)
    summaries, texts = {}, []
    with progress_line() as progress, connect(serial, runner) as phone:
        for each, sample in samples:
            trial = try_on_phone(
                phone,
                each,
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
            summaries[each.name] = trial.summary()
            texts.append(f"Entry {each.name!r} on " * bool(loaded.others) + trial_text(trial))
        findings = mending(phone, loaded, progress) if mending else None
    ok = all(summary["ok"] for summary in summaries.values())
    if as_json:
        report = {**next(iter(summaries.values())), "ok": ok}
        report |= values.given(entries=summaries if loaded.others else None, profile=findings)
        print_json(report)
    else:
        if findings is not None:
            texts.append("\n".join([f"{driver}:", *(findings or ["nothing to add"])]))
        print_text("\n\n".join(texts))
    raise typer.Exit(0 if ok else 1)


def _mending(
    source: str, devices: list[str] | None, library: Path | None
) -> Callable[["Phone", "Program", Progress | None], list[str]]:
    """Read the profile before any work on the phone, and give the work that mends it."""
    from nnconv.probing.devices import phone_device
    from nnconv.probing.profiles import mend, write_profile
    from nnconv.spec.drivers.loading import bundled_drivers, read_profile

    if source in bundled_drivers():
        copy = f"`nnconv drivers show {source} > my.json` makes one"
        raise values.wrong("--driver", f"it takes a file of your own, to be changed; {copy}")
    profile, driver = read_profile(source)

    def work(phone: "Phone", program: "Program", progress: Progress | None) -> list[str]:
        asked = phone_device(phone, devices[0] if devices else driver.name, library)
        mended = mend(profile, driver, program, asked, progress)
        if mended.profile != profile:
            write_profile(Path(source), mended.profile)
        return mended.findings

    return work


def _write_project(program: "Program", folder: Path, force: bool, as_json: bool) -> None:
    from nnconv.deploy.project import write_project

    kept = write_project(program, folder, force=force)
    if as_json:
        return print_json({"project": str(folder), "kept_edits": kept})
    for name in kept:
        tell(f"note: kept your edits to {name}")
    print_text(f"wrote {folder}; in it, `cmake -S . -B build && cmake --build build` builds it")
