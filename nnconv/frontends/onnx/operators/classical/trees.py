"""Tree ensembles: random forests and gradient boosting."""

from functools import partial
from math import ceil, log2
from typing import Any, Literal, get_args

import numpy as np
from onnx import TensorProto

from nnconv.errors import ModelError, Refusal
from nnconv.frontends.onnx.operators.classical.forest import DEPTH_LIMIT, Forest, leaves_reached
from nnconv.frontends.onnx.operators.classical.scores import (
    Transform,
    best_label,
    both_classes,
    class_labels,
    either_label,
    feature_rows,
    regressed,
    transformed,
)
from nnconv.frontends.onnx.operators.classical.tree_tables import (
    BY_POSITION,
    Votes,
    attributes_by_ids,
    numbers,
    read_by_ids,
    read_by_position,
)
from nnconv.frontends.onnx.registry import MACHINE_LEARNING, Ints, NodeContext, imports
from nnconv.ir.builder import Builder
from nnconv.ir.recorder import check_constant_size
from nnconv.ir.types import F32, Array
from nnconv.ir.value import Value

Aggregate = Literal["AVERAGE", "SUM", "MIN", "MAX"]
_ROUNDED_FEATURES = "float64 features are rounded to float32 before trees compare them"
_TWO_CLASSES = (
    "of two classes, leaves score only class 0, with at most one base value, or all score class 1, "
    "with none"
)
_LABEL_BY_SIGN = "as in onnxruntime, the label is 1 if the second score is positive, and else 0"
_TIES = (
    "a tied vote goes to the first class, as in scikit-learn; onnxruntime's rounding gives it to "
    "the second, so verify fails on such a row"
)
_SUMMED_BITS = 23  # one short of what float32 holds, to leave room for rounding each term
imports_trees = partial(imports, domain=MACHINE_LEARNING, limits=DEPTH_LIMIT)


def _scores(
    b: Builder,
    x: Value,
    forest: Forest,
    votes: Votes,
    targets: int,
    aggregate: Aggregate,
    ctx: NodeContext,
    breaks_ties: bool = False,
) -> Value:
    """[rows, targets]. With `breaks_ties`, equal sums come out equal in any order of addition."""
    if not votes.leaf_count:
        raise ModelError("its trees have no leaf, so each has a cycle")
    if targets < 1 or ((votes.targets < 0) | (votes.targets >= targets)).any():
        raise ModelError(f"a leaf has a weight for a target that is not among its {targets}")
    if ctx.input_type(0) == TensorProto.DOUBLE:
        b.notice("approximation", _ROUNDED_FEATURES)
    if aggregate in ("MIN", "MAX"):
        return _extreme(b, feature_rows(x), forest, votes, targets, aggregate)
    total = _sum(b, feature_rows(x), forest, votes, targets, breaks_ties)
    return total / forest.roots.size if aggregate == "AVERAGE" else total


def _sum(
    b: Builder, rows: Value, forest: Forest, votes: Votes, targets: int, breaks_ties: bool
) -> Value:
    trees, owners = forest.roots.size, _target_of_each_tree(forest, votes) if targets > 1 else None
    if owners is None:
        table = _leaf_table(votes, targets, np.add, 0)
    else:
        table = _leaf_table(votes._replace(targets=0 * votes.targets), 1, np.add, 0)
    parts = _coarse_and_fine(table, trees) if breaks_ties else [table]
    weights = _looked_up(b, rows, forest, np.hstack(parts))
    if owners is None:
        sums = b.sum(weights, 1)
    else:
        check_constant_size((targets, trees))
        sums = b.dense(weights.mT, b.const(np.arange(targets)[:, None] == owners, F32))
    return b.sum(sums.reshape(-1, len(parts), targets), 1, keepdims=False)


def _extreme(
    b: Builder, rows: Value, forest: Forest, votes: Votes, targets: int, aggregate: Aggregate
) -> Value:
    """A target that no leaf reached has a weight for gets 0."""
    combine, reduce, absent = {
        "MIN": (np.minimum, b.min, float(np.finfo(F32).max)),
        "MAX": (np.maximum, b.max, float(np.finfo(F32).min)),
    }[aggregate]
    table = _leaf_table(votes, targets, combine, absent)
    found = reduce(_looked_up(b, rows, forest, table), 1, keepdims=False)
    return b.select(found == absent, 0, found) if (table == absent).any() else found


def _leaf_table(votes: Votes, targets: int, combine: np.ufunc, absent: float) -> Array:
    check_constant_size((votes.leaf_count, targets))
    table = np.full((votes.leaf_count, targets), absent, F32)
    combine.at(table, (votes.leaves, votes.targets), votes.weights.astype(F32))
    return table


def _coarse_and_fine(table: Array, trees: int) -> tuple[Array, Array]:
    """Two parts of each weight. The first lies on a grid on which float32 adds them exactly."""
    step = 2.0 ** (ceil(log2(float(np.abs(table).max()) * trees or 1)) - _SUMMED_BITS)
    coarse = (np.rint(table / step) * step).astype(F32)
    return coarse, table - coarse


