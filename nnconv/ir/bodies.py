"""Build IF and WHILE nodes, whose bodies are closed graphs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from nnconv.errors import Refusal
from nnconv.ir import ops
from nnconv.ir.graph import Graph
from nnconv.ir.recorder import Recorder, terminal
from nnconv.ir.types import BOOL
from nnconv.ir.value import Value

Body = Callable[..., Sequence[Value]]


def branch(
    b: Recorder, condition: Value, inputs: Sequence[Value], then: Body, otherwise: Body
) -> list[Value]:
    live = [x for x in inputs if x.const is None] or [condition]  # a body needs an input
    first, second = (_closed(b, body, inputs, live) for body in (then, otherwise))
    _require_same_types(_results(first), _results(second), "a branch's results")
    attrs = {"then": _without_empty(first), "otherwise": _without_empty(second)}
    made = b.apply_all(ops.if_, (condition.astype(BOOL).reshape(1), *live), attrs)
    return _with_empty(b, made, _results(first))


def loop(
    b: Recorder, carried: Sequence[Value], fixed: Sequence[Value], condition: Body, body: Body
) -> list[Value]:
    # A carried constant changes, so the bodies must not fold it.
    changing = [b.input(x.shape, x.dtype) if x.size else x for x in carried]
    given = [*changing, *fixed]
    live = [x for x in given if x.const is None]
    test = _closed(b, lambda *args: [condition(*args)[0].reshape(1)], given, live)
    step = _closed(b, body, given, live)
    _require_same_types(carried, _results(step), "a loop's values")
    inputs = (*[x for x in carried if x.size], *[x for x in fixed if x.const is None])
    made = b.apply_all(ops.while_, inputs, {"condition": test, "body": _without_empty(step)})
    return _with_empty(b, made, carried)


def _closed(b: Recorder, body: Body, given: Sequence[Value], live: Sequence[Value]) -> Graph:
    """The body's graph, with an input for each value that is `live`."""
    inner = type(b)()
    inner.origin, inner.diagnostics = b.origin, b.diagnostics
    parameters = [inner.input(x.shape, x.dtype) for x in live]
    by_outer = dict(zip(live, parameters, strict=True))
    results = body(inner, *[by_outer.get(x, x) for x in given])
    graph = inner.finish(map(terminal, parameters), map(terminal, results))
    return replace(graph, blockers=(), notices=())


def _results(body: Graph) -> list[Value]:
    return [output.value for output in body.outputs]


def _without_empty(body: Graph) -> Graph:
    """An empty tensor is a constant, and no operand can hold it."""
    return replace(body, outputs=tuple([output for output in body.outputs if output.value.size]))


def _with_empty(b: Recorder, made: Iterable[Value], wanted: Sequence[Value]) -> list[Value]:
    filled = iter(made)
    return [next(filled) if x.size else b.full(x.shape, 0, x.dtype) for x in wanted]


def _require_same_types(firsts: Sequence[Value], seconds: Sequence[Value], what: str) -> None:
    for x, y in zip(firsts, seconds, strict=True):
        if (x.shape, x.dtype) != (y.shape, y.dtype):
            raise Refusal(
                f"{what} must have one shape and type, whatever the data",
                f"{x.dtype}{list(x.shape)} and {y.dtype}{list(y.shape)}",
                "fix the inputs that decide it with constants= (--constant)",
            )
