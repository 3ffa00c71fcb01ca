"""Run programs through nnconv-run on a phone."""

import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from math import prod
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from nnconv.deploy.adb import Adb, CommandFailed
from nnconv.errors import ExecutionError, InputError
from nnconv.program.boundary import to_operand
from nnconv.program.feeding import check_names, entry_that_fits, with_noise
from nnconv.program.model import Port, Program
from nnconv.spec.graph import Array

log = logging.getLogger(__name__)

Word = str | PurePosixPath
Rows = Mapping[str, list[list[str]]]
# Keywords of `Session` that nnconv-run has as flags with a value.
_FLAGS = ("preference", "priority", "compile_timeout", "timeout", "loop_timeout")


class RunTime(NamedTuple):
    """In seconds. The last two are the runtime's own, if it gives them."""

    whole: float
    on_hardware: float | None
    in_driver: float | None


class Workspace:
    """A folder on the phone that holds the runner, and one here for what travels."""

    def __init__(self, adb: Adb, here: Path, there: PurePosixPath, runner: Path) -> None:
        self.adb, self._here, self._there = adb, here, there
        self._runner = there / "nnconv-run"
        self._numbers = count()
        self._programs: WeakKeyDictionary[Program, PurePosixPath] = WeakKeyDictionary()
        adb.push(runner, self._runner)
        adb.shell("chmod", "755", self._runner)

    def new_paths(self) -> tuple[Path, PurePosixPath]:
        """A path here and one on the phone, neither in use. No name from a model is in them."""
        name = str(next(self._numbers))
        return self._here / name, self._there / name

    def place_program(self, program: Program) -> PurePosixPath:
        if program not in self._programs:
            here, there = self.new_paths()
            program.save(here)
            self.adb.push(here, there)
            here.unlink()
            self._programs[program] = there
        return self._programs[program]

    def run(self, *arguments: Word) -> Rows:
        """The runner's lines of output, by their first field."""
        try:
            output = self.adb.shell(self._runner, *arguments)
        except CommandFailed as failure:
            reason = str(failure).removeprefix("nnconv-run: ")
            raise CommandFailed(f"on {self.adb.serial}: {reason}") from None
        rows = defaultdict(list)
        for label, *fields in (line.split("\t") for line in output.splitlines()):
            rows[label].append(fields)
        return rows


class PhoneSession:
    """Stands in for `Session`. Each call starts the runner anew, and state is kept in a file.

    `library` is a path on the phone. With any `cache_dir`, the cache lasts as long as the session.
    """

    def __init__(
        self,
        workspace: Workspace,
        program: Program,
        *,
        backend: str = "auto",
        library: str | os.PathLike[str] | None = None,
        device: str | Sequence[str] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        relax_float16: bool = False,
        burst: bool = True,
        threads: int | None = None,
        seed: int = 0,
        **options: str | float | None,
    ) -> None:
        if unknown := options.keys() - set(_FLAGS):
            raise InputError(f"a session on a phone has no option {', '.join(sorted(unknown))}")
        if backend not in ("auto", "nnapi"):
            raise InputError(f"a phone runs programs on NNAPI, not on the backend {backend!r}")
        if threads is not None:
            log.warning("threads is ignored: NNAPI's C API has no call for it")
        self._workspace, self._program, self._seed = workspace, program, seed
        self._path = workspace.place_program(program)
        switches = {"--relax-float16": relax_float16, "--no-burst": not burst}
        self._flags: list[Word] = [flag for flag, is_set in switches.items() if is_set]
        for name, value in options.items():
            if value is not None:
                self._flags += [f"--{name.replace('_', '-')}", str(value).lower().replace("_", "-")]
        for name in [device] if isinstance(device, str) else device or ():
            self._flags += ["--device", name]
        if library:
            self._flags += ["--library", Path(library).as_posix()]
        if cache_dir:
            _, cache = workspace.new_paths()
            workspace.adb.shell("mkdir", cache)
            self._flags += ["--cache-dir", cache]
        self.reset()

    def run(self, inputs: Mapping[str, Any], entry: str | None = None) -> dict[str, Array]:
        workspace, program = self._workspace, self._entry(inputs, entry)
        here, there = workspace.new_paths()
        folder, arguments = self._place_inputs(program, inputs)
        rows = workspace.run(
            self._path, *arguments, "-o", there, "--state", self._state, *self._flags
        )
        self._runs += 1
        workspace.adb.pull(there, here)
        workspace.adb.shell("rm", "-rf", there, folder)
        shapes = {int(place): tuple(map(int, sizes)) for place, *sizes in rows["shape"]}
        outputs = {
            port.name: _read_output(port, shapes.get(place, port.shape), here / f"{place}.bin")
            for place, port in enumerate(program.outputs)
        }
        shutil.rmtree(here, ignore_errors=True)
        return outputs

    def time(self, inputs: Mapping[str, Any], runs: int) -> tuple[float, list[RunTime]]:
        """The seconds to compile, and the times of so many runs in one process, from its first."""
        _, files = self._place_inputs(self._entry(inputs, None), inputs)
        rows = self._workspace.run(self._path, *files, "--time", str(runs), *self._flags)
        times = [
            RunTime._make(None if field == "-" else float(field) / 1e3 for field in fields)
            for fields in (rows["warm-up"] + rows["run"])[:runs]
        ]
        if len(times) < runs or not rows["compile"]:
            raise ExecutionError("the runner gave no times; is it this release's nnconv-run?")
        return float(rows["compile"][0][0]) / 1e3, times

    def refused_operations(self) -> list[int]:
        """The places, in `program.model`, of the operations that its `device` will not take."""
        rows = self._workspace.run(self._path, "--devices", *self._flags)
        return [int(place) for _, place in rows["refuses"]]

    def reset(self) -> None:
        _, self._state = self._workspace.new_paths()
        self._runs = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        """Nothing stays open on the phone, and its files go with the workspace."""

    def _entry(self, inputs: Mapping[str, Any], name: str | None) -> Program:
        program = self._program
        if name is None:
            name = entry_that_fits(program.entries, inputs) if program.others else program.name
        return program.entry(name)

    def _place_inputs(self, entry: Program, inputs: Mapping[str, Any]) -> tuple[Word, list[Word]]:
        """Their folder, and the runner's arguments. Each process starts anew, so noise is fed."""
        check_names(entry, inputs)
        values = with_noise(entry, inputs, self._seed, self._runs)
        ports = *entry.inputs, *(noise.port for noise in entry.noise)
        here, there = self._workspace.new_paths()
        here.mkdir()
        arguments: list[Word] = ["--entry", entry.name] if self._program.others else []
        for place, port in enumerate(ports):
            # The steps are the loader's to apply, but a misfit gets the same error as in Session.
            to_operand(port, values[port.name])
            to_operand(replace(port, steps=()), values[port.name]).tofile(here / f"{place}.bin")
            arguments += [*["--noise"] * (place >= len(entry.inputs)), there / f"{place}.bin"]
        if ports:
            self._workspace.adb.push(here, there)
        shutil.rmtree(here)
        return there, arguments


def _read_output(port: Port, shape: tuple[int, ...], path: Path) -> Array:
    if not path.is_file() or path.stat().st_size != prod(shape) * port.dtype.itemsize:
        raise ExecutionError(f"the output {port} did not arrive whole from the phone")
    return np.fromfile(path, port.dtype).reshape(shape)
