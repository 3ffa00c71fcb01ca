"""`ANeuralNetworksCompilation` and `ANeuralNetworksBurst`."""

import os
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

from nnconv.runtime.devices.base import Device, Prepared, PrepareOptions
from nnconv.runtime.diagnostics import Reporter
from nnconv.runtime.partitioner import prepare_anywhere, prepare_on
from nnconv.runtime.results import ApiError, as_api_error, bad_data, bad_state, check_index
from nnconv.spec.diagnostics import CompilationRecord
from nnconv.spec.enums import Preference, Priority, ResultCode
from nnconv.spec.graph import Model, OperandType
from nnconv.spec.partitioning import has_step_without_inputs

Side = Literal["input", "output"]

_CACHE_LINE = 64


class Compilation:
    """A model shared out between `devices`. `chosen` if the caller named them."""

    def __init__(
        self,
        model: Model,
        devices: Sequence[Device],
        options: PrepareOptions,
        reporter: Reporter,
        *,
        chosen: bool,
    ) -> None:
        self.model, self.reporter = model, reporter
        self._devices, self._options, self._chosen = devices, options, chosen
        self._timeout_ns = 0
        self._caching = False
        self._finished = False
        self._prepared: Prepared | None = None

    @property
    def is_ready(self) -> bool:
        return self._prepared is not None

    @property
    def prepared(self) -> Prepared:
        self.check_ready()
        assert self._prepared is not None
        return self._prepared

    @cached_property
    def facts(self) -> dict[str, Any]:
        return self.reporter.facts(self.model, self._devices, self._caching)

    def type_of(self, side: Side, position: int) -> OperandType:
        indexes = self.model.inputs if side == "input" else self.model.outputs
        check_index(position, len(indexes), side)
        return self.model.operands[indexes[position]].type

    def check_ready(self) -> None:
        if not self.is_ready:
            raise bad_state("the compilation is not finished, or has failed")

    def check_one_device(self, feature: str) -> None:
        if not self._chosen or len(self._devices) != 1:
            raise bad_data(f"{feature} needs a compilation made for exactly one device")

    def set_preference(self, preference: int) -> None:
        self._check_open()
        if preference not in list(Preference):
            raise bad_data(f"{preference} is not a preference")
        self._options = replace(self._options, preference=Preference(preference))

    def set_priority(self, priority: int) -> None:
        self._check_open()
        if priority not in list(Priority):
            raise bad_data(f"{priority} is not a priority")
        self._options = replace(self._options, priority=Priority(priority))

    def set_timeout(self, nanoseconds: int) -> None:
        self._check_open()
        self.check_one_device("a timeout")
        self._timeout_ns = nanoseconds

    def set_caching(self, _directory: str, _token: bytes) -> None:
        """Like Android's CPU device, ours need no cache files, so only diagnostics show this."""
        self._check_open()
        self._caching = True

    def set_caching_from_files(
        self, model_files: Sequence[int], data_files: Sequence[int], _token: bytes
    ) -> None:
        self._check_open()
        for descriptor in (*model_files, *data_files):
            try:
                os.fstat(descriptor)
            except OSError:
                raise bad_data(f"{descriptor} is not an open file descriptor") from None
        self._caching = True

    def add_extension_attribute(self, extension: str, *_attribute: object) -> None:
        self._check_open()
        raise no_extension(extension)

    def preferred_alignment(self, position: int, *, side: Side) -> int:
        """Also the preferred padding."""
        self.check_ready()
        self.type_of(side, position)
        return _CACHE_LINE

    def finish(self) -> None:
        self._check_open()
        self._finished = True
        start = time.monotonic_ns()
        try:
            prepared = self._prepare()
            if 0 < self._timeout_ns < time.monotonic_ns() - start:
                reason = "the compilation took longer than its timeout"
                raise ApiError(ResultCode.MISSED_DEADLINE_PERSISTENT, reason)
        except Exception as error:
            failure = as_api_error(error)
            self._report(failure.result_code, start)
            raise failure from error
        self._prepared = prepared
        self._report(ResultCode.NO_ERROR, start)

    def _prepare(self) -> Prepared:
        if not self._chosen:
            return prepare_anywhere(self._devices, self.model, self._options)
        if has_step_without_inputs(self.model):
            raise ApiError(ResultCode.OP_FAILED, "a part of the model reads constants alone")
        return prepare_on(self._devices, self.model, self._options)

    def _report(self, result_code: int, start: int) -> None:
        if listener := self.reporter.on_compilation:
            elapsed = time.monotonic_ns() - start
            listener(
                CompilationRecord(**self.facts, error_code=result_code, compilation_time_ns=elapsed)
            )

    def _check_open(self) -> None:
        if self._finished:
            raise bad_state("the compilation cannot be changed after `finish`")


class Burst:
    """Serves one execution of its compilation at a time."""

    def __init__(self, compilation: Compilation) -> None:
        compilation.check_ready()
        self.compilation = compilation
        self.in_use = threading.Lock()


def no_extension(name: str) -> ApiError:
    return bad_data(f"the extension {name!r} is not supported, and neither is any other")
