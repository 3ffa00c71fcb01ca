"""From a device's answers to an operation's entry in a profile.

The entry gets every restriction that excludes a refused call and no taken one, even where fewer
would do: one of them is the driver's own, and nothing tells which. A refusal that is left is then
excluded at the cost of the fewest taken calls.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from nnconv.probing.calls import Call
from nnconv.probing.survey import Answer
from nnconv.spec.checks import bind
from nnconv.spec.drivers import Driver, Limits
from nnconv.spec.drivers.rules import RULES, WINDOWED, window_of
from nnconv.spec.enums import Op
from nnconv.spec.operations import OPERATIONS

Restriction = tuple[str, Any]
"""A key of a profile and its value, or one member of it. For "types", the member is removed."""

_COUNTS: dict[str, Callable[[Call], int]] = {
    "max_inputs": lambda call: len(call.inputs),
    "max_outputs": lambda call: len(call.outputs),
}
_SIZES: dict[str, Callable[[Call], int]] = {
    **_COUNTS,
    "min_rank": lambda call: call.inputs[0].type.rank,
    "max_rank": lambda call: call.inputs[0].type.rank,
    "max_window": lambda call: prod(window_of(bind(call.op, call.inputs)) or ()),
}


class Fit(NamedTuple):
    """`lost` counts the taken calls that `limits` excludes. It still admits `unexplained` ones."""

    limits: Limits
    lost: int
    unexplained: list[Call]


def fit(op: Op, answers: Sequence[Answer], start: Limits, kept: Sequence[Call] = ()) -> Fit:
    """Narrow `start` until it admits no refused call, but never so that one of `kept` is lost."""
    taken = _admitted(start, [call for call, verdict in answers if verdict])
    refused = _admitted(start, [call for call, verdict in answers if not verdict])
    kept, count = _admitted(start, kept), len(taken)
    limits = replace(start, types=tuple(dict.fromkeys(x.inputs[0].type.code for x in taken)))
    if not taken:
        return Fit(limits, 0, [])
    # Calls that these exclude would otherwise bring in many restrictions that they alone break.
    for keys in (("no_types", *_COUNTS), None):
        refused = _admitted(limits, refused)
        for restriction in dict.fromkeys(_candidates(op, taken, refused)):
            if keys is None or restriction[0] in keys:
                alone = _tightened(Limits(types=limits.types), restriction)
                if _excludes_any(alone, refused) and not _excludes_any(alone, taken):
                    limits = _tightened(limits, restriction)
    for restriction in _never_contradicted(op, taken):
        limits = _tightened(limits, restriction)
    while refused := _admitted(limits, refused):
        options = [x for x in _costly(op, limits, taken, refused) if not _excludes_any(x, kept)]
        if not options:
            break
        limits = min(options, key=lambda x: _excluded(x, taken) / _excluded(x, refused))
        taken = _admitted(limits, taken)
    return Fit(limits, count - len(taken), refused)


def _costly(
    op: Op, limits: Limits, taken: Sequence[Call], refused: Sequence[Call]
) -> Iterator[Limits]:
    """The ways to exclude more of `refused`, though some of `taken` go too.

    Most calls differ from the first one taken in one respect. What excludes that one as well has
    missed the respect, and would admit the same fault in another shape. Only a type goes whole.
    """
    for restriction in dict.fromkeys(_candidates(op, taken, refused)):
        option = _tightened(limits, restriction)
        is_sound = restriction[0] == "types" or not _excludes_any(option, taken[:1])
        if is_sound and _excludes_any(option, refused):
            yield option


def _candidates(op: Op, taken: Sequence[Call], refused: Sequence[Call]) -> Iterator[Restriction]:
    for call in refused:
        first = call.inputs[0].type.code
        yield "types", first
        for i, x in enumerate(call.inputs):
            if x.type.code != first:
                yield "no_types", x.type.code
            if x.type.is_tensor and not x.omitted:
                yield "constant" if x.value is None else "variable", i
    for key, size_of in _SIZES.items():
        if key != "max_window" or op in WINDOWED:
            yield from ((key, size_of(call)) for call in taken)
    yield from (("distinct_inputs", True), ("no_rank_0", True))
    yield from (("rules", name) for name, rule in RULES.items() if op in rule.operations)


def _never_contradicted(op: Op, taken: Sequence[Call]) -> Iterator[Restriction]:
    """What may not have been asked, but costs nothing to assume."""
    inputs = [call.inputs for call in taken]
    if max(map(len, inputs)) > 1 and all(len(set(each)) == len(each) for each in inputs):
        yield "distinct_inputs", True
    forms = OPERATIONS[op].forms
    if not any(slot.repeated for slot in forms[0]):
        if (most := max(map(len, inputs))) < max(map(len, forms)):
            yield "max_inputs", most
        tensors = [(i, x) for each in inputs for i, x in enumerate(each) if x.type.is_tensor]
        computed = {i for i, x in tensors if x.value is None and not x.omitted}
        yield from (("constant", i) for i in sorted({i for i, _ in tensors} - computed))


def _tightened(limits: Limits, restriction: Restriction) -> Limits:
    key, value = restriction
    old = getattr(limits, key)
    if key == "types":
        value = tuple(code for code in old if code != value)
    elif isinstance(old, tuple):
        value = tuple(sorted({*old, value}))
    elif key in _SIZES and old is not None:
        value = max(old, value) if key == "min_rank" else min(old, value)
    return replace(limits, **{key: value})


def _verdicts(limits: Limits, calls: Sequence[Call]) -> Iterator[bool]:
    driver = Driver("", 0, {call.op: limits for call in calls[:1]})
    return (driver.takes(*call) for call in calls)


def _admitted(limits: Limits, calls: Sequence[Call]) -> list[Call]:
    return [call for call, takes in zip(calls, _verdicts(limits, calls), strict=True) if takes]


def _excludes_any(limits: Limits, calls: Sequence[Call]) -> bool:
    return not all(_verdicts(limits, calls))


def _excluded(limits: Limits, calls: Sequence[Call]) -> int:
    return len(calls) - sum(_verdicts(limits, calls))