def _looked_up(b: Builder, rows: Value, forest: Forest, table: Array) -> Value:
    """[rows, trees, columns], from a row of `table` for each leaf. Equal leaves become one."""
    table = np.ascontiguousarray(table, F32)
    as_bytes = table.view(f"V{table.shape[1] * table.itemsize}")[:, 0]
    _, first, merged = np.unique(as_bytes, return_index=True, return_inverse=True)
    return b.gather(b.const(table[first]), leaves_reached(b, rows, forest.with_leaves(merged)))


def _target_of_each_tree(forest: Forest, votes: Votes) -> Array | None:
    """If each tree serves one target, as in boosting, then a leaf needs only one weight."""
    if not np.array_equal(np.sort(votes.leaves), np.arange(votes.leaf_count)):
        return None
    # A branch takes the target of its true child, and ends up with that of a leaf below it.
    owners = np.concatenate([np.zeros_like(forest.tests), votes.targets[np.argsort(-votes.leaves)]])
    branches = slice(forest.tests.size)
    for _ in range(forest.depth()):
        owners[branches] = owners[forest.if_true]
    return owners[forest.roots] if (owners[branches] == owners[forest.if_false]).all() else None


def _ties_round_up(forest: Forest, votes: Votes) -> bool:
    """Whether half of a forest's whole votes, added one by one in float32, exceed a half."""
    trees = forest.roots.size
    half = np.full(trees // 2, votes.weights.max(initial=0), F32)
    return trees % 2 == 0 and 0.5 < np.cumsum(half)[-1] < 0.5 + trees * np.finfo(F32).eps


def _with_base(scores: Value, base: Array) -> Value:
    if base.size not in (0, scores.shape[1]):
        raise ModelError(f"it has {base.size} base values for {scores.shape[1]} targets")
    return scores + base if base.size else scores


@imports_trees("TreeEnsembleRegressor", also_takes=attributes_by_ids("target"))
def tree_ensemble_regressor(
    b: Builder,
    x: Value,
    *,
    ctx: NodeContext,
    n_targets: int,
    aggregate_function: Aggregate = "SUM",
    post_transform: Transform = "NONE",
    **tables: Any,
) -> Value:
    scores = _scores(b, x, *read_by_ids(tables, "target"), n_targets, aggregate_function, ctx)
    return regressed(b, _with_base(scores, numbers(tables, "base_values")), post_transform)


@imports_trees("TreeEnsembleClassifier", also_takes=attributes_by_ids("class"), limits=_TWO_CLASSES)
def tree_ensemble_classifier(
    b: Builder,
    x: Value,
    *,
    ctx: NodeContext,
    classlabels_int64s: Ints = (),
    classlabels_strings: Any = (),
    post_transform: Transform = "NONE",
    **tables: Any,
) -> tuple[Value, Value]:
    labels = class_labels(classlabels_int64s, classlabels_strings)
    (forest, votes), base = read_by_ids(tables, "class"), numbers(tables, "base_values")
    # Weights with no negative among them are a forest's shares of the vote, and often tie.
    are_shares = bool((votes.weights >= 0).all())
    threshold = 0.5 if are_shares else 0
    if len(labels) == 2 and not votes.targets.any() and base.size < 2:
        # Of two classes, exporters score only the second, and call it class 0.
        score = _with_base(_scores(b, x, forest, votes, 1, "SUM", ctx, are_shares), base)
        if are_shares and not base.size and _ties_round_up(forest, votes):
            b.notice("metadata", _TIES)
        pair = both_classes(b, score, post_transform, are_shares)
        return either_label(b, score > threshold, labels), pair
    scores = _scores(b, x, forest, votes, len(labels), "SUM", ctx, are_shares)
    if len(labels) != 2:
        scores = _with_base(scores, base)
        return best_label(b, scores, labels), transformed(b, scores, post_transform)
    if base.size or np.unique(votes.leaves[votes.targets == 1]).size < votes.leaf_count:
        raise Refusal(_TWO_CLASSES, "a form for which runtimes give different scores")
    if not votes.targets.all():
        b.notice("metadata", _LABEL_BY_SIGN)
        threshold, labels = 0, [0, 1]
    return either_label(b, scores[:, 1:] > threshold, labels), transformed(
        b, scores, post_transform
    )


@imports_trees("TreeEnsemble", also_takes=BY_POSITION)
def tree_ensemble(
    b: Builder,
    x: Value,
    *,
    ctx: NodeContext,
    n_targets: int,
    aggregate_function: Literal[0, 1, 2, 3] = 1,
    post_transform: Literal[0, 1, 2, 3, 4] = 0,
    **tables: Any,
) -> Value:
    aggregate = get_args(Aggregate)[aggregate_function]
    scores = _scores(b, x, *read_by_position(tables), n_targets, aggregate, ctx, breaks_ties=True)
    return regressed(b, scores, get_args(Transform)[post_transform])
