"""Operators that run subgraphs or touch resource variables."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from nnconv.frontends.tflite.model import Operator
from nnconv.frontends.tflite.operands import Handle
from nnconv.frontends.tflite.registry import Mode, imports, require
from nnconv.frontends.tflite.schedule import resource_key
from nnconv.frontends.tflite.scope import Scope
from nnconv.frontends.tflite.variables import KEEPS_ITS_TYPE, ONLY_OUTSIDE_BODIES
from nnconv.ir.builder import Body, Builder
from nnconv.ir.types import MAX_UNROLLED_STEPS
from nnconv.ir.value import Value

# LiteRT copies bytes in and out of subgraphs and variables.
copies_bytes = partial(imports, mode=Mode.CODES, takes_complex=True)
ONLY_TENSORS = "a branch or a loop that depends on the data changes only real tensors"
UNROLLING = f"a loop is unrolled if it is known to run at most {MAX_UNROLLED_STEPS:,} times"
_MAX_UNROLLED_OPERATORS = 100_000


def _body(scope: Scope, index: int, given: Sequence[Any], passed: Sequence[int]) -> Body:
    """The subgraph as a function of its arguments at `passed`. The others are as `given`."""

    def body(b: Builder, *values: Value) -> list[Any]:
        replaced = dict(zip(passed, values, strict=True))
        return scope.call(b, index, [replaced.get(at, x) for at, x in enumerate(given)])

    return body


def _tensors_among(values: Sequence[Any]) -> list[int]:
    positions = [at for at, x in enumerate(values) if not isinstance(x, Handle)]
    require(all(isinstance(values[at], Value) for at in positions), ONLY_TENSORS, "complex numbers")
    return positions


@copies_bytes("IF", limits=[ONLY_OUTSIDE_BODIES, ONLY_TENSORS])
def if_(
    b: Builder,
    condition: Value,
    *values: Any,
    scope: Scope,
    then_subgraph_index: int,
    else_subgraph_index: int,
) -> Sequence[Any]:
    branches = then_subgraph_index, else_subgraph_index
    if condition.const is not None:
        return scope.call(b, branches[not condition.const.item()], values)
    passed = _tensors_among(values)
    then, otherwise = (_body(scope, index, values, passed) for index in branches)
    return b.if_(condition, [values[at] for at in passed], then, otherwise)


@copies_bytes("WHILE", "STABLEHLO_WHILE", limits=[UNROLLING, ONLY_OUTSIDE_BODIES, ONLY_TENSORS])
def while_(
    b: Builder, *initial: Any, scope: Scope, cond_subgraph_index: int, body_subgraph_index: int
) -> Sequence[Any]:
    context = scope.context
    writes, budget = context.variables.writes, context.imported + _MAX_UNROLLED_OPERATORS
    values: Sequence[Any] = initial
    for _ in range(MAX_UNROLLED_STEPS + 1):
        (goes_on,) = scope.call(b, cond_subgraph_index, values)
        if goes_on.const is None or context.imported > budget:
            break
        if not goes_on.const.item():
            return values
        values = scope.call(b, body_subgraph_index, values)
    require(context.variables.writes == writes, ONLY_OUTSIDE_BODIES, "a variable is written")
    return _device_loop(b, scope, initial, cond_subgraph_index, body_subgraph_index)


def _device_loop(
    b: Builder, scope: Scope, initial: Sequence[Any], condition: int, body: int
) -> list[Any]:
    subgraph = scope.context.file.subgraph(body)
    passed = _tensors_among(initial)
    carried = [at for at in passed if subgraph.inputs[at] is not subgraph.outputs[at]]
    fixed = [at for at in passed if at not in carried]
    test, step = (_body(scope, index, initial, carried + fixed) for index in (condition, body))

    def goes_on(inner: Builder, *values: Value) -> list[Value]:
        return [test(inner, *values)[0].reshape(1)]

    def advance(inner: Builder, *values: Value) -> list[Value]:
        results = step(inner, *values)
        return [results[at] for at in carried]

    final = b.while_(
        [initial[at] for at in carried], [initial[at] for at in fixed], goes_on, advance
    )
    replaced = dict(zip(carried, final, strict=True))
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
