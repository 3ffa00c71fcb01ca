"""The two ways in which ONNX's attributes describe trees, read and checked."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nnconv.errors import ModelError
from nnconv.frontends.onnx.operators.classical.forest import Forest, Test
from nnconv.ir.types import BOOL, I64, Array

Attributes = Mapping[str, Any]
_LEAF = -1
_TESTS = {"LEAF": _LEAF} | {f"BRANCH_{test.name}": test for test in Test if test != Test.MEMBER}
_OF_NODES = "falsenodeids featureids hitrates missing_value_tracks_true modes truenodeids"
BY_POSITION = [
    *[f"nodes_{name}" for name in f"{_OF_NODES} splits trueleafs falseleafs".split()],
    *["leaf_targetids", "leaf_weights", "membership_values", "tree_roots"],
]


def attributes_by_ids(kind: str) -> list[str]:
    floats = ["base_values", "nodes_hitrates", "nodes_values", f"{kind}_weights"]
    return [
        *[f"nodes_{name}" for name in f"{_OF_NODES} nodeids treeids".split()],
        *[f"{kind}_{name}" for name in ("ids", "nodeids", "treeids")],
        *[name + form for name in floats for form in ("", "_as_tensor")],
    ]


class Votes(NamedTuple):
    """What leaves add to targets. A leaf may have several entries, or none."""

    leaves: Array
    targets: Array
    weights: Array
    leaf_count: int


def numbers(attributes: Attributes, name: str) -> Array:
    """Floats are a list, or from opset 3 on, may be a tensor of doubles."""
    return np.asarray(attributes.get(f"{name}_as_tensor", attributes.get(name, ())), float).ravel()


def _columns(attributes: Attributes, prefix: str, names: str, length: int) -> list[Array]:
    columns = [np.asarray(attributes.get(prefix + name, ()), I64).ravel() for name in names.split()]
    for name, column in zip(names.split(), columns, strict=True):
        if column.size != length:
            raise ModelError(f"{prefix + name} has {column.size:,} entries, and not {length:,}")
    return columns


def _if_missing(attributes: Attributes, length: int) -> Array:
    if not attributes.get("nodes_missing_value_tracks_true"):
        return np.zeros(length, BOOL)
    return _columns(attributes, "nodes_", "missing_value_tracks_true", length)[0] != 0


def read_by_ids(attributes: Attributes, kind: str) -> tuple[Forest, Votes]:
    """Before opset 5, a node has an id within its tree. `kind` is "class" or "target"."""
    thresholds, weights = (
        numbers(attributes, "nodes_values"),
        numbers(attributes, f"{kind}_weights"),
    )
    count, modes = thresholds.size, attributes.get("nodes_modes", ())
    if not count or len(modes) != count or not _TESTS.keys() >= set(modes):
        raise ModelError(f"nodes_modes must give a known mode for each of {count:,} nodes")
    tests = np.array([_TESTS[mode] for mode in modes])
    names = "treeids nodeids featureids truenodeids falsenodeids"
    trees, ids, features, if_true, if_false = _columns(attributes, "nodes_", names, count)
    *voters, targets = _columns(attributes, f"{kind}_", "treeids nodeids ids", weights.size)

    is_branch = tests != _LEAF
    renamed = np.where(is_branch, np.cumsum(is_branch) - 1, -np.cumsum(~is_branch))
    keys, first = np.unique(_keys(trees, ids), return_index=True)
    if keys.size < count:
        raise ModelError("two nodes of one tree have the same id")

    def find(in_trees: Array, wanted: Array) -> Array:
        sought = _keys(in_trees, wanted)
        places = np.searchsorted(keys, sought).clip(max=count - 1)
        if (missing := np.flatnonzero(keys[places] != sought)).size:
            raise ModelError(f"tree {in_trees[missing[0]]} has no node {wanted[missing[0]]}")
        return renamed[first[places]]

    forest = Forest(
        renamed[np.sort(np.unique(trees, return_index=True)[1])],
        tests[is_branch],
        features[is_branch],
        thresholds[is_branch],
        find(trees[is_branch], if_true[is_branch]),
        find(trees[is_branch], if_false[is_branch]),
        _if_missing(attributes, count)[is_branch],
    )
    leaves = ~find(*voters)
    counted = leaves >= 0  # a weight on a branch has no effect
    return forest, Votes(leaves[counted], targets[counted], weights[counted], (~is_branch).sum())


def _keys(trees: Array, ids: Array) -> Array:
    if max(np.abs(trees).max(initial=0), np.abs(ids).max(initial=0)) >= 2**31:
        raise ModelError("the id of a tree or node does not fit in 32 bits")
    return (trees << 32) + ids


def read_by_position(attributes: Attributes) -> tuple[Forest, Votes]:
    """From opset 5, branches and leaves are two lists, and are named by their places in them."""
    thresholds, weights = numbers(attributes, "nodes_splits"), numbers(attributes, "leaf_weights")
    count, roots = thresholds.size, np.array(attributes.get("tree_roots", ()), I64)
    names = "modes featureids truenodeids trueleafs falsenodeids falseleafs"
    tests, features, *children = _columns(attributes, "nodes_", names, count)
    (targets,) = _columns(attributes, "leaf_", "targetids", weights.size)
    if not roots.size or not np.isin(tests, list(Test)).all():
        raise ModelError("it has no tree, or a node of an unknown mode")

    def find(places: Array, is_leaf: Array) -> Array:
        sizes = np.where(is_leaf, weights.size, count)
        if (missing := np.flatnonzero((places < 0) | (places >= sizes))).size:
            kind = "leaf" if is_leaf[missing[0]] else "node"
            raise ModelError(f"it has no {kind} {places[missing[0]]}")
        return np.where(is_leaf, ~places, places)

    forest = Forest(
        find(roots, 0 * roots),
        tests,
        features,
        thresholds,
        find(*children[:2]),
        find(*children[2:]),
        _if_missing(attributes, count),
        _members(numbers(attributes, "membership_values"), np.flatnonzero(tests == Test.MEMBER)),
    )
    return forest, Votes(np.arange(weights.size), targets, weights, weights.size)


def _members(values: Array, branches: Array) -> dict[int, Array]:
    """NaN ends each set."""
    sets = [part[~np.isnan(part)] for part in np.split(values, np.flatnonzero(np.isnan(values)))]
    if len(sets) < branches.size:
        raise ModelError(f"it has {len(sets)} sets of members for {branches.size} nodes")
    return dict(zip(branches.tolist(), sets, strict=False))
