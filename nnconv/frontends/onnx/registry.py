"""The importers, and how a node's inputs and attributes meet an importer's signature.

Inputs are positional and attributes are keywords. An attribute annotated with a `Literal` takes
only those values. An input annotated `Known...` must be constant, and may be an attribute of the
same name, as in older opsets. An importer that has the keyword `site` is given a `Site`.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.onnx.source import SourceGraph, SourceNode, element_type
from nnconv.ir.builder import Builder
from nnconv.ir.types import Array

MICROSOFT, MACHINE_LEARNING = "com.microsoft", "ai.onnx.ml"

Flag = Literal[0, 1]
Ints = Sequence[int]
Floats = Sequence[float]
Known = Annotated[Array, lambda array: array]
KnownInts = Annotated[Sequence[int], lambda array: [int(n) for n in array.ravel().tolist()]]
KnownInt = Annotated[int, lambda array: int(array.item())]
KnownFloat = Annotated[float, lambda array: float(array.item())]

Function = TypeVar("Function", bound=Callable[..., Any])
_MEANINGLESS = frozenset(["consumed_inputs"])  # a hint on memory, from before opset 6


class Site(NamedTuple):
    """The node that is being imported, in its graphs from the innermost outward."""

    node: SourceNode
    needed: Container[str]
    graphs: Sequence[SourceGraph]

    @property
    def output_count(self) -> int:
        return len(self.node.outputs)

    def wants(self, output: int) -> bool:
        return any(name and name in self.needed for name in self.node.outputs[output : output + 1])

    def input_type(self, position: int) -> int:
        return element_type(self.graphs, self.node.inputs[position])


class Signature(NamedTuple):
    attributes: frozenset[str]
    required: frozenset[str]
    choices: Mapping[str, tuple[Any, ...]]
    known: Sequence[tuple[int, str, Callable[[Array], Any]]]
    takes_site: bool


@dataclass(frozen=True)
class Importer:
    function: Callable[..., Any]
    since: int
    limits: str
    passes_on: Callable[..., Any] | None

    @cached_property
    def signature(self) -> Signature:
        code, hints = self.function.__code__, self.function.__annotations__
        inputs = code.co_varnames[1 : code.co_argcount]
        keywords = set(code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount])
        known = [
            (position, name, form.__metadata__[0])
            for position, name in enumerate(inputs)
            for form in (hints[name], *get_args(hints[name]))
            if hasattr(form, "__metadata__")
        ]
        signature = Signature(
            frozenset(keywords - {"site"} | {name for _, name, _ in known}),
            frozenset(keywords - {"site", *(self.function.__kwdefaults__ or ())}),
            {k: get_args(hints[k]) for k in keywords if get_origin(hints[k]) is Literal},
            known,
            "site" in keywords,
        )
        if self.passes_on is None:
            return signature
        other = Importer(self.passes_on, self.since, "", None).signature
        return signature._replace(
            attributes=signature.attributes | other.attributes,
            required=signature.required | other.required,
            choices={**signature.choices, **other.choices},
        )

    def __call__(
        self, b: Builder, site: Site, inputs: list[Any], attributes: dict[str, Any]
    ) -> Any:
        allowed, required, choices, known, takes_site = self.signature
        if not allowed.issuperset(attributes):
            attributes = {k: v for k, v in attributes.items() if k not in _MEANINGLESS}
            require_understood(attributes, allowed)
        if not required.issubset(attributes):
            raise ModelError(f"it lacks the attribute {min(required.difference(attributes))!r}")
        for name, values in choices.items():
            if name in attributes and attributes[name] not in values:
                raise unknown_value(name, attributes[name], values)
        for position, name, convert in known:
            if position < len(inputs) and inputs[position] is not None:
                inputs[position] = convert(inputs[position].known(f"the input {name!r}"))
        if takes_site:
            return self.function(b, *inputs, **attributes, site=site)
        return self.function(b, *inputs, **attributes)


def require_understood(attributes: Mapping[str, Any], understood: Container[str]) -> None:
    if unknown := [repr(name) for name in attributes if name not in understood]:
        raise Refusal("every attribute must be understood", f"attribute {', '.join(unknown)}")


def unknown_value(name: str, value: Any, values: Sequence[Any]) -> Refusal:
    return Refusal(f"{name} must be one of {', '.join(map(str, values))}", f"{name} is {value!r}")


# By domain and operator, newest first.
IMPORTERS: dict[tuple[str, str], list[Importer]] = {}


def imports(
    *op_types: str,
    since: int = 1,
    domain: str = "",
    limits: str = "",
    passes_on: Callable[..., Any] | None = None,
) -> Callable[[Function], Function]:
    """Register an importer, for opsets from `since` up to that of the next importer.

    With `passes_on`, it also takes that importer's attributes, to hand them over.
    """

    def register(function: Function) -> Function:
        for op_type in op_types:
            versions = IMPORTERS.setdefault((domain, op_type), [])
            versions.append(Importer(function, since, limits, passes_on))
            versions.sort(key=lambda importer: -importer.since)
        return function

    return register


def find_importer(domain: str, op_type: str, opset: int) -> Importer | None:
    """An operator that is used before its time, as some exporters do, has its first meaning."""
    importer = None
    for importer in IMPORTERS.get((domain, op_type), ()):
        if importer.since <= opset:
            break
    return importer
