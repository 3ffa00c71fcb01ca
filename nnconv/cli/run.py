"""`nnconv run`."""

from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nnconv.cli import flags, session_flags, values
from nnconv.cli.entries import entry_for
from nnconv.cli.loading import check_outputs, load_program
from nnconv.cli.terminal import print_json, print_text, progress_line, tell
from nnconv.errors import InputError
from nnconv.progress import track

if TYPE_CHECKING:
    from nnconv.spec.diagnostics import Record


def run(
    program: flags.ProgramPath,
    inputs: flags.InputFiles = None,
    output: Annotated[
        Path | None,
        flags.output_file("-o", "--output", help="Save the outputs as .npz, .npy or .json."),
    ] = None,
    each: Annotated[
        bool,
        typer.Option(
            "--each", help="Run several samples in order, keeping state, and stack the outputs."
        ),
    ] = False,
    random: Annotated[
        bool, typer.Option("--random", help="Run on seeded, generated inputs.")
    ] = False,
    mean: flags.Mean = None,
    std: flags.Std = None,
    bgr: flags.Bgr = False,
    as_json: flags.Json = False,
    entry: session_flags.Entry = None,
    seed: session_flags.Seed = 0,
    backend: session_flags.Backend = "auto",
    library: session_flags.Library = None,
    device: session_flags.Device = None,
    preference: session_flags.Preference = None,
    priority: session_flags.Priority = None,
    compile_timeout: session_flags.CompileTimeout = None,
    timeout: session_flags.Timeout = None,
    loop_timeout: session_flags.LoopTimeout = None,
    cache_dir: session_flags.CacheDir = None,
    relax_float16: session_flags.RelaxFloat16 = False,
    threads: session_flags.Threads = None,
    burst: session_flags.Burst = True,
    diagnostics: Annotated[
        bool,
        typer.Option(
            "--diagnostics", help="Show the runtime's records of the compilation and each run."
        ),
    ] = False,
) -> None:
    """Run a program on arrays or images, and show or save its outputs."""
    if random and inputs:
        raise values.wrong("--random", "it cannot go with --input")
    from nnconv.backend_nnapi.session import Session
    from nnconv.data.arrays import check_format, write_arrays
    from nnconv.data.generated import generate_inputs
    from nnconv.data.samples import Sample, SampleFiles
    from nnconv.reports.outputs import describe_outputs, outputs_text

    files = SampleFiles(inputs or [], values.normalization(mean, std, bgr))
    loaded = load_program(program)
    check_outputs([output], [program, *(inputs or [])])
    loaded = loaded.entry(entry or loaded.name) if random else entry_for(loaded, entry, files)
    if output:
        check_format(output, len(loaded.outputs))
    if random:
        samples: Iterable[Sample] = [generate_inputs(loaded)]
    elif each and inputs:
        samples = files.read(loaded.inputs)
    else:
        samples = [files.read_one(loaded.inputs)]
    with (
        Session(
            loaded,
            backend,
            library,
            device,
            preference=preference,
            priority=priority,
            compile_timeout=compile_timeout,
            timeout=timeout,
            loop_timeout=loop_timeout,
            cache_dir=cache_dir,
            relax_float16=relax_float16,
            threads=threads,
            burst=burst,
            seed=seed,
            diagnostics=diagnostics,
        ) as session,
        progress_line() as progress,
    ):
        runs = [session.run(sample) for sample in track(samples, progress, "Running")]
    results = _stacked(runs) if each else runs[0]
    if output:
        write_arrays(output, results)
        tell(f"wrote {output}")
    described = describe_outputs(loaded, results)
    records = [_described(record) for record in session.diagnostics]
    if as_json:
        print_json({"outputs": described} | ({"diagnostics": records} if diagnostics else {}))
    else:
        lines = (" ".join(f"{key}={value}" for key, value in each.items()) for each in records)
        print_text("\n".join([outputs_text(described), *lines]))


def _described(record: "Record") -> dict[str, Any]:
    fields = {key: x.name if isinstance(x, Enum) else x for key, x in vars(record).items()}
    return fields | {"model_arch_hash": record.model_arch_hash.hex()}


def _stacked(runs: list[dict[str, Any]]) -> dict[str, Any]:
    import numpy as np

    for name in runs[0]:
        if len({run[name].shape for run in runs}) > 1:
            raise InputError(
                f"--each cannot stack {name!r}, whose size differs among the samples; "
                "run them one at a time"
            )
    return {name: np.stack([run[name] for run in runs]) for name in runs[0]}
