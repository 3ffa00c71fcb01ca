"""Operators that run subgraphs or touch resource variables."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from nnconv.frontends.tflite.model import Operator
from nnconv.frontends.tflite.operands import Complex, Handle
from nnconv.frontends.tflite.registry import Mode, imports, require
from nnconv.frontends.tflite.schedule import resource_key
from nnconv.frontends.tflite.scope import Scope
from nnconv.frontends.tflite.tensor_list import TensorList
from nnconv.frontends.tflite.variables import KEEPS_ITS_TYPE, ONLY_OUTSIDE_BODIES
from nnconv.frontends.tflite.weights import RESOURCE
from nnconv.ir.builder import Body, Builder
from nnconv.ir.types import MAX_UNROLLED_STEPS
from nnconv.ir.value import Value

# LiteRT copies bytes in and out of subgraphs and variables.
copies_bytes = partial(imports, mode=Mode.CODES, takes_complex=True)
ONLY_TENSORS = "a branch or a loop that depends on the data changes only real tensors"
UNROLLING = f"a loop is unrolled if it is known to run at most {MAX_UNROLLED_STEPS:,} times"
_MAX_UNROLLED_OPERATORS = 100_000


def _packed(b: Builder, held: Any) -> Any:
    """A tensor list enters and leaves a body on the device as one tensor."""
    return held.stacked(b) if isinstance(held, TensorList) else held


def _unpacked(like: Any, value: Value) -> Any:
    return replace(like, content=value) if isinstance(like, TensorList) else value


def _body(scope: Scope, index: int, given: Sequence[Any], passed: Sequence[int]) -> Body:
    """The subgraph as a function of its arguments at `passed`. The others are as `given`."""

    def body(b: Builder, *values: Value) -> list[Any]:
        arguments = list(given)
        for at, value in zip(passed, values, strict=True):
            arguments[at] = _unpacked(given[at], value)
        return [_packed(b, result) for result in scope.call(b, index, arguments)]

    return body


def _tensors_among(values: Sequence[Any]) -> list[int]:
    require(not any(isinstance(x, Complex) for x in values), ONLY_TENSORS, "complex numbers")
    return [
        at
        for at, x in enumerate(values)
        if isinstance(x, Value) or (isinstance(x, TensorList) and not x.is_unset)
    ]


def _with_lists_set(b: Builder, scope: Scope, initial: Sequence[Any], body: int) -> list[Any]:
    """Lists that are not set yet get zeros, of the shape and type that a trial step writes."""
    unset = [at for at, x in enumerate(initial) if isinstance(x, TensorList) and x.is_unset]
    values = list(initial)
    stepped = scope.call(b, body, initial) if unset else []
    for at in unset:
        rows = stepped[at].stacked(b)
        zeros = b.full((len(initial[at]), *rows.shape[1:]), 0, rows.dtype)
        values[at] = _unpacked(initial[at], zeros)
    return values


@copies_bytes("IF", limits=[ONLY_OUTSIDE_BODIES, ONLY_TENSORS])
def if_(
    b: Builder,
    condition: Value,
    *values: Any,
    scope: Scope,
    node: Operator,
    then_subgraph_index: int,
    else_subgraph_index: int,
) -> Sequence[Any]:
    branches = then_subgraph_index, else_subgraph_index
    if condition.const is not None:
        return scope.call(b, branches[not condition.const.item()], values)
    passed = _tensors_among(values)
    then, otherwise = (_body(scope, index, values, passed) for index in branches)
    results = b.if_(condition, [_packed(b, values[at]) for at in passed], then, otherwise)
    pairs = zip(node.outputs, results, strict=True)
    return [TensorList(y) if tensor.dtype == RESOURCE else y for tensor, y in pairs]


@copies_bytes("WHILE", "STABLEHLO_WHILE", limits=[UNROLLING, ONLY_OUTSIDE_BODIES, ONLY_TENSORS])
def while_(
    b: Builder, *initial: Any, scope: Scope, cond_subgraph_index: int, body_subgraph_index: int
) -> Sequence[Any]:
    context = scope.context
    writes, budget = context.variables.writes, context.imported + _MAX_UNROLLED_OPERATORS
    values: Sequence[Any] = initial
    for _ in range(0 if body_subgraph_index in context.undecided_loops else MAX_UNROLLED_STEPS + 1):
        (goes_on,) = scope.call(b, cond_subgraph_index, values)
        if goes_on.const is None or context.imported > budget:
            break
        if not goes_on.const.item():
            return values
        values = scope.call(b, body_subgraph_index, values)
    require(context.variables.writes == writes, ONLY_OUTSIDE_BODIES, "a variable is written")
    context.undecided_loops.add(body_subgraph_index)
    return _device_loop(b, scope, initial, cond_subgraph_index, body_subgraph_index)


def _device_loop(
    b: Builder, scope: Scope, initial: Sequence[Any], condition: int, body: int
) -> list[Any]:
    subgraph = scope.context.file.subgraph(body)
    initial = _with_lists_set(b, scope, initial, body)
    passed = _tensors_among(initial)
    carried = [at for at in passed if subgraph.inputs[at] is not subgraph.outputs[at]]
    fixed = [at for at in passed if at not in carried]
    test, step = (_body(scope, index, initial, carried + fixed) for index in (condition, body))

    def goes_on(inner: Builder, *values: Value) -> list[Value]:
        return [test(inner, *values)[0].reshape(1)]

    def advance(inner: Builder, *values: Value) -> list[Value]:
        results = step(inner, *values)
        return [results[at] for at in carried]

    first, constant = ([_packed(b, initial[at]) for at in places] for places in (carried, fixed))
    final = b.while_(first, constant, goes_on, advance)
    replaced = {at: _unpacked(initial[at], y) for at, y in zip(carried, final, strict=True)}
    return [replaced.get(at, x) for at, x in enumerate(initial)]


@copies_bytes(
    "STABLEHLO_COMPOSITE",
    ignores=["name", "composite_attributes", "composite_attributes_format", "version"],
)
def composite(
    b: Builder, *values: Any, scope: Scope, decomposition_subgraph_index: int
) -> list[Any]:
    return scope.call(b, decomposition_subgraph_index, values)


@copies_bytes("CALL_ONCE")
def call_once(b: Builder, *, scope: Scope, init_subgraph_index: int) -> list[Value]:
    with scope.context.variables.initializing():
        scope.call(b, init_subgraph_index, [])
    return []


@copies_bytes("VAR_HANDLE")
def var_handle(
    b: Builder, *, container: bytes | None = None, shared_name: bytes | None = None
) -> Handle:
    return Handle(resource_key(container, shared_name))


@imports("READ_VARIABLE", mode=Mode.CODES, limits=[ONLY_OUTSIDE_BODIES])
def read_variable(b: Builder, handle: Handle, *, scope: Scope, node: Operator) -> Value:
    return scope.context.variables.read(b, handle.key, node.name)


@imports("ASSIGN_VARIABLE", mode=Mode.CODES, limits=[ONLY_OUTSIDE_BODIES, KEEPS_ITS_TYPE])
def assign_variable(b: Builder, handle: Handle, value: Value, *, scope: Scope) -> list[Value]:
    scope.context.variables.write(b, handle.key, value)
    return []
