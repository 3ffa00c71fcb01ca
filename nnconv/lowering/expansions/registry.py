"""The forms of each op. A form takes the node's inputs and attributes, or declines with None."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from nnconv.ir.graph import OpDef
from nnconv.ir.value import Value
from nnconv.registry import Registry

Form = Callable[..., Value | Sequence[Value] | None]
Function = TypeVar("Function", bound=Form)


class Expansion(NamedTuple):
    form: Form
    in_float: bool
    only_reshapes: bool


NORMALIZATIONS: dict[OpDef, list[Form]] = defaultdict(list)
EXPANSIONS: dict[OpDef, list[Expansion]] = defaultdict(list)
RANK_REDUCTIONS: Registry[OpDef, Form] = Registry()


def normalizes(*ops: OpDef) -> Callable[[Function], Function]:
    """A form that is taken wherever it applies, before the target is asked."""

    def register(form: Function) -> Function:
        for op in ops:
            NORMALIZATIONS[op].append(form)
        return form

    return register


def expands(
    *ops: OpDef, in_float: bool = False, only_reshapes: bool = False
) -> Callable[[Function], Function]:
    """A form for a node whose calls are refused. They are tried in the order of definition.

    One that is `in_float` is not worth taking only to stay in 8 bits. Those that `only_reshapes`
    come first, and their nodes must be taken as they are or by another of them.
    """

    def register(form: Function) -> Function:
        for op in ops:
            EXPANSIONS[op].append(Expansion(form, in_float, only_reshapes))
            EXPANSIONS[op].sort(key=lambda expansion: not expansion.only_reshapes)
        return form

    return register


def reduces_rank(*ops: OpDef) -> Callable[[Function], Function]:
    """The function takes the op too, and is tried first on nodes with a rank above 4."""

    def register(form: Function) -> Function:
        RANK_REDUCTIONS.add(ops, form)
        return form

    return register
