"""The guard that PyTorch puts after an attention's softmax."""

from functools import partial
from math import inf

import numpy as np

from nnconv.ir import ops
from nnconv.ir.builder import Builder
from nnconv.ir.graph import Node
from nnconv.ir.infinities import traced
from nnconv.ir.types import F32
from nnconv.ir.value import Value
from nnconv.passes.context import RuleContext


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
    hidden = traced(b, scores, -inf, partial(_by_a_mask, b))
    return (~(b.all(hidden, axis) if hidden.rank >= -axis else hidden)).astype(F32)


def _by_a_mask(b: Builder, x: Value, endless: float) -> Value:
    """Scores themselves are never infinite."""
    return b.equal(x, endless) if x.made_by(ops.concat, ops.gather, ops.pad) else b.const(False)
