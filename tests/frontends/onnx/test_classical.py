import numpy as np
import pytest

from tests.frontends.onnx.classical_models import ml_model
from tests.harness import Refused, check, f32, onnx_model

X = f32(8, 2)
HOLES = np.float32([[1, np.nan, -1], [np.nan, 2.7, -2.5]])
CODES = np.array([[3, -1, 7], [0, 3, 5]])


def numbers(count, **bounds):
    return f32(count, **bounds).tolist()


def row(op_type, x, outputs="y", **attributes):
    return pytest.param(ml_model(op_type, x, outputs, **attributes), x, id=op_type)


def svc(classes, kernel="RBF", chances=False, **changes):
    pairs = classes * (classes - 1) // 2
    attributes = {
        "classlabels_ints": [4, 7, 9, 2][:classes],
        "vectors_per_class": [1, 3, 2, 2][:classes],
        "kernel_type": kernel,
        "kernel_params": [0.5, 0.3, 3.0],
        "rho": numbers(pairs, low=-0.2, high=0.2),
    }
    vectors = sum(attributes["vectors_per_class"])
    attributes["support_vectors"] = numbers(2 * vectors)
    attributes["coefficients"] = numbers(vectors * (classes - 1))
    if chances:
        attributes |= {"prob_a": numbers(pairs, low=-6, high=-1), "prob_b": numbers(pairs)}
    return row("SVMClassifier", X, "y p", **attributes | changes)


LINE = {"coefficients": [1.0, -2.0], "intercepts": [0.1]}
SMALL_PLANES = {"coefficients": numbers(6, low=-0.1, high=0.1), "intercepts": [0.5, 0.45, 0.55]}
SUPPORTS = {"n_supports": 3, "support_vectors": numbers(6), "kernel_params": [0.5, 0.0, 0.0]}
ROWS = [
    row("Imputer", HOLES, imputed_value_floats=[4.0, 5, 6], replaced_value_float=np.nan),
    row("Imputer", X.round(), imputed_value_floats=[9.0]),
    row("Imputer", CODES, imputed_value_int64s=[1, 2, 4], replaced_value_int64=3),
    row("OneHotEncoder", CODES, cats_int64s=[3, 0, -1]),
    row("OneHotEncoder", np.nan_to_num(HOLES), cats_int64s=[2, -2, 0]),
    row("LabelEncoder", CODES, keys_int64s=[7, 2**40, 3], values_floats=[0.5, 1.5, 2.5]),
    row("LabelEncoder", CODES, keys_int64s=[0, 3], values_int64s=[8, 9], default_int64=42),
    row("LabelEncoder", HOLES, version=4, keys_floats=[np.nan, -1.0], values_int64s=[5, 6]),
    row(
        "LabelEncoder",
        CODES,
        version=4,
        keys_tensor=np.array([5, 3]),
        values_tensor=np.float32([1, 2]),
        default_tensor=np.float32([9]),
    ),
    row("FeatureVectorizer", CODES, inputdimensions=[5]),
    row("FeatureVectorizer", X, inputdimensions=[1]),
    *[
        row("LinearClassifier", X, "y p", classlabels_ints=[4, 9], post_transform=name, **LINE)
        for name in ("NONE", "LOGISTIC")
    ],
    *[
        row("LinearRegressor", X, targets=3, post_transform=name, **SMALL_PLANES)
        for name in ("SOFTMAX", "SOFTMAX_ZERO", "PROBIT")
    ],
    *[svc(3, kernel) for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")],
    *[svc(classes, chances=True) for classes in (2, 3, 4)],
    svc(2),
    svc(2, post_transform="LOGISTIC"),
    svc(3, vectors_per_class=None, support_vectors=None, coefficients=numbers(6)),
    row("SVMRegressor", X, coefficients=[1.0, -2.0], rho=[0.5], kernel_params=[0.0, 0, 0]),
    *[
        row(
            "SVMRegressor",
            X,
            kernel_type="RBF",
            coefficients=numbers(3),
            rho=[0.1],
            one_class=flag,
            **SUPPORTS,
        )
        for flag in (0, 1)
    ],
]


@pytest.mark.parametrize(("model", "x"), ROWS)
def test_an_operator_agrees_with_onnxruntime(model, x):
    check(model, {"x": x}, tolerance=1e-4)


@pytest.mark.parametrize("spread", [1, 300])
def test_a_radial_kernel_keeps_its_digits_far_from_the_origin(spread):
    vectors = f32(8, 2) * spread + 1000
    x = vectors + f32(8, 2)[::-1] / 4
    settings = {"kernel_type": "RBF", "kernel_params": [1.0, 0, 0], "n_supports": 8, "rho": [0.0]}
    tables = {"support_vectors": vectors.ravel().tolist(), "coefficients": numbers(8)}
    check(ml_model("SVMRegressor", x, **settings, **tables), {"x": x})


def test_distances_to_points():
    text = 'y = com.microsoft.CDist <metric = "euclidean"> (x, p)'
    check(onnx_model(text, {"x": X}, {"p": f32(5, 2)}), {"x": X}, tolerance=1e-4)


def test_strings_that_are_computed_on_are_refused():
    model = ml_model("LinearClassifier", X, "label p", classlabels_strings=["1", "2"], **LINE)
    model.graph.node.extend(onnx_model("y = Cast <to = 1> (label)", {}).graph.node)
    model.graph.output[0].name = "y"
    check(model, {"x": X}, expect=Refused("strings can only be class labels"))
