"""How many threads a device may use, and the workers that share a numpy kernel's blocks."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from importlib.util import find_spec
from queue import SimpleQueue
from typing import Any, TypeVar

Block = TypeVar("Block")

_THREADS: ContextVar[int] = ContextVar("threads", default=1)


def default_threads() -> int:
    """OMP_NUM_THREADS, which may list a count for each level of nesting, or else 1."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(int(outermost), 1) if outermost.isdecimal() else 1


def usable_threads(wanted: int) -> int:
    """Without threadpoolctl BLAS keeps its own threads, and ours would only fight them."""
    if wanted == 1 or find_spec("threadpoolctl") is None:
        return 1
    return min(wanted, os.cpu_count() or 1)


def thread_count() -> int:
    """How many threads `share` has in this context."""
    return _THREADS.get()


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Kernels that are prepared or run within it cut their work up for `count` threads."""
    token = _THREADS.set(count)
    try:
        with _workers.in_place_of_blas_threads():
            yield
    finally:
        _THREADS.reset(token)


def share(compute: Callable[[Block], None], blocks: Sequence[Block]) -> None:
    """Compute each block, on whichever thread is free first. The caller's is among them."""
    waiting = deque(blocks)

    def work() -> None:
        while True:
            try:
                block = waiting.popleft()
            except IndexError:
                return
            compute(block)

    helping = _workers.submit(work, min(_THREADS.get(), len(blocks)) - 1)
    work()
    for job in helping:
        if not job.cancel():
            job.result()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _Workers:
    """Daemon threads, since a `ThreadPoolExecutor` refuses work once the main thread has ended."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[None], Callable[[], None]]] = SimpleQueue()
        self._lock = threading.Lock()
        self._started = 0
        self._users: set[object] = set()
        self._blas_limit: Any = None

    def submit(self, work: Callable[[], None], copies: int) -> list[Future[None]]:
        if self._started < copies:
            with self._lock:
                while self._started < copies:
                    threading.Thread(target=self._serve, name="nnconv", daemon=True).start()
                    self._started += 1
        jobs: list[Future[None]] = [Future() for _ in range(copies)]
        for job in jobs:
            # The context holds numpy's handling of floating-point errors.
            self._jobs.put((job, partial(copy_context().run, work)))
        return jobs

    @contextmanager
    def in_place_of_blas_threads(self) -> Iterator[None]:
        """BLAS has one count for the process. The first user lowers it; the last restores it."""
        user = object()
        try:
            with self._lock:
                self._users.add(user)
                self._blas_limit = self._blas_limit or _blas().limit(limits=1)
            yield
        finally:
            with self._lock:
                self._users.discard(user)
                if not self._users:
                    self.restore_blas_threads()

    def restore_blas_threads(self) -> None:
        if self._blas_limit:
            self._blas_limit.restore_original_limits()
            self._blas_limit = None

    def _serve(self) -> None:
        while True:
            _do(*self._jobs.get())


def _do(job: Future[None], work: Callable[[], None]) -> None:
    if job.set_running_or_notify_cancel():
        try:
            work()
        except BaseException as error:
            job.set_exception(error)
        else:
            job.set_result(None)


_workers = _Workers()


def _start_over_in_child() -> None:
    """A forked child has none of the threads, and nothing that they were doing will end."""
    global _workers
    _workers.restore_blas_threads()
    _workers = _Workers()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_start_over_in_child)
