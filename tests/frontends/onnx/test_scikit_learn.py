"""Default skl2onnx exports, against scikit-learn's own predictions."""

import numpy as np
import pytest
import skl2onnx
from sklearn import (
    datasets,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    pipeline,
    preprocessing,
    svm,
)

import nnconv
from tests.harness import open_session

TRAINED, TESTED = 300, 1000
X, CLASSES = datasets.make_classification(
    TRAINED + TESTED, 8, n_informative=6, n_classes=4, flip_y=0.1, random_state=0
)
X = X.astype(np.float32)
HOLES = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.float32(np.nan), X)
NAMES = np.array(["heron", "émeu", "auk", "wren"])[CLASSES]
IMPUTING = impute.SimpleImputer(), preprocessing.StandardScaler(), linear_model.LogisticRegression()
MODELS = {
    "forest": (ensemble.RandomForestClassifier(100, max_depth=12, random_state=0), X, NAMES),
    # Ten votes of 1/20 come to more than a half if they are added in float32.
    "forest with ties": (ensemble.RandomForestClassifier(20, random_state=0), X, CLASSES % 2),
    "boosting": (ensemble.GradientBoostingClassifier(random_state=0), X, CLASSES % 2 * 5 + 2),
    "svc": (svm.SVC(), X, CLASSES),
    "imputer": (pipeline.make_pipeline(*IMPUTING), HOLES, NAMES),
    "neighbours": (neighbors.KNeighborsClassifier(), X, NAMES),
    "labels in a tensor": (naive_bayes.GaussianNB(), X, NAMES),
}


@pytest.mark.filterwarnings("ignore:Attribute `prob._` was deprecated")
@pytest.mark.parametrize("name", MODELS)
def test_labels_and_probabilities_are_scikit_learns(name):
    estimator, x, y = MODELS[name]
    estimator.fit(x[:TRAINED], y[:TRAINED])
    model, rows = skl2onnx.to_onnx(estimator, x[:1]), x[TRAINED:]
    program = nnconv.convert(model, input_shapes={"X": rows.shape})
    with open_session(program) as session:
        predicted, scores = session.run({"X": rows}).values()
    labels = np.array(program.metadata["labels.txt"].decode().splitlines())
    assert labels.tolist() == list(map(str, estimator.classes_))
    predicted = labels[predicted] if y.dtype.kind == "U" else predicted
    np.testing.assert_array_equal(predicted, estimator.predict(rows))
    if hasattr(estimator, "predict_proba"):
        np.testing.assert_allclose(scores, estimator.predict_proba(rows), atol=1e-5)
    assert any("tied vote" in notice.text for notice in program.notices) == ("ties" in name)
    if "ties" not in name:
        report = nnconv.verify(model, program, {"X": rows}, by_layer=True)
        assert report.ok, str(report)


def test_neighbours_may_be_more_than_a_loop_unrolls():
    points = np.random.default_rng(0).normal(size=(5000, 8)).astype(np.float32)
    estimator = neighbors.KNeighborsRegressor().fit(points, points[:, 0])
    with open_session(nnconv.convert(skl2onnx.to_onnx(estimator, X[:1]))) as session:
        (predicted,) = session.run({"X": X[:1]}).values()
    np.testing.assert_allclose(predicted[0], estimator.predict(X[:1]), atol=1e-5)
