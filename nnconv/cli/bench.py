"""`nnconv bench`."""

from typing import Annotated, Any

import typer

from nnconv.cli import flags, session_flags
from nnconv.cli.deploy import OnPhone, Runner, Serial, phone_if_asked
from nnconv.cli.entries import trials_of
from nnconv.cli.loading import load_program
from nnconv.cli.terminal import print_json, print_text

_SERIES = {"run": "run", "in_driver": "in driver", "on_hardware": "on hardware"}


def bench(
    program: flags.ProgramPath,
    inputs: flags.InputFiles = None,
    runs: Annotated[int, typer.Option(min=1, metavar="N", help="Runs to time.")] = 20,
    warmup: Annotated[int, typer.Option(min=0, metavar="N", help="Runs to make first.")] = 1,
    as_json: flags.Json = False,
    entry: session_flags.Entry = None,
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
    phone: OnPhone = False,
    serial: Serial = None,
    runner: Runner = None,
) -> None:
    """Time a program: compilation, warm-up, and the median and spread of its runs.

    Without --input, it runs on generated values, and times each entry.
    """
    from nnconv.backend_nnapi.timing import summarize, time_program
    from nnconv.data.images import Normalization
    from nnconv.data.samples import SampleFiles

    loaded = load_program(program)
    options = {
        "backend": backend,
        "library": library,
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
    trials = trials_of(loaded, entry, SampleFiles(inputs, Normalization()) if inputs else None)
    reports = {}
    with phone_if_asked(phone, serial, runner) as target:
        for each, sample in trials:
            if target:
                from nnconv.verification.phone import time_on_phone

                used, timing = None, time_on_phone(target, each, sample, runs, warmup, **options)
            else:
                used, timing = time_program(each, sample, runs, warmup, **options)
            reports[each.name] = {
                "device": used or ", ".join(device or ()) or None,
                **summarize(timing),
            }
    first = next(iter(reports.values()))
    if not loaded.others:
        print_json(first) if as_json else print_text(_text(first))
    elif as_json:
        print_json({**first, "entries": reports})
    else:
        print_text("\n\n".join(f"{'entry':<12} {n!r}\n{_text(r)}" for n, r in reports.items()))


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
