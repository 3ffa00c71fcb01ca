"""How a frontend hands a node to its rule for sizes that depend on the data."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from sys import maxsize
from typing import Any, TypeVar

from nnconv.errors import Refusal
from nnconv.frontends.bounded.bounds import Bounds
from nnconv.frontends.bounded.tensor import Bounded, as_bounded
from nnconv.ir.builder import Builder
from nnconv.ir.value import Value
from nnconv.registry import Registry

Function = TypeVar("Function", bound=Callable[..., Any])
EVERY = range(maxsize)
HAS_RULE = "takes sizes that depend on the data"  # for the operator tables


class NoRule(Refusal):
    def __init__(self, found: str) -> None:
        super().__init__("the operator has no rule for a size that depends on the data", found)


@dataclass(frozen=True)
class Call:
    """A node, and its ordinary importer, which takes inputs and changes to attributes."""

    bounds: Bounds
    inputs: Sequence[Any]
    importer: Callable[[list[Any], Mapping[str, Any]], Any]
    operator: str
    version: int = 1  # of the operator's definition

    @property
    def b(self) -> Builder:
        return self.bounds.b

    def plain(self, *first_inputs: Value | None, **changes: Any) -> Any:
        """The ordinary importer's result, with these in place of the node's first inputs."""
        inputs = [*first_inputs, *self.inputs[len(first_inputs) :]]
        _require_fixed(inputs, ())
        return self.importer(inputs, changes)


@dataclass(frozen=True)
class Rule:
    """`function` takes a `Call`, the inputs and the attributes.

    The inputs at the places in `padded` come as `Bounded`; no other may vary in size. The rule also
    applies if an input at a place in `sized_by` is not constant.
    """

    function: Callable[..., Any]
    padded: Container[int] = (0,)
    sized_by: Sequence[int] = ()

    def makes_sizes(self, inputs: Sequence[Any]) -> bool:
        deciding = [inputs[at] for at in self.sized_by if at < len(inputs)]
        return any(isinstance(x, Value) and x.const is None for x in deciding)

    def __call__(self, call: Call, attributes: Mapping[str, Any]) -> tuple[Any, ...]:
        _require_fixed(call.inputs, self.padded)
        inputs = [
            as_bounded(call.b, x) if at in self.padded and isinstance(x, Bounded | Value) else x
            for at, x in enumerate(call.inputs)
        ]
        made = self.function(call, *inputs, **attributes)
        results = made if isinstance(made, tuple | list) else [made]
        return tuple([y.simplest() if isinstance(y, Bounded) else y for y in results])


def handed_over(call: Call, *inputs: Any, **_: Any) -> Any:
    """The rule of an operator whose importer takes `Bounded` inputs itself."""
    return call.importer(list(call.inputs), {})


class Rules(Registry[str, Rule]):
    def rule(self, *operators: str, **traits: Any) -> Callable[[Function], Function]:
        """Register a rule. `traits` are the fields of `Rule`."""

        def register(function: Function) -> Function:
            self.add(operators, Rule(function, **traits))
            return function

        return register

    def find(self, operator: str, inputs: Sequence[Any], reads: Sequence[Any]) -> Rule | None:
        """None for a node whose sizes are all fixed. `reads` has all that it takes."""
        rule = self.get(operator)
        if not any(isinstance(x, Bounded) for x in reads):
            return rule if rule and rule.makes_sizes(inputs) else None
        if rule is None:
            raise NoRule("an input has one")
        return rule


def _require_fixed(inputs: Sequence[Any], exempt: Container[int]) -> None:
    for at, x in enumerate(inputs):
        if isinstance(x, Bounded) and at not in exempt:
            raise NoRule(f"its input {at} has one")


def require_fixed_axes(x: Bounded, axes: Container[int], when: str = "") -> None:
    if found := [axis for axis in x.varying if axis in axes]:
        raise NoRule(f"axis {found[0]} has one{when and ', with '}{when}")
