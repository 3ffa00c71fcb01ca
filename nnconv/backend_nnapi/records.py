"""Collects diagnostic records through the functions that a Support Library has for them."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nnconv.backend_nnapi.api import Api
from nnconv.errors import ExecutionError
from nnconv.spec import capi
from nnconv.spec.capi_types import NO_DURATION, Handle
from nnconv.spec.diagnostics import (
    CompilationRecord,
    DataClass,
    ExecutionMode,
    ExecutionRecord,
    Record,
)

_RECORDS_KEPT = 10_000
_ENUMS = {
    "input_data_class": DataClass,
    "output_data_class": DataClass,
    "execution_mode": ExecutionMode,
}


class _Current(threading.local):
    """A library has one pair of callbacks for all users, and calls them on the user's thread."""

    collector: "Collector | None" = None


_current = _Current()


class Collector:
    """Keeps the latest records of the calls that are made inside `listening`."""

    def __init__(self, api: Api) -> None:
        if "Diagnostic_registerCallbacks" not in api:
            raise ExecutionError("this NNAPI library has no diagnostics; a Support Library has")
        self._api = api
        self.records: deque[Record] = deque(maxlen=_RECORDS_KEPT)
        api["Diagnostic_registerCallbacks"]((_on_compilation, _on_execution))

    @contextmanager
    def listening(self) -> Iterator[None]:
        _current.collector = self
        try:
            yield
        finally:
            _current.collector = None

    def read(self, record_type: type[Record], kind: Handle, info: Any) -> None:
        fields: dict[str, Any] = {}
        for getter in capi.FUNCTIONS.values():
            if getter.field and getter.parameters == (kind,):
                value = self._api[getter.name](info)
                if getter.field in _ENUMS:
                    value = _ENUMS[getter.field](value)
                fields[getter.field] = None if value == NO_DURATION else value
        self.records.append(record_type(**fields))


def _on_compilation(info: Any) -> None:
    if _current.collector:
        _current.collector.read(CompilationRecord, capi.COMPILATION_INFO, info)


def _on_execution(info: Any) -> None:
    if _current.collector:
        _current.collector.read(ExecutionRecord, capi.EXECUTION_INFO, info)
