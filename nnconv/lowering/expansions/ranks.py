"""Merge axes, or add some, to reach a rank that is taken. Reshapes between such nodes cancel."""

from functools import partial
from typing import Any

from nnconv.ir import ops
from nnconv.ir.axes import around, merged, runs_of
from nnconv.ir.graph import OpDef
from nnconv.ir.types import Shape, broadcast_shapes, inverse, with_rank
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import HIGHEST_RANK, Legalizer
from nnconv.lowering.expansions.registry import RANK_REDUCTIONS, expands, reduces_rank

_ELEMENTWISE = [op for op in vars(ops).values() if isinstance(op, OpDef) and op.elementwise]


@reduces_rank(*_ELEMENTWISE)
def elementwise(b: Legalizer, op: OpDef, *inputs: Value, **attrs: Any) -> Value | None:
    if op is ops.fake_quantize and attrs["quant"].axis is not None:
        return None
    shape = broadcast_shapes([x.shape for x in inputs])
    shapes = [with_rank(x.shape, len(shape)) for x in inputs]
    runs = runs_of([None if n == 1 else [s[i] == n for s in shapes] for i, n in enumerate(shape)])
    if len(runs) <= HIGHEST_RANK:
        flat = [x.reshape(*merged(s, runs)) for x, s in zip(inputs, shapes, strict=True)]
        return b.apply(op, *flat, **attrs)
    # Broadcasting alternates too often, so carry it out on the leading axes.
    split = runs[1 - HIGHEST_RANK][0]
    runs = [list(range(split)), *runs[1 - HIGHEST_RANK :]]
    spread = [
        x.broadcast_to(shape[:split] + s[split:]) for x, s in zip(inputs, shapes, strict=True)
    ]
    return b.apply(op, *[x.reshape(*merged(x.shape, runs)) for x in spread], **attrs)


@reduces_rank(ops.transpose)
def transpose(b: Legalizer, _: OpDef, x: Value, *, axes: Shape) -> Value:
    kept = [axis for axis in range(x.rank) if x.shape[axis] != 1]
    order = [axis for axis in axes if x.shape[axis] != 1]
    places = runs_of([kept.index(axis) - place for place, axis in enumerate(order)])
    blocks = [[order[place] for place in run] for run in places]
    stored = sorted(blocks)
    x, wanted = x.reshape(*merged(x.shape, stored)), [stored.index(block) for block in blocks]
    if len(blocks) <= HIGHEST_RANK:
        return x.transpose(*wanted)
    # Putting the first misplaced block in its place is a transpose of rank 4.
    place = next(i for i, axis in enumerate(wanted) if axis != i)
    step = list(range(x.rank))
    step.insert(place, step.pop(wanted[place]))
    return x.transpose(*step).transpose(*[inverse(step)[axis] for axis in wanted])


def _idle(op: OpDef, size: int) -> object:
    """The entry that leaves an axis as it is."""
    return {ops.slice_: range(size), ops.pad: (0, 0), ops.tile: 1}[op]


@reduces_rank(*ops.PER_AXIS)
def per_axis(b: Legalizer, op: OpDef, x: Value, **attrs: Any) -> Value:
    name = ops.PER_AXIS[op]
    steps = attrs[name]
    busy = [axis for axis, size in enumerate(x.shape) if steps[axis] != _idle(op, size)]
    runs = runs_of([i if i in busy else None if n == 1 else -1 for i, n in enumerate(x.shape)])
    if len(runs) <= HIGHEST_RANK:
        x = x.reshape(*merged(x.shape, runs))
        sized = zip(runs, x.shape, strict=True)
        flat = tuple([steps[run[0]] if run[0] in busy else _idle(op, n) for run, n in sized])
        return b.apply(op, x, **{**attrs, name: flat})
    for axis in busy:
        alone = tuple([steps[i] if i == axis else _idle(op, n) for i, n in enumerate(x.shape)])
        x = b.apply(op, x, **{**attrs, name: alone})
    return x


@reduces_rank(ops.concat, ops.softmax, ops.log_softmax, ops.l2_normalize, ops.argmax, ops.argmin)
def on_one_axis(b: Legalizer, op: OpDef, *inputs: Value, axis: int) -> Value:
    rank = 2 if around(inputs[0].shape, axis)[2] == 1 else 3
    return b.apply(op, *[x.reshape(*around(x.shape, axis)[:rank]) for x in inputs], axis=1)


@reduces_rank(ops.gather)
def gather(b: Legalizer, op: OpDef, x: Value, indices: Value, *, axis: int) -> Value:
    return b.apply(op, x.reshape(*around(x.shape, axis)), indices.reshape(-1), axis=1)


@reduces_rank(ops.top_k, ops.dense)
def on_rows(b: Legalizer, op: OpDef, x: Value, *rest: Value, **attrs: Any) -> tuple[Value, ...]:
    return b.apply_all(op, (x.reshape(-1, x.shape[-1]), *rest), attrs)


@reduces_rank(*ops.REDUCTIONS)
def reduction(b: Legalizer, op: OpDef, x: Value, *, axes: Shape) -> Value:
    runs = runs_of([None if n == 1 else axis in axes for axis, n in enumerate(x.shape)])
    chosen = [index for index, run in enumerate(runs) if run[0] in axes]
    x = x.reshape(*merged(x.shape, runs))
    if len(runs) <= HIGHEST_RANK:
        return b.apply(op, x, axes=tuple(chosen))
    for axis in chosen:
        x = b.apply(op, x, axes=(axis,))
    return x


def _with_leading_axes(op: OpDef, b: Legalizer, *inputs: Value, **attrs: Any) -> Value | None:
    """Drivers take axis 0 for the batch, and some will neither move nor cut it."""
    added = HIGHEST_RANK - max([x.rank for x in inputs])
    if added <= 0:
        return None
    if op is ops.transpose:
        attrs["axes"] = (*range(added), *[axis + added for axis in attrs["axes"]])
    elif "axes" in attrs:
        attrs["axes"] = tuple([axis + added for axis in attrs["axes"]])
    elif "axis" in attrs:
        attrs["axis"] += added
    elif op in ops.PER_AXIS:
        attrs[ops.PER_AXIS[op]] = (*[_idle(op, 1)] * added, *attrs[ops.PER_AXIS[op]])
    return b.apply(op, *[x.reshape(*with_rank(x.shape, HIGHEST_RANK)) for x in inputs], **attrs)


def _with_fewest_axes(op: OpDef, b: Legalizer, *inputs: Value, **attrs: Any) -> Any:
    return None if "factor" in attrs else RANK_REDUCTIONS[op](b, op, *inputs, **attrs)


for _op in RANK_REDUCTIONS:
    if _op not in (ops.gather, ops.top_k, ops.dense):
        expands(_op, only_reshapes=True)(partial(_with_leading_axes, _op))
    expands(_op, only_reshapes=True)(partial(_with_fewest_axes, _op))
