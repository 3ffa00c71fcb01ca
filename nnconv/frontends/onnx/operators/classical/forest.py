"""Decision trees as tables, and the walk down all of them at once, a level at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np

from nnconv.errors import ModelError, Refusal
from nnconv.ir.builder import Builder
from nnconv.ir.formulas.limits import require_exact
from nnconv.ir.types import F32, I32, MAX_UNROLLED_STEPS, Array
from nnconv.ir.value import Value

DEPTH_LIMIT = f"a tree is at most {MAX_UNROLLED_STEPS:,} levels deep"


class Test(IntEnum):
    """What a branch asks of its feature, by ONNX's codes."""

    LEQ, LT, GTE, GT, EQ, NEQ, MEMBER = range(7)


@dataclass(frozen=True)
class Forest:
    """Each array but `roots` has an entry for each branch.

    A root or child is the number of a branch, or `~n` for leaf n. `if_missing` says that NaN
    passes the test. `members` has the values of each branch whose test is MEMBER.
    """

    roots: Array
    tests: Array
    features: Array
    thresholds: Array
    if_true: Array
    if_false: Array
    if_missing: Array
    members: Mapping[int, Array] = field(default_factory=dict)

    def with_leaves(self, numbers: Array) -> "Forest":
        """With `numbers[n]` in place of each leaf n."""

        def renumbered(nodes: Array) -> Array:
            return np.where(nodes < 0, ~numbers[np.maximum(~nodes, 0)], nodes)

        roots, if_true, if_false = map(renumbered, (self.roots, self.if_true, self.if_false))
        return replace(self, roots=roots, if_true=if_true, if_false=if_false)

    def depth(self) -> int:
        """The most branches on a path. Each round takes away those that have no parent left."""
        children = np.stack([self.if_true, self.if_false], 1)
        parents = np.bincount(children[children >= 0], minlength=len(children))
        level, depth = np.flatnonzero(parents == 0), 0
        while level.size:
            if (depth := depth + 1) > MAX_UNROLLED_STEPS:
                raise Refusal(DEPTH_LIMIT, "one is deeper")
            below = children[level]
            below, counts = np.unique(below[below >= 0], return_counts=True)
            parents[below] -= counts
            level = below[parents[below] == 0]
        if parents.any():
            raise ModelError("one of its trees has a cycle")
        return depth


def leaves_reached(b: Builder, rows: Value, forest: Forest) -> Value:
    """The number of the leaf that each row ends at in each tree, as int32 [rows, trees]."""
    count, width = rows.shape
    if ((forest.features < 0) | (forest.features >= width)).any():
        raise ModelError(f"a branch tests a feature that is not among the input's {width}")
    if np.isnan(forest.thresholds[forest.tests != Test.MEMBER]).any():
        raise Refusal("a tree's thresholds are numbers", "NaN")
    forest = _with_searches(forest)
    depth = forest.depth()
    # Every test becomes `column <= threshold` or its opposite, in which NaN takes the false side.
    is_negated = np.isin(forest.tests, (Test.LT, Test.GTE))
    is_opposite = np.isin(forest.tests, (Test.LT, Test.GT))
    thresholds = _rounded_down(np.where(is_negated, -forest.thresholds, forest.thresholds))
    forms, form_of = np.unique(
        2 * is_negated + (forest.if_missing != is_opposite), return_inverse=True
    )
    table = b.concat([_columns(b, rows, *divmod(form, 2)) for form in forms] or [rows], 1)
    require_exact(rows, table.size)

    # Leaves come first in the tables, and lead to themselves.
    ends = np.concatenate([forest.roots, forest.if_true, forest.if_false])
    leaves = np.arange(~ends.min() + 1)

    def numbered(nodes: Array) -> Array:
        return np.where(nodes < 0, ~nodes, nodes + leaves.size)

    def with_leaves(of_leaves: Array, of_branches: Array, dtype: object = I32) -> Value:
        return b.const(np.concatenate([of_leaves, of_branches]), dtype)

    columns = with_leaves(0 * leaves, form_of * width + forest.features)
    limits = with_leaves(0 * leaves, thresholds, F32)
    low = with_leaves(leaves, numbered(np.where(is_opposite, forest.if_false, forest.if_true)))
    high = with_leaves(leaves, numbered(np.where(is_opposite, forest.if_true, forest.if_false)))
    row_starts = np.arange(count)[:, None] * table.shape[1]
    nodes = b.const(numbered(forest.roots)[None], I32)
    for _ in range(depth):
        values = b.gather(table.reshape(-1), b.gather(columns, nodes) + row_starts)
        is_low = values <= b.gather(limits, nodes)
        nodes = b.select(is_low, b.gather(low, nodes), b.gather(high, nodes))
    return nodes.broadcast_to((count, forest.roots.size))


def _columns(b: Builder, rows: Value, is_negated: int, missing_is_low: int) -> Value:
    columns = -rows if is_negated else rows
    return b.select(b.not_equal(rows, rows), -np.inf, columns) if missing_is_low else columns


def _rounded_down(thresholds: Array) -> Array:
    """No float32 lies between a double and this, so `<=` gives the same answer with either."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(F32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _with_searches(forest: Forest) -> Forest:
    """Each test for equality or membership becomes a binary search, of orderings alone."""
    searched = np.flatnonzero(forest.tests >= Test.EQ).tolist()
    if not searched:
        return forest
    names = "tests", "features", "thresholds", "if_true", "if_false", "if_missing"
    branches = list(zip(*[getattr(forest, name).tolist() for name in names], strict=True))

    def added(branch: tuple[float, ...]) -> int:
        branches.append(branch)
        return len(branches) - 1

    def search(
        values: Array, feature: int, hit: int, miss: int, nan_hits: bool
    ) -> tuple[float, ...]:
        if not values.size:
            return Test.LEQ, feature, np.inf, miss, hit if nan_hits else miss, False
        if values.size == 1:
            from_below = added((Test.GTE, feature, values[0], hit, miss, nan_hits))
            return Test.LEQ, feature, values[0], from_below, miss, nan_hits
        halves = np.array_split(values, 2)
        lower, upper = (added(search(half, feature, hit, miss, nan_hits)) for half in halves)
        return Test.LEQ, feature, halves[0][-1], lower, upper, nan_hits

    for at in searched:
        test, feature, threshold, if_true, if_false, if_missing = branches[at]
        values = np.unique(forest.members[at] if test == Test.MEMBER else [threshold])
        if test == Test.NEQ:
            branches[at] = search(values, feature, if_false, if_true, False)
        else:
            branches[at] = search(values, feature, if_true, if_false, if_missing)
    columns: list[Any] = [np.array(column) for column in zip(*branches, strict=True)]
    return Forest(forest.roots, *columns)
