"""No operator sees the padding: onnxruntime gives the same, at counts from 0 to the bound."""

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as failures

import nnconv
from tests.frontends.bounded.steps import ROWS, STEPS, chain, feed
from tests.harness import assert_close, open_session, run_source

SOURCE_FAILS = (failures.Fail, failures.InvalidArgument, failures.RuntimeException)


def compare(steps, level, seed):
    """How many of the counts onnxruntime has a result for."""
    model, compared = chain(steps), 0
    expected = {}
    for count in (0, 1, 2, 4, ROWS):
        try:
            expected[count] = run_source(model, feed(count, seed))
        except SOURCE_FAILS:
            continue
    if not expected:
        return 0
    with open_session(nnconv.convert(model, api_level=level)) as session:
        for count, arrays in expected.items():
            assert_close(list(session.run(feed(count, seed)).values()), arrays, 1e-4)
            compared += 1
    return compared


@pytest.mark.parametrize("step", STEPS)
def test_each_operator_along_the_count_and_across_it(step):
    assert compare([(step, 0)], 29, 0) >= 2
    assert compare([(step, 1)], 33, 1) >= 2


@pytest.mark.parametrize(
    "seed", [*range(40), *[pytest.param(n, marks=pytest.mark.slow) for n in range(40, 400)]]
)
def test_random_operators(seed):
    random = np.random.default_rng(seed)
    while True:
        steps = [(STEPS[random.integers(len(STEPS))], int(random.integers(2))) for _ in range(3)]
        if compare(steps, (29, 33)[seed % 2], seed):
            break
