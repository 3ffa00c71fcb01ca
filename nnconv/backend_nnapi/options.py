"""A session's options, checked and in NNAPI's units."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

from nnconv.backend_nnapi.api import Api
from nnconv.errors import InputError
from nnconv.spec import capi
from nnconv.spec.enums import Preference, Priority

log = logging.getLogger(__name__)

Choice = TypeVar("Choice", bound=IntEnum)

_LONGEST_NS = 2**63 - 1


@dataclass(frozen=True)
class Options:
    """None leaves a setting to the runtime."""

    devices: tuple[str, ...]
    preference: Preference | None
    priority: Priority | None
    compile_timeout_ns: int | None
    timeout_ns: int | None
    loop_timeout_ns: int | None
    cache_dir: Path | None
    relax_float16: bool
    burst: bool
    measure_timing: bool


def choice(option: str, value: str | int | None, choices: type[Choice]) -> Choice | None:
    """By its name in any letter case, with hyphens or underscores, or by NNAPI's constant."""
    if value is None:
        return None
    for member in choices:
        if value == member or str(value).upper().replace("-", "_") == member.name:
            return member
    names = ", ".join(member.name.lower().replace("_", "-") for member in choices)
    raise InputError(f"{option} must be one of {names}, not {value!r}")


def device_names(device: str | Sequence[str] | None) -> tuple[str, ...]:
    """None and an empty list both leave the choice to the runtime."""
    if device is None:
        return ()
    return tuple(device) if isinstance(device, list | tuple) else (str(device),)


def nanoseconds(option: str, seconds: float | None) -> int | None:
    if seconds is None:
        return None
    if not (isinstance(seconds, Real) and seconds > 0):
        raise InputError(f"{option} must be a positive number of seconds, not {seconds!r}")
    return math.ceil(min(float(seconds) * 1e9, _LONGEST_NS))


def available(api: Api, function: str, option: str) -> bool:
    """Whether the runtime has the function behind an option. If not, the user is told."""
    if function not in api:
        log.warning(
            "%s is ignored: it needs API level %d, and this runtime has %d",
            option,
            capi.FUNCTIONS[function].level.api_level,
            api.feature_level.api_level,
        )
    return function in api


def settings(api: Api, wanted: dict[str, tuple[str, Any]]) -> list[tuple[str, Any]]:
    """From a function and a value by option, the calls that are asked for and that exist."""
    return [
        (function, value)
        for option, (function, value) in wanted.items()
        if value is not None and available(api, function, option)
    ]
