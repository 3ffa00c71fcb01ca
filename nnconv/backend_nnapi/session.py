"""`Session`: a compiled program that takes and gives the source model's arrays."""

import logging
import os
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from nnconv.backend_nnapi.api import is_bundled, open_api
from nnconv.backend_nnapi.compiled import Compiled
from nnconv.backend_nnapi.options import Options, choice, device_names, nanoseconds
from nnconv.backend_nnapi.records import Collector
from nnconv.backend_nnapi.runner import Durations, Runner
from nnconv.backend_nnapi.states import States
from nnconv.errors import ExecutionError, InputError
from nnconv.program.feeding import entry_that_fits
from nnconv.program.model import Program
from nnconv.runtime.results import ApiError
from nnconv.spec.diagnostics import Record
from nnconv.spec.enums import Preference, Priority
from nnconv.spec.graph import Array

log = logging.getLogger(__name__)


class Session:
    """Runs a program on NNAPI or on the bundled executor. Threads may share one, and take turns.

    `backend` is "nnapi" (the system's library, or the one at `library`), "bundled", or "auto":
    NNAPI on Android or when a library is given. A named `device` runs all of the model or none, and
    a list of them shares it out among those alone. `seed` starts the noise of random operators.
    Timeouts are in seconds. An option that the runtime is too old for is logged and left out.

    A program's only entry is compiled at once, and one of several on first use.
    """

    def __init__(
        self,
        program: Program,
        backend: str = "auto",
        library: str | os.PathLike[str] | None = None,
        device: str | Sequence[str] | None = None,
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
        seed: int = 0,
    ) -> None:
        self._bundled = is_bundled(backend, library)
        _check_program(program, relax_float16)
        _check_threads(threads, self._bundled)
        self._seed, self._runs = _checked_seed(seed), 0
        self._options = Options(
            devices=device_names(device),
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
        self._api = open_api(backend, library, threads, self._options.devices)
        self._program, self._entries = program, program.entries
        self._collector = Collector(self._api) if diagnostics else None
        self._device: str | None = None
        self._durations: Durations | None = None
        self._check_file()
        self._states: States | None = States(program.all_states)
        self._start()
        _SESSIONS.add(self)
        if not program.others:
            self._compile(program.name)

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

    def run(self, inputs: Mapping[str, Any], entry: str | None = None) -> dict[str, Array]:
        """The outputs by name, in the source's order. A run that fails leaves the state alone.

        Without `entry`, it runs the one that the inputs' names and shapes fit.
        """
        if entry is None:
            several = self._program.others
            entry = entry_that_fits(self._entries, inputs) if several else self._program.name
        with self._turn:
            states, file = self._open_states(), self._program.file
            if file:
                file.check_unchanged()
            runner = self._runner(entry)
            runner.transfers.store(inputs, self._seed, self._runs)
            try:
                if self._collector:
                    with self._collector.listening():
                        runner.compute()
                else:
                    runner.compute()
            except ApiError as error:
                raise runner.compiled.failure("run", error) from error
            if file:
                file.check_unchanged()
            self._durations = runner.durations
            outputs = runner.transfers.fetch()
            states.swapped ^= runner.state_mask
            self._runs += 1
        return outputs

    def compile(self, entry: str) -> None:
        """Compile an entry now, so that its first run need not."""
        with self._turn:
            self._open_states()
            self._check_file()
            self._runner(entry)

    def reset(self) -> None:
        """Go back to the initial state, and to the start of the noise."""
        with self._turn:
            self._check_file()
            self._open_states().reset()
            self._runs = 0

    def get_state(self) -> dict[str, Array]:
        """A copy of each state by name, in the source's shape and type."""
        with self._turn:
            return self._open_states().read()

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Replace the named states, and leave the others. If one is wrong, none is changed."""
        with self._turn:
            self._open_states().write(state)

    def close(self) -> None:
        """Free all that was made in the runtime. A session that is dropped does this too."""
        with self._turn:
            self._states = None
            self._runners.clear()
            self._free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _start(self) -> None:
        self._turn = threading.Lock()
        self._runners: dict[str, Runner] = {}
        self._owner = ExitStack()
        self._free = weakref.finalize(self, self._owner.close)
        # At exit, another thread may still be computing.
        self._free.atexit = False

    def _runner(self, name: str) -> Runner:
        runner = self._runners.get(name) if isinstance(name, str) else None
        return runner or self._compile(name)

    def _compile(self, name: str) -> Runner:
        entry, options = self._program.entry(name), self._options
        listening = self._collector.listening if self._collector else nullcontext
        with ExitStack() as owner, listening():
            compiled = Compiled(self._api, owner, entry, options, bundled=self._bundled)
            try:
                runner = Runner(compiled, owner, entry, self._open_states(), options)
            except ApiError as error:
                raise compiled.failure("run", error) from error
            self._owner.push(owner.pop_all())
        self._device = compiled.device.name if compiled.device else None
        self._runners[name] = runner
        return runner

    def _open_states(self) -> States:
        if self._states is None:
            raise ExecutionError("the session is closed")
        return self._states

    def _check_file(self) -> None:
        if self._program.file:
            self._program.file.check_unchanged()


_SESSIONS: weakref.WeakSet[Session] = weakref.WeakSet()


def _recover_after_fork() -> None:
    """A run on another thread never ends in the child, which leaves its objects and makes new."""
    for session in _SESSIONS:
        if session._turn.locked():
            session._free.detach()
            session._start()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_recover_after_fork)


def _checked_seed(seed: object) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**64:
        raise InputError(f"seed must be a whole number from 0 to 2**64 - 1, not {seed!r}")
    return int(seed)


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
