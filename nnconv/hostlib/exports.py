"""The Python side of the host library: a C callback for each function of the runtime."""

import ctypes as ct
import json
import logging
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

from nnconv.hostlib import arguments
from nnconv.hostlib.handles import Handles
from nnconv.runtime.api import Runtime
from nnconv.runtime.devices.simulated import SimulatedDevice
from nnconv.runtime.results import ApiError, as_api_error
from nnconv.spec import capi
from nnconv.spec.capi_types import Handle, Out, ctypes_type
from nnconv.spec.drivers.profile import driver_of
from nnconv.spec.enums import FeatureLevel, ResultCode

log = logging.getLogger(__name__)

# The callbacks of each loaded library, by the address of its table.
_INSTALLED: dict[int, list[Any]] = {}


def install(table: int, level: int, profiles: str = "{}") -> None:
    """Fill a library's table. Threads that race here all write the same addresses."""
    simulated = [SimulatedDevice(name, driver_of(p)) for name, p in json.loads(profiles).items()]
    runtime, handles = Runtime(FeatureLevel(level), simulated=simulated), Handles()
    callbacks = [
        ct.CFUNCTYPE(None, ct.c_void_p, *map(ctypes_type, function.c_types))(
            _Export(function, runtime[function.name], handles)
        )
        for function in capi.functions_at(runtime.feature_level)
    ]
    callbacks = _INSTALLED.setdefault(table, callbacks)
    slots = (ct.c_void_p * len(callbacks)).from_address(table)
    slots[:] = [ct.cast(callback, ct.c_void_p) for callback in callbacks]


class _Export:
    """One function as the shim calls it: with the address of its result, then its arguments."""

    def __init__(
        self, function: capi.Function, implementation: Callable[..., Any], handles: Handles
    ) -> None:
        self._function, self._implementation, self._handles = function, implementation, handles
        ends = accumulate((len(each.c_types) for each in function.parameters), initial=0)
        spans = [slice(*span) for span in pairwise(ends)]
        self._all = list(zip(function.parameters, spans, strict=True))
        self._ins = [(each, span) for each, span in self._all if not isinstance(each, Out)]
        self._outs = [(each, span.start) for each, span in self._all if isinstance(each, Out)]
        first = function.parameters[0] if function.name.endswith("_free") else None
        self._frees = first if isinstance(first, Handle) else None
        self._result = ctypes_type(function.c_result) or ct.c_int32

    def __call__(self, result_address: int, *raw: Any) -> None:
        if self._frees and not raw[0]:
            return
        try:
            result = self._call(raw)
        except BaseException as error:
            result = self._fail(as_api_error(error), raw)
        self._result.from_address(result_address).value = result

    def _call(self, raw: tuple[Any, ...]) -> Any:
        handles = self._handles
        if any(arguments.has_null(parameter, raw[span]) for parameter, span in self._all):
            raise ApiError(ResultCode.UNEXPECTED_NULL, "a pointer is null")
        values = [arguments.to_python(each, raw[span], handles) for each, span in self._ins]
        result = self._implementation(*values)
        owner = raw[0] if raw else 0
        if self._function.value:
            return arguments.to_c(self._function.value, result, owner, handles)
        if self._frees:
            handles.remove(self._frees, owner)
        results = [result] if len(self._outs) == 1 else result or ()
        for (out, position), value in zip(self._outs, results, strict=True):
            arguments.store(out, raw[position], arguments.to_c(out.element, value, owner, handles))
        return ResultCode.NO_ERROR

    def _fail(self, error: ApiError, raw: tuple[Any, ...]) -> int:
        for out, position in self._outs:
            value = out.on_failure if error.value is None else error.value
            if raw[position] and value is not None:
                arguments.store(out, raw[position], value)
        # Too small a buffer is how a caller learns a shape, and no fault.
        expected = error.result_code == ResultCode.OUTPUT_INSUFFICIENT_SIZE
        log.log(logging.INFO if expected else logging.ERROR, "%s: %s", self._function.symbol, error)
        return 0 if self._function.value else error.result_code
