"""Bools as the floats 0 and 1, for a driver that lacks some of the operations on BOOL8."""

from contextlib import nullcontext
from functools import partial

import numpy as np

from nnconv.ir import ops
from nnconv.ir.axes import unbroadcast
from nnconv.ir.graph import Graph, OpDef
from nnconv.ir.types import BOOL, F32, I32, Shape
from nnconv.ir.value import Value
from nnconv.lowering.expansions.legalizer import Legalizer
from nnconv.lowering.expansions.registry import expands, normalizes
from nnconv.lowering.storage import EXACT_IN_FLOAT
from nnconv.spec.enums import Op

_MIRRORED = {
    ops.less: ops.greater,
    ops.greater: ops.less,
    ops.less_equal: ops.greater_equal,
    ops.greater_equal: ops.less_equal,
}
_NEGATED = {ops.equal: ops.not_equal, ops.not_equal: ops.equal}
_MOST_FOLLOWED = 64
_TO_ONE = (2.0**100, 2.0**60)  # together they take the smallest float32 past 1
_UNORDERED = (
    "the driver lacks SELECT or a comparison, so arithmetic compares: an input that leads there "
    "must be finite, and a NaN that the model itself makes is misjudged"
)


def _mask(b: Legalizer, x: Value) -> Value:
    return b.cast(x, F32, fits=True)


def _is_positive(b: Legalizer, difference: Value, is_whole: bool) -> Value:
    """1 where a number that is not negative is not 0 either."""
    if is_whole:
        return b.clip(b.relu(difference) * 2, -1, 1)
    b.notice("integer", _UNORDERED)
    steep = b.relu(difference)
    for gain in _TO_ONE:
        steep = b.clip(steep * gain, -1, 1)
    return steep


def _compared(op: OpDef, b: Legalizer, x: Value, y: Value) -> Value | None:
    is_whole = not x.is_float
    if x is y and not is_whole:
        return None  # a test for NaN
    x, y = _mask(b, x), _mask(b, y)
    if op in _NEGATED:
        differs = _is_positive(b, abs(x - y), is_whole)
        return differs if op is ops.not_equal else 1 - differs
    exceeds = _is_positive(b, x - y if op in (ops.greater, ops.less_equal) else y - x, is_whole)
    return exceeds if op in (ops.greater, ops.less) else 1 - exceeds


def _combined(op: OpDef, b: Legalizer, *bools: Value, axes: Shape = ()) -> Value:
    x, y = _mask(b, bools[0]), _mask(b, bools[-1])
    match op:
        case ops.logical_not:
            return 1 - x
        case ops.logical_and:
            return x * y
        case ops.logical_or:
            return b.clip(x + y, -1, 1)
    return b.max(x, axes) if op is ops.reduce_any else b.min(x, axes)


def _as_arithmetic(op: OpDef, b: Legalizer, *inputs: Value, **attrs: Shape) -> Value | None:
    """Where the API level itself has no bools, a higher one is the better remedy."""
    if not b.target.on_cpu.has(Op.SELECT):
        return None
    is_comparison = op in _MIRRORED or op in _NEGATED
    with b.spelling_out(op) if inputs[0].is_float else nullcontext():
        mask = _compared(op, b, *inputs) if is_comparison else _combined(op, b, *inputs, **attrs)
    return None if mask is None else b.cast(mask, BOOL, fits=True)


def _without_select(op: OpDef, b: Legalizer, *inputs: Value, **attrs: Shape) -> Value | None:
    """Only SELECT turns BOOL8 into numbers, so without it BOOL8 serves for outputs alone."""
    if b.target.has(Op.SELECT) or (b.node.op is op and _only_leaves(b.graph, b.node.output)):
        return None
    return _as_arithmetic(op, b, *inputs, **attrs)


def _only_leaves(graph: Graph, bools: Value) -> bool:
    """Whether nothing but more logic stands between these and the model's outputs."""
    pending = [bools]
    for value in pending:
        for reader in graph.readers(value):
            if reader.op not in _LOGIC[:3] or len(pending) > _MOST_FOLLOWED:
                return False
            pending.append(reader.output)
    return True


def inputs_compared_by_arithmetic(graph: Graph) -> set[Value]:
    """Those that must not hold NaN, which stands for a missing number in tables of data."""
    compared: set[Value] = set()
    for node in reversed(graph.nodes):
        is_comparison = node.part_of in _MIRRORED or node.part_of in _NEGATED
        if is_comparison or (not node.op.is_layer and not compared.isdisjoint(node.outputs)):
            compared.update(x for x in node.inputs if x.is_float)
    return compared.intersection(terminal.value for terminal in graph.inputs)


def _by_its_twin(op: OpDef, b: Legalizer, x: Value, y: Value) -> Value | None:
    if op in _MIRRORED:
        return b.apply(_MIRRORED[op], y, x) if b.takes(_MIRRORED[op], y, x) else None
    return ~b.apply(_NEGATED[op], x, y) if b.takes(_NEGATED[op], x, y) else None


_LOGIC = (ops.logical_not, ops.logical_and, ops.logical_or, ops.reduce_any, ops.reduce_all)
for _op in (*_MIRRORED, *_NEGATED):
    expands(_op, in_float=True)(partial(_by_its_twin, _op))
for _op in (*_MIRRORED, *_NEGATED, *_LOGIC):
    normalizes(_op)(partial(_without_select, _op))
    expands(_op, in_float=True)(partial(_as_arithmetic, _op))


@expands(ops.select, in_float=True)
def blend(b: Legalizer, condition: Value, x: Value, y: Value) -> Value | None:
    """Zero times a NaN or an infinity is a NaN, so this is for values that hold neither."""
    if not b.target.on_cpu.has(Op.SELECT) or not all(map(_is_finite, (x, y))):
        return None
    mask, chosen, other = (_mask(b, _compact(b, part)) for part in (condition, x, y))
    terms = [w * part for w, part in ((mask, chosen), (1 - mask, other)) if part.scalar() != 0]
    blended = sum(terms[1:], terms[0]) if terms else chosen
    return b.cast(blended, x.dtype, fits=True).broadcast_to(x.shape)


def _is_finite(x: Value) -> bool:
    if x.const is not None:
        return not np.isnan(unbroadcast(x.const)).any()
    return not x.is_float or x.quant is not None


def _compact(b: Legalizer, x: Value) -> Value:
    """A constant without its repeats, and with infinity clamped as NNAPI's arithmetic does."""
    return x if x.const is None else b.const(np.nan_to_num(unbroadcast(x.const)))


@expands(ops.select)
def pick_by_index(b: Legalizer, condition: Value, x: Value, y: Value) -> Value | None:
    if not b.target.on_cpu.has(Op.SELECT) or 2 * x.size > EXACT_IN_FLOAT:
        return None
    places = _mask(b, condition) * x.size + np.arange(x.size, dtype=F32).reshape(x.shape)
    both = b.concat([y.reshape(-1), x.reshape(-1)], axis=0)
    return b.gather(both, b.cast(places, I32, fits=True).reshape(-1))
