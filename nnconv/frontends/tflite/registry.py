"""The table of importers. Inputs are positional, and options are keywords named as in the schema.

An importer may also ask for the keywords `node`, its `Operator`, and `scope`, which runs subgraphs
and keeps state.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, TypeVar

from nnconv.errors import Refusal
from nnconv.registry import Registry

Function = TypeVar("Function", bound=Callable[..., Any])


class Mode(Enum):
    """What LiteRT's kernel makes of quantized tensors."""

    RESCALES = auto()  # it honours every scale, so the importer computes on real numbers
    COPIES = auto()  # it takes all to share a grid, so the importer gets the first input's reals
    CODES = auto()  # it knows of no scales, so the importer takes and gives integers


@dataclass(frozen=True)
class Importer:
    """`limits` are the rules that `function` refuses by, for the operator table."""

    function: Callable[..., Any]
    mode: Mode = Mode.RESCALES
    limits: Sequence[str] = ()
    ignores: Sequence[str] = ()  # options that do not change the result
    has_weights: bool = False
    takes_complex: bool = False

    @cached_property
    def keywords(self) -> dict[str, bool]:
        """Each keyword that `function` takes, and whether it must be given."""
        parameters = inspect.signature(self.function).parameters.values()
        return {p.name: p.default is p.empty for p in parameters if p.kind is p.KEYWORD_ONLY}


BUILTINS: Registry[str, Importer] = Registry()
CUSTOMS: Registry[str, Importer] = Registry()


def imports(*kinds: str, custom: bool = False, **traits: Any) -> Callable[[Function], Function]:
    """Register an importer. `traits` are the fields of `Importer`."""

    def register(function: Function) -> Function:
        (CUSTOMS if custom else BUILTINS).add(kinds, Importer(function, **traits))
        return function

    return register


def require(holds: object, rule: str, found: str) -> None:
    """Refuse the operator unless the rule holds. The remedy will name the tensors to cut at."""
    if not holds:
        raise Refusal(rule, found)
