"""IF on a target that lacks it."""

import numpy as np
import pytest

from tests.harness import Refused, check, f32, onnx_model, operations

X = f32(2, 3)
CONSTANTS = {"three": np.array(3), "zero": np.array(0), "w": f32(3, 3)}
BRANCHES = """y = If(c)<
    then_branch = a() => (p) {{ {} }},
    else_branch = b() => (q) {{ {} }}>"""


def run(text, level=29, expect=None, outputs="y", **inputs):
    inputs = {name: np.asarray(x) for name, x in inputs.items()}
    return check(onnx_model(text, inputs, CONSTANTS, outputs), inputs, level, expect)


@pytest.mark.parametrize("condition", [False, True])
@pytest.mark.parametrize("level", [27, 29, 30])
def test_if_is_used_only_where_the_target_has_it(level, condition):
    text = BRANCHES.format("p = MatMul(x, w)", "q = Identity(x)")
    program = run(text, level, c=condition, x=X)
    assert ("IF" in operations(program).split()) == (level >= 30)


def test_a_driver_that_lacks_if_gets_both_branches():
    inputs = {"c": np.array(True), "x": X}
    model = onnx_model(BRANCHES.format("p = MatMul(x, w)", "q = Neg(x)"), inputs, CONSTANTS)
    assert "IF" not in operations(check(model, inputs, 30, driver="vsi-npu")).split()


def test_nan_in_the_other_branch_stays_there():
    run(BRANCHES.format("p = Log(x)", "q = Relu(x)"), c=False, x=X)


@pytest.mark.parametrize("index", [1, 3, 1000])
def test_an_index_that_the_condition_guards_cannot_fail(index):
    text = "c = Less(i, three) " + BRANCHES.format(
        "p = Gather(w, i)", "k = Sub(i, three) m = Min(k, zero) q = Gather(x, m)"
    )
    run(text, i=index, x=X)


@pytest.mark.parametrize(("outer", "index"), [(False, 99), (False, 1), (True, 2), (True, -99)])
def test_an_inner_branch_counts_only_within_its_outer_one(outer, index):
    inner = """d = Greater(i, zero) p = If(d)<
        then_branch = e() => (r) { r = Gather(w, i) },
        else_branch = f() => (s) { s = Neg(x) }>"""
    run(BRANCHES.format(inner, "q = Identity(x)"), c=outer, i=index, x=f32(3))


@pytest.mark.parametrize("divisor", [0, 2])
def test_integers_stay_exact(divisor):
    text = "c = Greater(n, zero) " + BRANCHES.format("p = Div(three, n)", "q = Identity(i)")
    run(text, n=divisor, i=2**30 + 1)


def test_a_loop_is_not_run_where_it_is_not_meant_to():
    loop = """p = Loop(n, , x)<body = g(int64 i, bool e, float[2, 3] v) => (bool d, u) {
        d = Identity(e) u = Tanh(v) }>"""
    text = BRANCHES.format(loop, "q = Neg(x)")
    run(text, expect=Refused("IF needs API level 30"), c=True, n=2, x=X)
