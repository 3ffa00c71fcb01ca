from operator import eq, ge, gt, le, lt, ne

import numpy as np
import pytest

import nnconv
from tests.frontends.onnx.classical_models import (
    TESTS,
    features,
    ml_model,
    trees_by_ids,
    trees_by_position,
)
from tests.harness import Refused, check, open_session

X = features(0)
COMPARISONS = dict(zip(TESTS, [le, lt, ge, gt, eq, ne], strict=True))


def run(model, x):
    with open_session(nnconv.convert(model)) as session:
        return list(session.run({"x": x}).values())


def stump(x, mode="BRANCH_LEQ", **changes):
    """Gives 1 where the first feature passes the test."""
    tables = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [5, 8, 2],
        "nodes_modes": [mode, "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [0.5, 0.0, 0.0],
        "nodes_truenodeids": [8, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0],
        "target_nodeids": [8],
        "target_ids": [0],
        "target_weights": [1.0],
    }
    return ml_model("TreeEnsembleRegressor", x, n_targets=1, **tables | changes)


@pytest.mark.parametrize("level", [29, 33])
@pytest.mark.parametrize("tests", [*[[test] for test in TESTS], TESTS], ids="+".join)
def test_each_test_is_exact_at_its_threshold_and_routes_missing_values(tests, level):
    trees = trees_by_ids(1, "target", lambda tree: [0], tests=tests)
    check(ml_model("TreeEnsembleRegressor", X, n_targets=1, **trees), {"x": X}, level)


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("targets", [lambda tree: [tree % 3], lambda tree: [tree % 2, 2]])
def test_a_regressor_aggregates_its_targets(aggregate, targets, rows):
    x, trees = X[:rows], trees_by_ids(2, "target", targets)
    settings = {"n_targets": 3, "aggregate_function": aggregate, "base_values": [1.0, 2.0, 3.0]}
    check(ml_model("TreeEnsembleRegressor", x, **settings, **trees), {"x": x})


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC"])
@pytest.mark.parametrize("low", [0.0, -0.2])
@pytest.mark.parametrize(
    ("scored", "base"), [([0], None), ([0], [0.05]), ([1], None), ([0, 1], None), ([0, 1, 2], None)]
)
def test_a_classifier_gives_labels_and_scores(scored, base, low, transform):
    labels, trees = (
        [4, 7, 9][: max(len(scored), 2)],
        trees_by_ids(3, "class", lambda _: scored, low),
    )
    settings = {"classlabels_int64s": labels, "post_transform": transform, "base_values": base}
    check(ml_model("TreeEnsembleClassifier", X, "y p", **settings, **trees), {"x": X})


def test_a_form_that_runtimes_disagree_on_is_refused():
    trees = trees_by_ids(3, "class", lambda _: [0, 1]) | {"base_values": [0.1, 0.2]}
    model = ml_model("TreeEnsembleClassifier", X, "y p", classlabels_int64s=[0, 1], **trees)
    check(model, {"x": X}, expect=Refused("of two classes"))


@pytest.mark.parametrize(("aggregate", "transform"), [(0, 0), (1, 3), (2, 0), (3, 0), (0, 4)])
def test_opset_5_has_sets_and_separate_leaves(aggregate, transform):
    x = np.floor(X)
    settings = {"aggregate_function": aggregate, "post_transform": transform}
    trees = trees_by_position(aggregate, targets=1 if transform == 4 else 2)
    check(ml_model("TreeEnsemble", x, version=5, **settings, **trees), {"x": x})


def test_opset_5_numbers_softmax_1_and_logistic_2():
    """So says the specification. onnxruntime has them the other way round."""
    trees = trees_by_position(0, targets=2)
    raw, softmax, logistic = (
        run(ml_model("TreeEnsemble", X, version=5, post_transform=code, **trees), X)[0]
        for code in range(3)
    )
    np.testing.assert_allclose(softmax, np.exp(raw) / np.exp(raw).sum(1, keepdims=True), 1e-5)
    np.testing.assert_allclose(logistic, 1 / (1 + np.exp(-raw)), 1e-5)


@pytest.mark.parametrize("threshold", [0.1, 0.7, -0.1, 0.0, 1e300])
@pytest.mark.parametrize("test", TESTS)
def test_a_double_threshold_is_not_rounded_to_the_nearest_float(test, threshold):
    near = np.float32(min(threshold, 3e38))
    x = np.array([[near], [near + abs(near) * 1e-7 + 1e-30], [near - abs(near) * 1e-7 - 1e-30]])
    x = x.astype(np.float32).astype(float)
    tables = {"nodes_values": None, "nodes_values_as_tensor": np.array([threshold, 0, 0])}
    (passed,) = run(stump(x, f"BRANCH_{test}", **tables), x)
    np.testing.assert_array_equal(passed, COMPARISONS[test](x, threshold))


@pytest.mark.parametrize("options", [{"quantize": "float16"}, {"quantize": "uint8"}], ids=str)
def test_quantizing_leaves_the_comparisons_exact(options):
    x = np.float32([[0.4999], [0.5], [0.5001], [9]])
    samples = {"calibration": [{"x": x}]} if options["quantize"] == "uint8" else {}
    with open_session(nnconv.convert(stump(x), **options, **samples)) as session:
        np.testing.assert_allclose(session.run({"x": x})["y"][:, 0], [1, 1, 0, 0], atol=0.01)


def test_integer_features_and_a_tree_that_is_one_leaf():
    x = np.array([[0], [1]])
    assert run(stump(x), x)[0].tolist() == [[1], [0]]
    lone = {f"nodes_{name}ids": [0] for name in ("tree", "feature", "truenode", "falsenode")}
    lone |= {"nodes_nodeids": [8], "nodes_modes": ["LEAF"], "nodes_values": [0.0]}
    assert run(stump(x, **lone), x)[0].tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"nodes_truenodeids": [5, 0, 0]}, "has a cycle"),
        (
            {
                "nodes_modes": ["BRANCH_LT"] * 3,
                "nodes_truenodeids": [8, 2, 8],
                "nodes_falsenodeids": [8, 2, 8],
            },
            "has a cycle",
        ),
        ({"nodes_falsenodeids": [3, 0, 0]}, "tree 0 has no node 3"),
        ({"target_treeids": [1]}, "tree 1 has no node 8"),
        ({"nodes_nodeids": [5, 8, 8]}, "the same id"),
        ({"nodes_featureids": [3, 0, 0]}, "not among the input's 3"),
        ({"nodes_featureids": [0, 0]}, "nodes_featureids has 2 entries"),
        ({"nodes_modes": ["BRANCH_ODD", "LEAF", "LEAF"]}, "a known mode"),
        ({"target_ids": [1]}, "not among its 1"),
    ],
)
def test_a_broken_tree_is_the_models_fault(changes, cause):
    with pytest.raises(nnconv.ModelError, match=cause):
        nnconv.convert(stump(X, **changes))


@pytest.mark.parametrize(
    ("name", "cause"), [("nodes_truenodeids", "no node 99"), ("tree_roots", "no node 99")]
)
def test_a_broken_tree_of_opset_5_is_the_models_fault(name, cause):
    trees = trees_by_position(0, targets=2)
    trees[name][0] = 99
    with pytest.raises(nnconv.ModelError, match=cause):
        nnconv.convert(ml_model("TreeEnsemble", X, version=5, **trees))
    trees[name][0] = trees["nodes_falsenodeids"][1] = 0
    with pytest.raises(nnconv.ModelError, match="has a cycle"):
        nnconv.convert(ml_model("TreeEnsemble", X, version=5, **trees))
