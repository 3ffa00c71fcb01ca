"""A TFLite model with Flex operators, on the interpreter inside TensorFlow.

The releases that can run them need an older numpy than nnconv does, so TensorFlow has a process of
its own, and may have a Python of its own.
"""

import os
import subprocess
import sys
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from nnconv.errors import ExecutionError
from nnconv.spec.graph import Array
from nnconv.verification import flex_worker
from nnconv.verification.litert import LiteRtModel
from nnconv.verification.noise import Shapes

PYTHON_VARIABLE = "NNCONV_TENSORFLOW_PYTHON"
_ADVICE = (
    "LiteRT cannot run Flex operators, so verify needs TensorFlow 2.15.1 (2.19 no longer runs "
    "them). Install it beside nnconv, with Python 3.9 to 3.11:\n"
    "  python -m venv tf && tf/bin/pip install tensorflow==2.15.1\n"
    f"  export {PYTHON_VARIABLE}=tf/bin/python"
)


class FlexModel(LiteRtModel):
    runtime = "TensorFlow"

    def __init__(self, content: bytes, options: Mapping[str, Any], noise: Shapes) -> None:
        super().__init__(content, options, noise)
        self._worker = _Worker(os.environ.get(PYTHON_VARIABLE) or sys.executable)

    def _first(self, content: bytes, feed: dict[str, Array], tuned: bool) -> tuple[Any, Any]:
        runner = self._worker.ask(model=np.frombuffer(content, np.uint8))["runner"]

        def run(**inputs: Array) -> dict[str, Array]:
            return self._worker.ask(runner=runner, **inputs)

        return run, run(**feed)


class _Worker:
    def __init__(self, python: str) -> None:
        self._python, self._log = python, TemporaryFile()  # noqa: SIM115
        # Run as a file, it would find this package's modules in place of others of their names.
        command = [python, "-c", Path(flex_worker.__file__).read_text("utf-8")]
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log
            )
        except OSError as error:
            raise ExecutionError(f"cannot start {python}: {error.strerror}. {_ADVICE}") from None
        weakref.finalize(self, _stop, self._process, self._log)

    def ask(self, **request: Array) -> dict[str, Array]:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            flex_worker.send(self._process.stdin, request)
        if (reply := flex_worker.receive(self._process.stdout)) is None:
            self._log.seek(0)
            cause = "".join(self._log.read().decode(errors="replace").strip().splitlines()[-1:])
            raise ExecutionError(f"TensorFlow did not run in {self._python}: {cause}. {_ADVICE}")
        if "error" not in reply:
            return reply
        if "not supported by this interpreter" in (cause := str(reply["error"])):
            raise ExecutionError(f"the TensorFlow in {self._python} has no Flex. {_ADVICE}")
        raise RuntimeError(cause)


def _stop(process: "subprocess.Popen[bytes]", log: Any) -> None:
    process.kill()
    process.communicate()
    log.close()
