"""Whatever a driver refuses, a program for it is whole and right, or there is no program."""

import pytest

import nnconv
from nnconv.spec.drivers import load_driver
from nnconv.spec.drivers.partitions import taken_operations
from tests.harness import assert_close, open_session, run_source
from tests.lowering.random_profiles import random_profile, write_profile
from tests.random_graphs import RandomGraph


def converts(seed, driver, tolerance=1e-4, **options):
    graph = RandomGraph(seed)
    if "quantize" in options:
        options["calibration"] = [graph.inputs]
    try:
        program = nnconv.convert(graph.model, driver=driver, **options)
    except nnconv.UnsupportedError as error:
        assert all(blocker.rule and blocker.remedy for blocker in error.blockers), seed
        return False
    if not options.get("allow_cpu"):
        assert all(taken_operations(program.model, [load_driver(driver)])), seed
    assert program.summary()["drivers"][0]["compiles"], seed
    with open_session(program) as session:
        actual = list(session.run(graph.inputs).values())
    assert_close(actual, run_source(graph.model, graph.inputs), tolerance)
    return True


def test_random_graphs_on_random_profiles(tmp_path):
    outcomes = [converts(s, write_profile(tmp_path, random_profile(s))) for s in range(150)]
    assert sum(outcomes) >= 100


def test_random_graphs_quantized_on_random_profiles(tmp_path):
    outcomes = [
        converts(s, write_profile(tmp_path, random_profile(s)), 0.06, quantize="int8")
        for s in range(1000, 1040)
    ]
    assert sum(outcomes) >= 25


def test_allow_cpu_converts_whatever_converts_with_no_driver(tmp_path):
    for seed in range(2000, 2040):
        profile = random_profile(seed) | {"api_level": 30}
        assert converts(seed, write_profile(tmp_path, profile), allow_cpu=True), seed


@pytest.mark.parametrize("driver", ["vsi-npu", "vsi-sl", "armnn", "mediatek-neuron"])
def test_random_graphs_on_real_profiles(driver):
    assert sum(converts(seed, driver) for seed in range(3000, 3040)) >= 36
