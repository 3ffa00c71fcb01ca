"""The importers, and how a node's inputs and attributes meet an importer's signature.

Inputs are positional and attributes are keywords. An attribute annotated with a `Literal` takes
only those values. An input annotated `Known...` must be constant, and may be an attribute of the
same name, as in older opsets. An importer that has the keyword `ctx` is given a `NodeContext`.
"""

import inspect
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from sys import maxsize
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.bounded.bounds import Bounds
from nnconv.frontends.onnx.element_types import element_type
from nnconv.frontends.onnx.source import SourceGraph, SourceNode
from nnconv.ir.builder import Builder
from nnconv.ir.types import Array
from nnconv.ir.value import Value

MICROSOFT, MACHINE_LEARNING = "com.microsoft", "ai.onnx.ml"

Flag = Literal[0, 1]
Ints = Sequence[int]
Floats = Sequence[float]
Known = Annotated[Array, lambda array: array]
KnownInts = Annotated[Sequence[int], lambda array: [int(n) for n in array.ravel().tolist()]]
KnownInt = Annotated[int, lambda array: int(array.item())]
KnownFloat = Annotated[float, lambda array: float(array.item())]

Function = TypeVar("Function", bound=Callable[..., Any])
# The Python types of an attribute, and its only values, if they are listed.
Accepted = tuple[tuple[type, ...], tuple[Any, ...]]
_MEANINGLESS = frozenset(["consumed_inputs"])  # a hint on memory, from before opset 6


class NodeContext(NamedTuple):
    """The node that is being imported, in its graphs from the innermost outward."""

    node: SourceNode
    needed: Container[str]
    graphs: Sequence[SourceGraph]
    results: Container[str]  # the outputs that are asked of the innermost graph
    bounds: Bounds

    @property
    def output_count(self) -> int:
        return len(self.node.outputs)

    def wants(self, output: int) -> bool:
        return any(name and name in self.needed for name in self.node.outputs[output : output + 1])

    def input_type(self, position: int) -> int:
        return element_type(self.graphs, self.node.inputs[position])


class ImporterParameters(NamedTuple):
    """What an importer takes.

    `tensors` lists the inputs that must be tensors, `forms` has what each attribute may be, and
    `known` tells how to read each constant input.
    """

    input_counts: range
    tensors: Sequence[int]
    forms: Mapping[str, Accepted]
    required: frozenset[str]
    known: Sequence[tuple[int, str, Callable[[Array], Any]]]
    takes_context: bool


def _signature(function: Callable[..., Any]) -> ImporterParameters:
    parameters = list(inspect.signature(function).parameters.values())[1:]
    inputs = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    keywords = [p for p in parameters if p.kind is p.KEYWORD_ONLY and p.name != "ctx"]
    is_variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    readers = [
        (position, p.name, form.__metadata__[0])
        for position, p in enumerate(inputs)
        for form in (p.annotation, *get_args(p.annotation))
        if hasattr(form, "__metadata__")
    ]
    fewest = sum(p.default is p.empty for p in inputs)
    forms = {name: Any for _, name, _ in readers} | {p.name: p.annotation for p in keywords}
    return ImporterParameters(
        range(fewest, maxsize if is_variadic else len(inputs) + 1),
        [position for position, p in enumerate(inputs) if p.annotation is Value],
        {name: _accepted(form) for name, form in forms.items()},
        frozenset(p.name for p in keywords if p.default is p.empty),
        readers,
        any(p.name == "ctx" for p in parameters),
    )


def _accepted(form: Any) -> Accepted:
    if get_origin(form) is Literal:
        return (type(get_args(form)[0]),), get_args(form)
    if get_origin(form) in (Union, UnionType):
        return _accepted(get_args(form)[0])
    kinds = {int: (int,), float: (float, int), str: (str,), Sequence: (list,)}
    return kinds.get(get_origin(form) or form, (object,)), ()


@dataclass(frozen=True)
class Importer:
    function: Callable[..., Any]
    since: int
    limits: str
    passes_on: Callable[..., Any] | None
    also_takes: Sequence[str]

    @cached_property
    def signature(self) -> ImporterParameters:
        own = _signature(self.function)
        own = own._replace(forms={**dict.fromkeys(self.also_takes, _accepted(Any)), **own.forms})
        if self.passes_on is None:
            return own
        other = _signature(self.passes_on)
        return own._replace(
            forms={**other.forms, **own.forms}, required=own.required | other.required
        )

    def __call__(
        self, b: Builder, ctx: NodeContext, inputs: list[Any], attributes: dict[str, Any]
    ) -> Any:
        counts, tensors, forms, required, readers, takes_context = self.signature
        if not attributes.keys() <= forms.keys():
            attributes = {k: v for k, v in attributes.items() if k not in _MEANINGLESS}
            require_understood(attributes, forms)
        if not required.issubset(attributes):
            raise ModelError(f"it lacks the attribute {min(required.difference(attributes))!r}")
        for name, value in attributes.items():
            kinds, choices = forms[name]
            if not isinstance(value, kinds):
                raise ModelError(f"the attribute {name!r} cannot be {value!r:.40}")
            if choices and value not in choices:
                raise unknown_value(name, value, choices)
        given = len(inputs)
        for position, name, read in readers:
            if name in attributes:
                given = max(given, position + 1)
            elif position < len(inputs) and inputs[position] is not None:
                inputs[position] = read(inputs[position].known(f"the input {name!r}"))
        if given not in counts:
            raise ModelError(f"it cannot take {len(inputs)} inputs")
        for position in tensors:
            if not isinstance(inputs[position], Value):
                raise ModelError(f"its input {position} is not a tensor")
        if takes_context:
            return self.function(b, *inputs, **attributes, ctx=ctx)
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
    also_takes: Sequence[str] = (),
) -> Callable[[Function], Function]:
    """Register an importer, for opsets from `since` up to that of the next importer.

    With `passes_on`, it also takes that importer's attributes, to hand them over. `also_takes`
    names further attributes that it collects unchecked.
    """

    def register(function: Function) -> Function:
        for op_type in op_types:
            versions = IMPORTERS.setdefault((domain, op_type), [])
            if any(importer.since == since for importer in versions):
                raise ValueError(f"{op_type} of opset {since} is registered twice")
            versions.append(Importer(function, since, limits, passes_on, also_takes))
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
