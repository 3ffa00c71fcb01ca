"""`nnconv bench`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from nnconv.cli import session_flags as flags

_SERIES = {"run": "run", "in_driver": "in driver", "on_hardware": "on hardware"}


def bench(
    program: Annotated[Path, typer.Argument(help="A .nnapi file.")],
    runs: Annotated[int, typer.Option(min=1, metavar="N", help="Runs to time.")] = 20,
    warmup: Annotated[int, typer.Option(min=0, metavar="N", help="Runs to make first.")] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, in milliseconds.")] = False,
    backend: flags.Backend = "auto",
    library: flags.Library = None,
    device: flags.Device = None,
    preference: flags.Preference = None,
    priority: flags.Priority = None,
    compile_timeout: flags.CompileTimeout = None,
    timeout: flags.Timeout = None,
    loop_timeout: flags.LoopTimeout = None,
    cache_dir: flags.CacheDir = None,
    relax_float16: flags.RelaxFloat16 = False,
    threads: flags.Threads = None,
    burst: flags.Burst = True,
) -> None:
    """Time a program: compilation, warm-up, and the median and spread of its runs."""
    from nnconv.backend_nnapi.timing import sample_inputs, summarize, time_program
    from nnconv.program.file import load

    loaded = load(program)
    options = {
        "device": device,
        "preference": preference,
        "priority": priority,
        "compile_timeout": compile_timeout,
        "timeout": timeout,
        "loop_timeout": loop_timeout,
        "cache_dir": cache_dir,
        "relax_float16": relax_float16,
        "threads": threads,
        "burst": burst,
    }
    inputs = sample_inputs(loaded)
    device, timing = time_program(
        loaded, inputs, runs, warmup, backend=backend, library=library, **options
    )
    report = {"device": device, **summarize(timing)}
    typer.echo(json.dumps(report, indent=2) if as_json else _text(report))


def _text(report: dict[str, Any]) -> str:
    lines = {
        "device": report["device"] or "chosen by NNAPI; name one to get its own durations",
        "compile": f"{report['compile_ms']:.3f} ms",
    }
    if report["warmup_ms"]:
        lines["warm-up"] = ", ".join(f"{each:.3f}" for each in report["warmup_ms"]) + " ms"
    for key, label in _SERIES.items():
        if series := report[f"{key}_ms"]:
            lines[label] = (
                "median {median:.3f} ms, quartiles {q1:.3f} to {q3:.3f}, "
                "range {min:.3f} to {max:.3f}, {count} runs".format_map(series)
            )
    return "\n".join(f"{label:<12} {text}" for label, text in lines.items())
