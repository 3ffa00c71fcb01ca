"""A profile as JSON values: to a `Driver`, checking every key, and back."""

import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import fields, replace
from difflib import get_close_matches
from typing import Any

from nnconv.spec.drivers.driver import Driver, Limits
from nnconv.spec.drivers.rules import RULES, WINDOWED
from nnconv.spec.enums import FeatureLevel, Op, OperandCode

Place = tuple[str | int, ...]

_PROSE = ("hardware", "evidence", "note", "left_out")
_KEYS = ("name", "api_level", "sources", *_PROSE, "defaults", "operations")
_API_LEVELS = range(FeatureLevel.FL1.api_level, 100)
_CHOICES_LISTED = 20


class ProfileFault(Exception):
    """`place` leads from the top of the profile to the value at fault, by keys and positions."""

    def __init__(self, place: Place, reason: str) -> None:
        super().__init__(place, reason)
        self.place, self.reason = place, reason

    def __str__(self) -> str:
        steps = (f".{s}" if str(s).isidentifier() else f"[{s!r:.60}]" for s in self.place)
        return f"{''.join(steps).lstrip('.') or 'the profile'}: {self.reason}"


def driver_of(profile: Any, default_name: str = "") -> Driver:
    """Raises `ProfileFault`."""
    _check_keys(profile, (), "key", _KEYS)
    for key in ("api_level", "operations"):
        if key not in profile:
            raise ProfileFault((), f'the key "{key}" is missing')
    name = _typed(profile.get("name", ""), ("name",), str, "text").strip() or default_name
    level = _count(profile["api_level"], ("api_level",))
    if level not in _API_LEVELS:
        reason = f"expected an Android API level, {_API_LEVELS.start} or more, and not {level}"
        raise ProfileFault(("api_level",), reason)
    about = {key: _typed(profile[key], (key,), str, "text") for key in _PROSE if key in profile}
    if "sources" in profile:
        about["sources"] = _typed(profile["sources"], ("sources",), list, "a list")

    defaults = Limits(**_entry(profile.get("defaults", {}), ("defaults",)))
    _check_keys(profile["operations"], ("operations",), "operation", Op.__members__)
    operations = {
        Op[key]: _limits(Op[key], defaults, entry) for key, entry in profile["operations"].items()
    }
    return Driver(name, level, operations, about)


def profile_of(driver: Driver) -> dict[str, Any]:
    """JSON values from which `driver_of` gives an equal driver."""
    operations = {op.name: entry_of(limits) for op, limits in driver.operations.items()}
    head = {"name": driver.name, "api_level": driver.api_level, **driver.about}
    return {**head, "operations": dict(sorted(operations.items()))}


def profile_text(profile: dict[str, Any]) -> str:
    """JSON with one line for each operation."""

    def members(values: dict[str, Any], margin: str) -> list[str]:
        return [f"{margin}{json.dumps(key)}: {json.dumps(x)}" for key, x in values.items()]

    head = members({key: x for key, x in profile.items() if key != "operations"}, " ")
    operations = ",\n".join(members(profile["operations"], "  "))
    return "{\n" + ",\n".join([*head, f' "operations": {{\n{operations}\n }}']) + "\n}"


def entry_of(limits: Limits) -> dict[str, Any]:
    entry = {}
    for key in fields(Limits):
        value = getattr(limits, key.name)
        if value != key.default:
            is_list = isinstance(value, tuple)
            entry[key.name] = [getattr(x, "name", x) for x in value] if is_list else value
    return entry


def _limits(op: Op, defaults: Limits, entry: Any) -> Limits:
    """A default is left out where it has no meaning, but an entry's own key must have one."""
    place = ("operations", op.name)
    own = _entry(entry, place)
    if "max_window" in own and op not in WINDOWED:
        raise ProfileFault((*place, "max_window"), _meaningless("max_window", op, WINDOWED))
    for position, name in enumerate(own.get("rules", ())):
        if op not in RULES[name].operations:
            reason = _meaningless(name, op, RULES[name].operations)
            raise ProfileFault((*place, "rules", position), reason)
    inherited: dict[str, Any] = {
        "max_window": defaults.max_window if op in WINDOWED else None,
        "rules": tuple(name for name in defaults.rules if op in RULES[name].operations),
    }
    return replace(defaults, **inherited | own)


def _meaningless(name: str, op: Op, operations: Iterable[Op]) -> str:
    names = sorted(op.name for op in operations)
    listed = f"; it is for {', '.join(names)}" if len(names) <= _CHOICES_LISTED else ""
    return f"{name} has no meaning for {op.name}{listed}"


def _entry(entry: Any, place: Place) -> dict[str, Any]:
    _check_keys(entry, place, "key", [*_READERS, "note"])
    return {key: _READERS[key](x, (*place, key)) for key, x in entry.items() if key != "note"}


def _check_keys(value: Any, place: Place, what: str, known: Collection[str]) -> None:
    for key in _typed(value, place, dict, "an object"):
        _choice(key, (*place, key), what, known)


def _choice(value: Any, place: Place, what: str, known: Collection[str]) -> str:
    if _typed(value, place, str, f"the name of a {what}") in known:
        return value
    folded = {name.lower(): name for name in known}
    close = get_close_matches(value[:100].lower(), folded, n=1)
    reason = f"unknown {what} {value!r:.60}"
    if close:
        reason += f"; did you mean {folded[close[0]]}?"
    if len(known) <= _CHOICES_LISTED:
        reason += f" (known: {', '.join(known)})"
    raise ProfileFault(place, reason)


def _typed(value: Any, place: Place, kind: type, expected: str) -> Any:
    if type(value) is not kind:
        found = {dict: "an object", list: "a list", type(None): "null"}.get(type(value))
        raise ProfileFault(place, f"expected {expected}, and not {found or repr(value)[:60]}")
    return value


def _count(value: Any, place: Place) -> int:
    if _typed(value, place, int, "a whole number") < 0:
        raise ProfileFault(place, "expected a number that is not negative")
    return value


def _flag(value: Any, place: Place) -> bool:
    return _typed(value, place, bool, "true or false")


def _code(value: Any, place: Place) -> OperandCode:
    return OperandCode[_choice(value, place, "type", OperandCode.__members__)]


def _list_of(read: Callable[[Any, Place], Any]) -> Callable[[Any, Place], tuple[Any, ...]]:
    return lambda value, place: tuple(
        read(x, (*place, i)) for i, x in enumerate(_typed(value, place, list, "a list"))
    )


_READERS: dict[str, Callable[[Any, Place], Any]] = {
    **dict.fromkeys(("types", "no_types"), _list_of(_code)),
    **dict.fromkeys(("constant", "variable"), _list_of(_count)),
    **dict.fromkeys(("min_rank", "max_rank", "max_inputs", "max_outputs", "max_window"), _count),
    **dict.fromkeys(("distinct_inputs", "no_rank_0"), _flag),
    "rules": _list_of(lambda value, place: _choice(value, place, "rule", RULES)),
}
