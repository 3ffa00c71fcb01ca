"""Run the command line in a process of its own, under caps of time and memory."""

import multiprocessing
import os
import resource
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

CPU_SECONDS = 10
MEMORY_BYTES = 2 * 2**30
_PATIENCE = 300
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

# A fork of pytest itself would start with most of the address space taken.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        "pytest",
        "nnconv.cli",
        "nnconv.conversion",
        "nnconv.frontends.onnx",
        "nnconv.frontends.tflite",
        "nnconv.runtime.devices.reference",
        "nnconv.verification",
    ]
)


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str

    def succeeded(self):
        assert self.status == 0, self.err
        return self

    def failed(self, *causes, status=1):
        """The message names each cause, and is one that nnconv gives on purpose."""
        assert self.status == status, self
        assert "Traceback" not in self.err and "fault in nnconv" not in self.err, self.err
        for cause in causes:
            assert cause in self.err
        return self


def in_process(target, *arguments):
    """The exit status of `target`, run under the cap on memory."""
    process = _PROCESSES.Process(target=_capped, args=(target, arguments))
    with mock.patch.dict(os.environ, _ONE_THREAD):
        process.start()
    process.join(_PATIENCE)
    process.kill()
    return process.exitcode


def nnconv(*arguments, before=None):
    """Run a command in the current folder. `before` is called first, in its process."""
    with tempfile.TemporaryDirectory() as folder:
        streams = Path(folder, "out"), Path(folder, "err")
        status = in_process(_command, list(map(str, arguments)), Path.cwd(), streams, before)
        return Outcome(status, *(stream.read_text() for stream in streams))


def _capped(target, arguments):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    target(*arguments)


def _command(arguments, folder, streams, before):
    from nnconv.cli import main

    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    os.chdir(folder)
    for path, stream in zip(streams, (sys.stdout, sys.stderr), strict=True):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), stream.fileno())
    if before:
        before()
    main(arguments)
