import numpy as np
import pytest

import nnconv
from nnconv.ir.builder import Builder
from nnconv.ir.types import F32, U8, Quant
from tests.harness import onnx_model, open_session

X = {"x": np.array([0, 2], F32)}


def run_formula(formula):
    program = nnconv.convert(onnx_model("y = custom.F(x)", X), custom_ops={"F": formula})
    with open_session(program) as session:
        return session.run(X)["y"].tolist()


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda b, x: x + (x == 0), [1, 2]),
        (lambda b, x: x + (x != 0), [0, 3]),
        (lambda b, x: (x > 1) * x - (x == x * 2), [-1, 2]),
        (lambda b, x: x + (np.array([1, 2], F32) == x), [0, 3]),
        (lambda b, x: b.snap(x + 0.3, Quant.of(U8, 0.5)), [0.5, 2.5]),
    ],
)
def test_a_formula_computes_as_numpy_does(formula, expected):
    assert run_formula(formula) == expected


def test_a_formula_cannot_branch_on_a_tensor():
    with pytest.raises(nnconv.NnconvError, match="no truth value"):
        run_formula(lambda b, x: x if x == 0 else -x)


def test_a_tensor_is_not_equal_to_what_is_no_number():
    x = Builder().input((2,), F32)
    assert None not in [x]
    assert x in {x}


def test_nodes_whose_attributes_differ_in_name_are_not_shared():
    b = Builder()
    x = b.input((2,), F32)
    clip = b.clip(x, 0, 1).node.op
    assert b.apply(clip, x, low=0.0, high=1.0) is not b.apply(clip, x, high=0.0, low=1.0)
