"""If, Loop and Scan: folded or unrolled where conversion can tell, else run on the device."""

from collections.abc import Callable, Sequence
from typing import Any

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.onnx.registry import Ints, NodeContext, imports
from nnconv.frontends.onnx.tensors import PLAIN_TYPES
from nnconv.frontends.onnx.walker import Body
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.limits import check_unrolling
from nnconv.ir.types import F32, I32, I64, MAX_UNROLLED_STEPS
from nnconv.ir.value import Value

_ENDLESS = 2**31 - 1  # exporters write the largest integer for a loop with no count
_FIXED_STEPS = "a loop with scan outputs has a number of steps that is known at conversion"
_TENSORS_ONLY = "control flow that is decided at run time passes only tensors of a fixed size"


def _tensors(items: Sequence[Any]) -> list[Value]:
    if not all(isinstance(item, Value) for item in items):
        raise Refusal(_TENSORS_ONLY, "a sequence, an empty optional or a computed size")
    return list(items)


@imports("If", limits=_TENSORS_ONLY)
def if_(b: Builder, condition: Value, *, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    if condition.const is not None:
        return tuple((then_branch if condition.const.item() else else_branch).run(b))
    outer = list(dict.fromkeys(then_branch.outer_values + else_branch.outer_values))

    def closed(branch: Body) -> Callable[..., list[Value]]:
        return lambda inner, *given: _tensors(
            branch.within(dict(zip(outer, given, strict=True))).run(inner)
        )

    return tuple(b.if_(condition, outer, closed(then_branch), closed(else_branch)))


@imports(
    "Loop",
    limits=f"a count that is known at conversion is unrolled, up to {MAX_UNROLLED_STEPS:,} steps; "
    "any other loop has no scan outputs, and carries tensors of fixed shapes",
)
def loop(
    b: Builder,
    count: Value | None = None,
    condition: Value | None = None,
    *carried: Any,
    body: Body,
    ctx: NodeContext,
) -> tuple[Any, ...]:
    limit = _ENDLESS if count is None else count.scalar()
    has_scans = any(map(ctx.wants, range(len(carried), ctx.output_count)))
    if limit is not None and MAX_UNROLLED_STEPS < limit < _ENDLESS:
        if has_scans:
            check_unrolling(int(limit))
    elif limit is not None and (results := _unrolled(b, body, limit, condition, carried)):
        return results
    if has_scans:
        raise Refusal(_FIXED_STEPS, "it is decided at run time, or is too large")
    is_counted = limit is None or limit < _ENDLESS
    return _on_device(b, body, count if is_counted else None, condition, _tensors(carried))


def _unrolled(
    b: Builder, body: Body, limit: float, condition: Value | None, carried: Sequence[Any]
) -> tuple[Any, ...] | None:
    """None if the loop's end turns out to depend on the data, or lies too far off."""
    going, count = b.const(True) if condition is None else condition, len(carried)
    rows: list[list[Value]] = []
    undecided = body.scope.context.undecided_loops
    while len(rows) < limit and going.scalar() != 0:
        if going.const is None or len(rows) == MAX_UNROLLED_STEPS or id(body.graph) in undecided:
            undecided.add(id(body.graph))
            return None
        going, *results = body.run(b, [b.const(len(rows), I64), going, *carried])
        carried = results[:count]
        rows.append(results[count:])
    if not rows:
        return *carried, *[_empty(b, body, name) for name in body.graph.outputs[1 + count :]]
    return *carried, *[b.stack(column) for column in zip(*rows, strict=True)]


def _empty(b: Builder, body: Body, name: str) -> Value:
    info = body.graph.declared(name)
    assert info is not None
    tensor = info.type.tensor_type
    shape = [0, *[size.dim_value for size in tensor.shape.dim]]
    return b.full(shape, 0, PLAIN_TYPES.get(tensor.elem_type, F32))


def _on_device(
    b: Builder, body: Body, count: Value | None, condition: Value | None, carried: list[Value]
) -> tuple[Value, ...]:
    outer = list(dict.fromkeys(body.outer_values))
    fixed = outer if count is None else [*outer, count.reshape()]
    names = body.graph.outputs[: 1 + len(carried)]

    def goes_on(inner: Builder, step: Value, going: Value, *rest: Value) -> list[Value]:
        return [(going if count is None else going & (step.astype(I64) < rest[-1])).reshape(1)]

    def advance(inner: Builder, step: Value, going: Value, *rest: Value) -> list[Value]:
        closed = body.within(dict(zip(outer, rest[len(carried) :], strict=False)))
        inputs = [step.astype(I64), going, *rest[: len(carried)]]
        verdict, *results = _tensors(closed.run(inner, inputs, names))
        return [step + 1, verdict.reshape(), *results]

    going = b.const(True) if condition is None else condition.reshape()
    return tuple(b.while_([b.const(0, I32), going, *carried], fixed, goes_on, advance)[2:])


def _in_order(items: list[Value], is_reversed: int) -> list[Value]:
    return items[::-1] if is_reversed else items


@imports("Scan", since=9, limits=f"it is unrolled, up to {MAX_UNROLLED_STEPS:,} steps")
def scan(
    b: Builder,
    *inputs: Value,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> tuple[Value, ...]:
    if not 0 < num_scan_inputs <= len(inputs):
        raise ModelError(f"it cannot scan {num_scan_inputs} of {len(inputs)} inputs")
    count = len(inputs) - num_scan_inputs
    states, zeros = list(inputs[:count]), [0] * (len(inputs) + len(body.graph.outputs))
    columns = []
    for i, x in enumerate(inputs[count:]):
        axis = (scan_input_axes or zeros)[i]
        check_unrolling(x.shape[axis])
        cells = [x.along(axis, step) for step in range(x.shape[axis])]
        columns.append(_in_order(cells, (scan_input_directions or zeros)[i]))
    rows = []
    for cells_now in zip(*columns, strict=True):
        results = body.run(b, [*states, *cells_now])
        states = results[:count]
        rows.append(results[count:])
    scans = [
        b.stack(
            _in_order(list(column), (scan_output_directions or zeros)[i]),
            (scan_output_axes or zeros)[i],
        )
        for i, column in enumerate(zip(*rows, strict=True))
    ]
    return *states, *scans


@imports("Scan", since=8)
def scan_by_batch(
    b: Builder,
    lengths: Value | None,
    *inputs: Value,
    body: Body,
    num_scan_inputs: int,
    directions: Ints = (),
) -> tuple[Value, ...]:
    """In opset 8, every input has a batch axis."""
    if lengths is not None and lengths.scalar() != inputs[-1].shape[1]:
        raise Refusal("every sequence of a Scan must have the full length", "sequence_lens")
    check_unrolling(inputs[-1].shape[0] * inputs[-1].shape[1])
    runs = [
        scan(
            b,
            *[x[i] for x in inputs],
            body=body,
            num_scan_inputs=num_scan_inputs,
            scan_input_directions=directions,
        )
        for i in range(inputs[-1].shape[0])
    ]
    return tuple(b.stack(column) for column in zip(*runs, strict=True))
