"""Find a profile by name or path, and read it."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from nnconv.errors import InputError
from nnconv.spec.drivers.driver import Driver
from nnconv.spec.drivers.profile import Place, ProfileFault, driver_of

DriverSource = str | os.PathLike[str] | Driver

_LARGEST_PROFILE = 1 << 20
_BUNDLED = files(__package__) / "profiles"
_PUNCTUATION = re.compile(r"[\s,:]*")


@cache
def bundled_drivers() -> tuple[str, ...]:
    """The names of the profiles that ship in the package."""
    return tuple(sorted(Path(file.name).stem for file in _BUNDLED.iterdir()))


def load_driver(source: DriverSource) -> Driver:
    """A bundled profile by name, or else a profile's file. Raises `InputError`."""
    if isinstance(source, Driver):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a driver is a profile's name or path, and not {source!r:.60}")
    if source in bundled_drivers():
        return _bundled(source)
    return read_profile(source)[1]


def read_profile(source: str | os.PathLike[str]) -> tuple[dict[str, Any], Driver]:
    """A checked profile's JSON values, with its defaults and notes, and what they describe."""
    return _parsed(_content(source), Path(source))


def _content(source: str | os.PathLike[str]) -> bytes:
    if source in bundled_drivers():
        return (_BUNDLED / f"{source}.json").read_bytes()
    path = Path(source)
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_PROFILE + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(
            f"unknown driver {os.fspath(source)!r}: it is none of {', '.join(bundled_drivers())}, "
            f"and cannot be read as a profile's file ({cause})"
        ) from None
    if len(content) > _LARGEST_PROFILE:
        raise InputError(f"{path} is not a driver's profile: it is larger than 1 MiB")
    return content


def load_drivers(sources: DriverSource | Iterable[DriverSource] | None) -> tuple[Driver, ...]:
    """None, one or several drivers, each once."""
    if sources is None:
        return ()
    is_one = isinstance(sources, str | bytes | dict) or not isinstance(sources, Iterable)
    listed: Any = [sources] if is_one else sources
    return tuple(dict.fromkeys(map(load_driver, listed)))


@cache
def _bundled(name: str) -> Driver:
    return read_profile(name)[1]


def _parsed(content: bytes, path: Path) -> tuple[dict[str, Any], Driver]:
    try:
        text = content.decode(json.detect_encoding(content))
        profile = json.loads(text)
        _check_no_key_twice(text, profile)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{path}, {place}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path} is not a driver's profile: it is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    try:
        return profile, driver_of(profile, path.stem)
    except ProfileFault as fault:
        line = text.count("\n", 0, _offset_of(text, fault.place)) + 1
        raise InputError(f"{path}, line {line}, {fault}") from None


def _check_no_key_twice(text: str, value: Any, start: int = 0, depth: int = 3) -> None:
    """`json` would keep the last of two entries, and so lift a limit in silence."""
    if not (depth and isinstance(value, dict)):
        return
    members: dict[str | int, int] = {}
    for key, offset in _members(text, text.index("{", start)):
        if members.setdefault(key, offset) != offset:
            raise json.JSONDecodeError(f"the key {key!r:.60} is there twice", text, offset)
    for key, offset in members.items():
        _check_no_key_twice(text, value[key], offset, depth - 1)


def _offset_of(text: str, place: Place) -> int:
    offset = _next_token(text, 0)
    for step in place:
        offset = dict(_members(text, offset)).get(step, offset)
    return offset


def _members(text: str, start: int) -> Iterator[tuple[str | int, int]]:
    """The keys or positions of the valid object or list at `start`, and where each value is."""
    read = json.JSONDecoder().raw_decode
    offset, position = _next_token(text, start + 1), 0
    while text[offset] not in "]}":
        key: str | int = position
        if text[start] == "{":
            key, end = read(text, offset)
            offset = _next_token(text, end)
        yield key, offset
        offset, position = _next_token(text, read(text, offset)[1]), position + 1


def _next_token(text: str, offset: int) -> int:
    match = _PUNCTUATION.match(text, offset)
    assert match is not None
    return match.end()
