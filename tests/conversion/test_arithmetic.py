"""At the edges of arithmetic, a program gives the right number or an error."""

from contextlib import suppress

import numpy as np
import pytest

import nnconv
from tests.edge_graphs import EdgeGraph
from tests.harness import LEVELS, assert_close, onnx_model, open_session, operations, run_source


def result(text, inputs, constants=None, level=30):
    with open_session(nnconv.convert(onnx_model(text, inputs, constants), api_level=level)) as each:
        return each.run(inputs)["y"].tolist()


@pytest.mark.parametrize("level", [29, 30])
def test_a_test_for_a_sign_is_no_test_of_an_index(level):
    text, zero = "p = Mul(a, b) y = Less(p, zero)", {"zero": np.int64(0)}
    with pytest.raises(nnconv.InputError, match="'a'"):
        result(text, {"a": np.int64([50000, 100000]), "b": np.int64([50000, -30000])}, zero, level)
    assert result(text, {"a": np.int64([5, 10]), "b": np.int64([5, -3])}, zero, level) == [0, 1]


@pytest.mark.parametrize("level", [29, 30])
def test_a_negative_alpha(level):
    x, curve = {"x": np.float32([-2, 2])}, [0.5 * (1 - np.exp(-2)), 2]
    assert result("y = Elu<alpha=-0.5>(x)", x, level=level) == pytest.approx(curve)
    selu = result("y = Selu<alpha=-0.5, gamma=3.0>(x)", x, level=level)
    assert selu == pytest.approx(np.multiply(curve, 3))


@pytest.mark.parametrize("level", LEVELS)
def test_a_quotient_before_a_step_is_exact(level):
    constants = {"ones": np.ones((2, 1), np.float32), "n": np.float32(41)}
    text = "s = MatMul(x, ones) q = Div(s, n) y = Floor(q)"
    assert result(text, {"x": np.float32([[41, 0]])}, constants, level) == [[1]]
    text = "q = Div(x, n) y = Ceil(q)"
    assert result(text, {"x": np.float32([-41, -82])}, constants, level) == [-1, -2]


def test_a_division_with_no_step_behind_it_still_joins_its_layer():
    constants = {"ones": np.ones((2, 1), np.float32), "n": np.float32(41)}
    model = onnx_model("s = MatMul(x, ones) y = Div(s, n)", {"x": np.float32([[41, 0]])}, constants)
    assert operations(nnconv.convert(model)) == "FULLY_CONNECTED"


@pytest.mark.parametrize("level", [29, 33])
def test_a_power_of_integers_is_exact_or_an_error(level):
    def power(a, b):
        return result("y = Pow(a, b)", {"a": np.int64(a), "b": np.int64(b)}, level=level)

    assert power([3, -10, 2, 4000], [15, 7, 23, 2]) == [3**15, -(10**7), 2**23, 4000**2]
    with pytest.raises(nnconv.InputError, match=r"'y' reach 2\^24"):
        power([3], [17])


@pytest.mark.parametrize("op, expected", [("Equal", [0, 0, 1]), ("Less", [1, 0, 0])])
def test_a_constant_beyond_32_bits(op, expected):
    a, c = np.int64([2**31 - 1, -(2**31), 5]), np.int64([4294967297, -(2**40), 5])
    assert result(f"y = {op}(a, c)", {"a": a}, {"c": c}) == expected


@pytest.mark.parametrize("test", ["y = Equal(s, k)", "h = Mul(s, half) y = IsInf(h)"])
def test_an_infinity_is_found_behind_arithmetic(test):
    constants = {
        "mask": np.float32([-np.inf, 0]),
        "k": np.float32(-np.inf),
        "half": np.float32(0.5),
    }
    assert result(f"s = Add(x, mask) {test}", {"x": np.float32([1, 2])}, constants) == [True, False]


def test_a_test_for_infinity_at_each_step_adds_only_a_few_operations():
    steps = [
        f"m{i} = Max(s{i}, x) c{i} = IsInf(m{i}) a{i} = Add(m{i}, x) "
        f"s{i + 1} = Where(c{i}, m{i}, a{i})"
        for i in range(40)
    ]
    inputs = {"x": np.float32([1, -np.inf]), "s0": np.float32([0, 3])}
    model = onnx_model(" ".join(steps), inputs, outputs="c39")
    assert len(nnconv.convert(model).model.operations) < 40 * 25


def test_a_mask_of_the_lowest_float_is_not_infinite():
    constants = {"lowest": np.finfo(np.float32).min, "k": np.float32(-np.inf)}
    text = "m = Mul(x, lowest) y = Equal(m, k)"
    assert result(text, {"x": np.float32([1, 0])}, constants) == [False, False]


@pytest.mark.parametrize(
    "kind, level, least",
    [
        ("attributes", 27, 20),
        ("attributes", 30, 60),
        ("integers", 29, 30),
        ("integers", 33, 30),
        ("steps", 27, 25),
        ("steps", 29, 60),
        ("infinities", 29, 60),
    ],
)
def test_random_graphs_are_right_or_say_why_not(kind, level, least):
    right = 0
    for seed in range(60):
        graph = EdgeGraph(kind, seed)
        expected = run_source(graph.model, graph.inputs)
        with suppress(nnconv.UnsupportedError, nnconv.InputError):
            with open_session(nnconv.convert(graph.model, api_level=level)) as session:
                actual = list(session.run(graph.inputs).values())
            assert_close(actual, expected, tolerance=1e-4 * (kind == "attributes"))
            right += 1
    assert right >= least
