"""The flags of every command that makes a `Session`. Each is named after its keyword."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _flag(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


Backend = Annotated[
    str, _flag(metavar="auto|nnapi|bundled", help="auto is NNAPI on Android or with --library.")
]
Library = Annotated[
    Path | None, _flag(metavar="PATH", help="A libneuralnetworks.so, or a Support Library.")
]
Device = Annotated[
    list[str] | None,
    _flag(metavar="NAME", help="Run on this device alone, or repeat it; see `nnconv devices`."),
]
Entry = Annotated[str | None, _flag(metavar="NAME", help="One of the program's entry points.")]
Seed = Annotated[int, _flag(metavar="N", help="For the noise of random operators.")]
Preference = Annotated[
    str | None, _flag(metavar="NAME", help="low-power, fast-single-answer or sustained-speed.")
]
Priority = Annotated[str | None, _flag(metavar="NAME", help="low, medium or high.")]
CompileTimeout = Annotated[
    float | None, _flag(metavar="SECONDS", help="Fail if compiling takes longer.")
]
Timeout = Annotated[float | None, _flag(metavar="SECONDS", help="Fail if a run takes longer.")]
LoopTimeout = Annotated[
    float | None, _flag(metavar="SECONDS", help="The limit of each loop: 2 by default, 15 at most.")
]
CacheDir = Annotated[
    Path | None, _flag(metavar="DIR", help="Where a driver may keep the compiled model.")
]
RelaxFloat16 = Annotated[
    bool, _flag("--relax-float16", help="Let the device compute float32 in float16.")
]
Threads = Annotated[int | None, _flag(metavar="N", help="How many a bundled device may use.")]
Burst = Annotated[bool, _flag(help="Compute in a burst, where the runtime has them.")]
