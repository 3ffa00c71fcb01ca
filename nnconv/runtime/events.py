"""`ANeuralNetworksEvent`. A host has no sync fences, so any descriptor that polls stands in."""

import os
import select
import threading
import weakref
from collections.abc import Callable
from typing import Protocol

from nnconv.runtime.results import ApiError, as_api_error, bad_data
from nnconv.spec.enums import ResultCode


class Event(Protocol):
    @property
    def has_failed(self) -> bool:
        """Whether it is already known that `wait` will raise."""

    def wait(self) -> None: ...

    def fence(self) -> int:
        """A descriptor for the caller to close, which is readable once the event has happened."""


class Fence:
    """Happens when a descriptor becomes readable."""

    def __init__(self, descriptor: int) -> None:
        if not hasattr(select, "poll"):
            raise ApiError(ResultCode.OP_FAILED, "a fence needs poll, which this system lacks")
        try:
            self._descriptor = os.dup(descriptor if descriptor > 0 else -1)
        except OSError:
            raise bad_data(f"{descriptor} is not the descriptor of a fence") from None
        weakref.finalize(self, os.close, self._descriptor)

    @property
    def has_failed(self) -> bool:
        return self._polls_an_error(timeout=0)

    def wait(self) -> None:
        if self._polls_an_error(timeout=None):
            raise ApiError(ResultCode.OP_FAILED, "the fence is in an error state")

    def fence(self) -> int:
        return os.dup(self._descriptor)

    def _polls_an_error(self, timeout: int | None) -> bool:
        poller = select.poll()
        poller.register(self._descriptor, select.POLLIN)
        return any(flags & (select.POLLERR | select.POLLNVAL) for _, flags in poller.poll(timeout))


class Completion:
    """Happens when `work`, on a thread of its own, has ended. It has a fence if `fenced`."""

    def __init__(self, work: Callable[[], None], *, fenced: bool) -> None:
        self._failure: tuple[int, str] | None = None
        self._done = threading.Event()
        self._pipe = os.pipe() if fenced else None
        for end in self._pipe or ():
            weakref.finalize(self, os.close, end)
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    def wait(self) -> None:
        self._done.wait()
        if self._failure:
            raise ApiError(*self._failure)

    def fence(self) -> int:
        if not self._pipe:
            raise bad_data("the event is not backed by a fence")
        return os.dup(self._pipe[0])

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            failure = as_api_error(error)
            self._failure = failure.result_code, failure.reason
        finally:
            if self._pipe:
                os.write(self._pipe[1], b"\1")
            self._done.set()
