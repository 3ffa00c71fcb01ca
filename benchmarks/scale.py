"""How time and memory grow with a model, and how quickly the commands start."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import nnconv
from benchmarks import networks, page
from benchmarks.timing import Work, best_times

Row = tuple[str, str, str]
_NNCONV = (sys.executable, "-m", "nnconv")


def growth(scratch: Path) -> Row:
    works: dict[str, Work] = {
        str(nodes): partial(nnconv.convert, networks.chain(scratch / f"{nodes}.onnx", nodes))
        for nodes in (2_000, 20_000)
    }
    small, large = best_times(works, rounds=2).values()
    what = "Converting a chain of 20,000 nodes, over one of 2,000"
    return what, f"{large:.2f} s / {small:.2f} s", f"{large / small:.1f}"


def peak_memory(scratch: Path, megabytes: int, external: bool) -> Row:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        # A child's peak starts from its parent's size, so the parent must not hold the weights.
        with ProcessPoolExecutor(1) as pool:
            path = Path(folder, "dense.onnx")
            pool.submit(networks.dense_stack, path, megabytes, external).result()
        command = [*_NNCONV, "convert", str(path), "-o", f"{folder}/dense.nnapi"]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    kind = "external weights" if external else "weights"
    what = f"Peak memory of `nnconv convert`, over {megabytes:,} MB of {kind}"
    return what, f"{peak:,.0f} MB / {megabytes:,} MB", f"{peak / megabytes:.2f}"


def starts(scratch: Path, model: Path) -> list[Row]:
    program = str(scratch / "small.nnapi")
    commands = {
        "numpy": [sys.executable, "-c", "import numpy"],
        "onnx": [sys.executable, "-c", "import onnx"],
        f"convert {model.name}": [*_NNCONV, "convert", str(model), "-o", program],
        "inspect": [*_NNCONV, "inspect", program],
        "--help": [*_NNCONV, "--help"],
    }
    # The first round compiles the bytecode, as installing a wheel does.
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(scratch), "PYTHONDONTWRITEBYTECODE": ""}
    run = partial(subprocess.run, env=environment, capture_output=True, check=True)
    times = best_times({name: partial(run, words) for name, words in commands.items()}, rounds=8)
    rows = []
    for name in list(commands)[2:]:
        peer = "onnx" if name.startswith("convert") else "numpy"
        measured = f"{times[name] * 1e3:.0f} ms / {times[peer] * 1e3:.0f} ms"
        what = f'`nnconv {name}`, over `python -c "import {peer}"`'
        rows.append((what, measured, f"{times[name] / times[peer]:.2f}"))
    return rows


def main(
    small_model: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="The ONNX model to start up with.")
    ],
    write: Annotated[bool, typer.Option(help="Also put the table in the docs.")] = False,
) -> None:
    """Measure growth with nodes, peak memory and start-up. It needs 5 GB of temporary files."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        rows = [
            peak_memory(scratch, 400, external=False),
            peak_memory(scratch, 2_200, external=True),
            growth(scratch),
            *starts(scratch, small_model),
        ]
    blocks = [page.table(["What", "Measured", "Ratio"], rows)]
    page.publish("scale", blocks, page.PAGE if write else None)


if __name__ == "__main__":
    typer.run(main)
