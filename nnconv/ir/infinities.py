"""Find where the source has an infinity, which NNAPI's arithmetic clamps to the largest float."""

from collections.abc import Callable
from math import copysign, inf, isinf

import numpy as np

from nnconv.ir import ops
from nnconv.ir.graph import OpDef
from nnconv.ir.recorder import Recorder
from nnconv.ir.types import F32, broadcast_shapes
from nnconv.ir.value import Value

CLAMPED_INFINITY = (
    "NNAPI's arithmetic clamps infinity, so a test for it follows the operands where it can, and "
    "else counts the largest float as infinite"
)
LARGEST = float(np.finfo(F32).max)
OVERFLOWING = (ops.exp, ops.log, ops.pow_, ops.rsqrt)  # These are not clamped.
_MOVES = (ops.reshape, ops.transpose, ops.slice_, ops.tile)
_COPIES = (ops.concat, ops.gather, ops.pad)
_DEEPEST = 16
# For `x op inf`, whether it holds where x is infinite, if it holds nowhere else or everywhere else.
_AT_INFINITY = {ops.equal: True, ops.not_equal: False, ops.greater_equal: True, ops.less: False}
_MIRRORED = {ops.less: ops.greater, ops.less_equal: ops.greater_equal}
_MIRRORED |= {other: op for op, other in _MIRRORED.items()}

Guess = Callable[[Value, float], Value]


def traced(b: Recorder, x: Value, endless: float, guess: Guess, depth: int = _DEEPEST) -> Value:
    """Where the source's `x` is `endless`, in a shape that broadcasts against it.

    `guess` answers for what is not a sum, a choice or a multiple of other values.
    """
    # Along an unrolled loop, each step's test builds on the one before, and does not repeat it.
    known, known_depth = b.traces.get((x, endless, guess), (x, -1))
    if known_depth < depth:
        known = _traced_anew(b, x, endless, guess, depth)
        b.traces[x, endless, guess] = known, depth
    return known


def _traced_anew(b: Recorder, x: Value, endless: float, guess: Guess, depth: int) -> Value:
    def of(part: Value, sign: float = 1) -> Value:
        return traced(b, part, copysign(inf, endless * sign), guess, depth - 1)

    node = x.node
    if x.const is not None:
        found = x.const == endless
        return b.const(found if found.any() else False)
    if _is_unclamped(x):
        return b.apply(ops.equal, x, b.const(endless))
    if node is None or not depth:
        return guess(x, endless)
    op, first, second = node.op, node.inputs[0], node.inputs[-1]
    if op is ops.cast or (op is ops.abs_ and endless < 0):
        return b.const(False)
    if op in (ops.add, ops.sub):
        return of(first) | of(second, 1 if op is ops.add else -1)
    if op in (ops.minimum, ops.maximum):
        one, other = of(first), of(second)
        return one | other if (op is ops.maximum) == (endless > 0) else _both(one, other)
    if op in (ops.neg, ops.abs_):
        return of(first, -1) if op is ops.neg else of(first) | of(first, -1)
    if op is ops.clip:
        return of(first) if endless in node.attrs.values() else b.const(False)
    if op is ops.select:
        return _both(first, of(node.inputs[1])) | _both(~first, of(second))
    if op in (ops.mul, ops.div) and (factor := second.scalar()) and not isinf(factor):
        return of(first, factor)
    if op in _MOVES:
        inner = of(first)
        if inner.scalar() is not None:
            return b.const(inner.scalar())
        return b.apply(op, inner.broadcast_to(first.shape), **node.attrs)
    return guess(x, endless)


def is_largest(x: Value, endless: float) -> Value:
    return x >= LARGEST if endless > 0 else x <= -LARGEST


def compare_with_infinity(op: OpDef, b: Recorder, x: Value, y: Value) -> Value | None:
    """A shortcut of the builder, for each comparison."""
    if x.const is not None:
        op, x, y = _MIRRORED.get(op, op), y, x
    if x.node is None or y.const is None or not x.is_float or _is_unclamped(x):
        return None
    if (endless := y.scalar()) is None or not isinf(endless):
        return None
    if (holds := _AT_INFINITY.get(op if endless > 0 else _MIRRORED.get(op, op))) is None:
        return None
    found = traced(b, x, endless, is_largest)
    if found.const is None or found.const.any():
        b.notice("approximation", CLAMPED_INFINITY)
    if not holds:
        found = ~found if op is ops.not_equal else ~found & b.apply(ops.equal, x, x)
    return found.broadcast_to(broadcast_shapes((x.shape, y.shape)))


def _is_unclamped(x: Value) -> bool:
    """Whether an infinity reaches it as such, by copies alone."""
    pending = [x]
    for _ in range(4 * _DEEPEST):
        if not pending:
            return True
        if (node := pending.pop().node) is None or node.op in OVERFLOWING:
            continue
        if node.op not in (*_MOVES, *_COPIES):
            return False
        pending += [each for each in node.inputs if each.is_float]
    return False


def _both(first: Value, second: Value) -> Value:
    never = [each for each in (first, second) if each.scalar() is False]
    return never[0] if never else first & second
