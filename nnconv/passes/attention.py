"""The guard that PyTorch puts after an attention's softmax."""

from math import inf

import numpy as np

from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Node
from nnconv.ir.types import F32
from nnconv.ir.value import Value
from nnconv.passes.context import RuleContext

_DEEPEST = 16
_KEEP_INFINITY = (ops.reshape, ops.transpose, ops.slice_, ops.tile)


def softmax_guard(ctx: RuleContext, condition: Value, fill: Value, weights: Value) -> Value | None:
    """Where(IsNaN(s), 0, s) zeroes the rows that a mask of -inf hides altogether.

    NNAPI's ADD clamps -inf, so such rows come out even and not NaN. The mask tells which they are.
    """
    if not (softmax := guarded_softmax(condition, fill, weights)):
        return None
    b, scores = ctx.b, softmax.inputs[0]
    axis = softmax.attrs["axis"] - scores.rank
    visible = visible_rows(b, scores, axis)
    if visible.scalar() != 1 and not scores.made_by(ops.add):
        weights = b.softmax(b.maximum(scores, float(np.finfo(F32).min)), axis)
    return weights * visible


def guarded_softmax(condition: Value, fill: Value, weights: Value) -> Node | None:
    """The softmax whose NaNs a select with these operands turns into zeros."""
    test, softmax = condition.made_by(ops.not_equal), weights.made_by(ops.softmax)
    return softmax if test and set(test.inputs) == {weights} and fill.scalar() == 0 else None


def visible_rows(b: Builder, scores: Value, axis: int) -> Value:
    """0 for each row that is all -inf, and 1 for any other. `axis` counts from the back."""
    hidden = _is_minus_infinity(b, scores, _DEEPEST)
    return (~(b.all(hidden, axis) if hidden.rank >= -axis else hidden)).astype(F32)


def _is_minus_infinity(b: Builder, x: Value, depth: int) -> Value:
    """Where the source has -inf, in a shape that broadcasts against `x`."""
    node = x.node
    if x.const is not None:
        found = np.isneginf(x.const)
        return b.const(found if found.any() else False)
    if node is None or not depth:
        return b.equal(x, -inf)
    if node.op in (ops.add, ops.minimum, ops.maximum):
        first, second = (_is_minus_infinity(b, part, depth - 1) for part in node.inputs)
        return _both(first, second) if node.op is ops.maximum else first | second
    if node.op is ops.sub or (node.op is ops.clip and node.attrs["low"] == -inf):
        return _is_minus_infinity(b, node.inputs[0], depth - 1)
    if node.op is ops.select:
        condition, *choices = node.inputs
        chosen, other = (_is_minus_infinity(b, part, depth - 1) for part in choices)
        return _both(condition, chosen) | _both(~condition, other)
    if node.op in (ops.mul, ops.div) and (node.inputs[1].scalar() or 0) > 0:
        return _is_minus_infinity(b, node.inputs[0], depth - 1)
    if node.op in _KEEP_INFINITY:
        inner = _is_minus_infinity(b, node.inputs[0], depth - 1)
        if inner.scalar() is not None:
            return b.const(inner.scalar())
        return b.apply(node.op, inner.broadcast_to(node.inputs[0].shape), **node.attrs)
    if node.op in (ops.concat, ops.gather, ops.pad, ops.log):
        return b.equal(x, -inf)
    return b.const(False)


def _both(condition: Value, flags: Value) -> Value:
    return flags if flags.scalar() is False else condition & flags
