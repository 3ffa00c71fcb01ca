"""A result code other than NO_ERROR, as an exception."""

from collections.abc import Callable
from typing import Any

from nnconv.runtime.devices.base import DeviceError
from nnconv.spec.enums import ResultCode
from nnconv.spec.violation import Violation


class ApiError(Exception):
    """A call failed. `value` is what it has to report even so."""

    def __init__(self, result_code: int, reason: str, value: int | None = None) -> None:
        super().__init__(result_code, reason, value)
        self.result_code, self.reason, self.value = result_code, reason, value

    def __str__(self) -> str:
        # A newer runtime may have codes that we do not know.
        names: dict[int, str] = {code: code.name for code in ResultCode}
        return f"{self.reason} ({names.get(self.result_code, self.result_code)})"


def bad_data(reason: str) -> ApiError:
    return ApiError(ResultCode.BAD_DATA, reason)


def bad_state(reason: str) -> ApiError:
    return ApiError(ResultCode.BAD_STATE, reason)


def as_api_error(error: BaseException) -> ApiError:
    """The failure that a caller of the API is to see for any exception."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, DeviceError):
        return ApiError(error.result_code, error.reason)
    if isinstance(error, MemoryError):
        return ApiError(ResultCode.OUT_OF_MEMORY, "there is not enough memory")
    return ApiError(ResultCode.OP_FAILED, repr(error))


def enforce(check: Callable[..., None], *arguments: Any) -> None:
    """Run one of the spec's checks. A broken rule is BAD_DATA."""
    try:
        check(*arguments)
    except Violation as violation:
        raise bad_data(str(violation)) from None


def check_index(index: int, count: int, what: str) -> None:
    if not 0 <= index < count:
        raise bad_data(f"there is no {what} {index}; there are {count}")
