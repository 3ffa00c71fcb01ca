"""The rules, by operator. Their inputs are positional and their attributes are keywords."""

from collections.abc import Sequence
from typing import Any

from nnconv.frontends.bounded.counts import Size
from nnconv.frontends.bounded.rules import Call, Rules
from nnconv.ir.value import Value

RULES = Rules()
rule = RULES.rule
# An input that older opsets have as an attribute.
Numbers = Value | Sequence[int] | int | None


def fixed(given: Numbers, role: str) -> list[int]:
    if isinstance(given, Value):
        return [int(n) for n in given.known(f"the input {role!r}").ravel().tolist()]
    return [given] if isinstance(given, int) else list(given or ())


def computed(call: Call, given: Numbers) -> list[Size]:
    return call.bounds.sizes_in(given) if isinstance(given, Value) else [*fixed(given, "")]


def listed(results: Any) -> list[Value]:
    return list(results) if isinstance(results, tuple) else [results]
