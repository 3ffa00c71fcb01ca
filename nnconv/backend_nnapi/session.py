"""`Session`: a compiled program that takes and gives the source model's arrays."""

import logging
import os
import threading
import weakref
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any, Self

from nnconv.backend_nnapi.api import is_bundled, open_api
from nnconv.backend_nnapi.compiled import Compiled
from nnconv.backend_nnapi.options import Options, choice, nanoseconds
from nnconv.backend_nnapi.records import Collector
from nnconv.backend_nnapi.runner import Durations, Runner
from nnconv.errors import ExecutionError, InputError
from nnconv.program.boundary import from_operand, to_operand, wrong_names
from nnconv.program.model import Program
from nnconv.runtime.results import ApiError
from nnconv.spec.diagnostics import Record
from nnconv.spec.enums import Preference, Priority
from nnconv.spec.graph import Array

log = logging.getLogger(__name__)


class Session:
    """Runs a program on NNAPI or on the bundled executor. Threads may share one, and take turns.

    `backend` is "nnapi" (the system's library, or the one at `library`), "bundled", or "auto":
    NNAPI on Android or when a library is given. A named `device` runs all of the model or none.
    Timeouts are in seconds. An option that the runtime is too old for is logged and left out.
    """

    def __init__(
        self,
        program: Program,
        backend: str = "auto",
        library: str | os.PathLike[str] | None = None,
        device: str | None = None,
        *,
        preference: str | None = None,
        priority: str | None = None,
        compile_timeout: float | None = None,
        timeout: float | None = None,
        loop_timeout: float | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        relax_float16: bool = False,
        threads: int | None = None,
        burst: bool = True,
        measure_timing: bool = False,
        diagnostics: bool = False,
    ) -> None:
        bundled = is_bundled(backend, library)
        _check_program(program, relax_float16)
        _check_threads(threads, bundled)
        options = Options(
            device=device,
            preference=choice("preference", preference, Preference),
            priority=choice("priority", priority, Priority),
            compile_timeout_ns=nanoseconds("compile_timeout", compile_timeout),
            timeout_ns=nanoseconds("timeout", timeout),
            loop_timeout_ns=nanoseconds("loop_timeout", loop_timeout),
            cache_dir=None if cache_dir is None else Path(cache_dir),
            relax_float16=relax_float16,
            burst=burst,
            measure_timing=measure_timing,
        )
        api = open_api(backend, library, threads)
        self._program = program
        self._input_names = {port.name for port in program.inputs}
        self._collector = Collector(api) if diagnostics else None
        self._listening = self._collector.listening if self._collector else nullcontext
        self._turn = threading.Lock()
        with ExitStack() as owner, self._listening():
            # The bundled executor reads the weights where the program has already mapped them.
            compiled = Compiled(api, owner, program, options, map_file=not bundled)
            try:
                runner = Runner(compiled, owner, program.model, options)
            except ApiError as error:
                raise compiled.failure("run", error) from error
            self._free = weakref.finalize(self, owner.pop_all().close)
        # At exit, another thread may still be computing.
        self._free.atexit = False
        self._open: tuple[Compiled, Runner] | None = compiled, runner
        self._device = compiled.device.name if compiled.device else None
        self._durations: Durations | None = None
        self.reset()

    @property
    def device(self) -> str | None:
        """The device that runs the model, or None if NNAPI shares it out among several."""
        return self._device

    @property
    def durations(self) -> Durations | None:
        """With `measure_timing` on one device, the runtime's own times for the last run."""
        return self._durations

    @property
    def diagnostics(self) -> list[Record]:
        """With `diagnostics`, the latest records: of the compilation, and then of each run."""
        return list(self._collector.records) if self._collector else []

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """The outputs by name, in the source's order. A run that fails leaves the state alone."""
        program = self._program
        if not isinstance(inputs, Mapping) or inputs.keys() != self._input_names:
            raise wrong_names(program.inputs, inputs)
        with self._turn:
            compiled, runner = self._parts()
            for port, buffer in zip(program.inputs, runner.inputs, strict=False):
                buffer[...] = to_operand(port, inputs[port.name])
            try:
                with self._listening():
                    runner.compute()
            except ApiError as error:
                raise compiled.failure("run", error) from error
            self._durations = runner.durations
            outputs = {}
            for port, buffer in zip(program.outputs, runner.outputs, strict=False):
                outputs[port.name] = from_operand(port, buffer.copy())
            # A state's two operands have the same bytes, but not always the same shape.
            for back in range(-len(program.states), 0):
                state = runner.inputs[back]
                state[...] = runner.outputs[back].reshape(state.shape)
        return outputs

    def reset(self) -> None:
        """Go back to the initial state, if the model keeps any."""
        with self._turn:
            _, runner = self._parts()
            buffers = runner.inputs[len(self._program.inputs) :]
            for state, buffer in zip(self._program.states, buffers, strict=True):
                buffer[...] = state.initial.reshape(buffer.shape)

    def close(self) -> None:
        """Free all that was made in the runtime. A session that is dropped does this too."""
        with self._turn:
            self._free()
            self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _parts(self) -> tuple[Compiled, Runner]:
        if self._open is None:
            raise ExecutionError("the session is closed")
        return self._open


def _check_program(program: object, relax_float16: bool) -> None:
    if not isinstance(program, Program):
        raise InputError(
            f"a Session takes a Program, from nnconv.convert or nnconv.load, "
            f"not a {type(program).__name__}"
        )
    if relax_float16 and program.carries_integers:
        raise InputError(
            "relax_float16 would give wrong results: this program carries integers in float32"
        )


def _check_threads(threads: object, bundled: bool) -> None:
    if threads is None:
        return
    if not isinstance(threads, int) or threads < 1:
        raise InputError(f"threads must be a whole number from 1 up, not {threads!r}")
    if not bundled:
        log.warning("threads is ignored: NNAPI's C API has no call for it")
