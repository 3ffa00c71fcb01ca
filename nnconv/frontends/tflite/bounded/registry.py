"""The rules, by operator. They take what the operator's importer takes, after a `Call`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nnconv.frontends.bounded.bounds import Bounds
from nnconv.frontends.bounded.rules import Call, Rules
from nnconv.frontends.tflite.operators.flex.twins import TWINS
from nnconv.frontends.tflite.registry import Importer
from nnconv.ir.builder import Builder

RULES = Rules()
rule = RULES.rule


def has_rule(kind: str) -> bool:
    return TWINS.get(kind, kind) in RULES


def with_rule(importer: Importer, kind: str, inputs: Sequence[Any], bounds: Bounds) -> Importer:
    """The importer itself, unless a size that depends on the data is involved."""
    kind = TWINS.get(kind, kind)
    if (found := RULES.find(kind, inputs, inputs)) is None:
        return importer

    def function(b: Builder, *arguments: Any, **options: Any) -> Any:
        def plain(given: list[Any], changes: Mapping[str, Any]) -> Any:
            return importer.function(b, *given, **{**options, **changes})

        return found(Call(bounds, arguments, plain, kind), options)

    return replace(importer, function=function)
