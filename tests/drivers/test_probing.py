"""Probing, on simulated devices and on stand-ins for drivers that no profile describes."""

import json
import random
from collections import defaultdict
from contextlib import suppress

import numpy as np
import pytest

import nnconv
from nnconv.probing.calls import call_of, calls_in
from nnconv.probing.devices import AskedDevice, local_device
from nnconv.probing.examples import EXAMPLES
from nnconv.probing.fitting import fit
from nnconv.probing.profiles import mend, probe
from nnconv.probing.survey import survey
from nnconv.runtime.results import bad_data
from nnconv.spec.checks import Violation, bind, check_strictly
from nnconv.spec.drivers import Driver, Limits, load_driver
from nnconv.spec.drivers.profile import driver_of
from nnconv.spec.drivers.rules import RULES, WINDOWED
from nnconv.spec.enums import FeatureLevel, Op, OperandCode
from nnconv.spec.operations import OPERATIONS
from tests.cli.command import nnconv as command
from tests.drivers.profiles import only, written
from tests.harness import f32, onnx_model
from tests.spec import vectors

FLOAT, HALF = OperandCode.TENSOR_FLOAT32, OperandCode.TENSOR_FLOAT16
PER_CHANNEL = OperandCode.TENSOR_QUANT8_SYMM_PER_CHANNEL


@pytest.fixture(scope="module")
def conformance_calls(shared):
    """Calls that probing has never seen."""
    calls = defaultdict(list)
    for vector in vectors.read(shared / "cts" / "cases", every=3):
        for call in calls_in(vector.model):
            with suppress(Violation):
                check_strictly(*call)
                calls[call.op].append(call)
    return calls


def learned(op, takes):
    answers = survey([op], FeatureLevel.FL8, lambda calls: [*map(takes, calls)])
    return fit(op, answers[op], Limits())


def stand_in(takes, poisons=lambda call: False):
    def supported(program):
        calls = [*calls_in(program.model)]
        if any(map(poisons, calls)):
            raise bad_data("no such operand")
        return [*map(takes, calls)]

    return AskedDevice("npu", "a stand-in", [29], supported)


def test_every_operation_has_a_valid_first_example():
    for op, examples in EXAMPLES.items():
        codes = OPERATIONS[op].types
        assert any(call_of(op, code, examples[0], FeatureLevel.FL8) for code in codes), op.name


@pytest.mark.parametrize("name", ["vsi-npu", "vsi-sl"])
def test_a_probed_profile_is_safe_and_loses_little(conformance_calls, name):
    true, found = (
        load_driver(name),
        driver_of(probe(local_device(f"simulated:{name}", "auto", None))),
    )
    calls = [x for op in EXAMPLES for x in conformance_calls[op]]
    calls = [call for call in calls if check_strictly(*call) <= true.feature_level]
    assert found.api_level == true.api_level
    assert not [call for call in calls if found.takes(*call) and not true.takes(*call)]
    assert sum(found.takes(*x) for x in calls) >= 0.97 * sum(true.takes(*x) for x in calls)


def test_random_limits_are_learned_safely(conformance_calls):
    rng = random.Random(0)
    for op in EXAMPLES:
        keys = {
            "rules": (rng.choice([name for name in RULES if op in RULES[name].operations]),),
            "no_types": (rng.choice([*OperandCode]),),
            "constant": (rng.randrange(3),),
            "variable": (rng.randrange(3),),
            "min_rank": rng.randint(2, 4),
            "max_rank": rng.randint(2, 5),
            "max_inputs": rng.randint(1, 11),
            "max_window": rng.randint(1, 30) if op in WINDOWED else None,
            "distinct_inputs": True,
        }
        true = Driver("true", 33, {op: Limits(**dict(rng.sample([*keys.items()], 2)))})
        found = Driver("found", 33, {op: learned(op, lambda x, true=true: true.takes(*x)).limits})
        wrong = [x for x in conformance_calls[op] if found.takes(*x) and not true.takes(*x)]
        assert not wrong, (true.operations, found.operations)


@pytest.mark.parametrize(
    ("op", "limits"),
    [
        (Op.CONV_2D, {"max_window": 6400, "no_types": (PER_CHANNEL,), "constant": (1,)}),
        (Op.MAX_POOL_2D, {"max_window": 225, "rules": ("equal_strides",)}),
        (Op.CONCATENATION, {"max_inputs": 11, "min_rank": 3}),
        (Op.SPLIT, {"max_outputs": 37, "max_rank": 4}),
        (Op.FULLY_CONNECTED, {"variable": (1, 2)}),
        (Op.LSTM, {"no_rank_0": True, "max_inputs": 23}),
    ],
)
def test_limits_are_found_exactly(op, limits):
    true = Driver("true", 33, {op: Limits(**limits)})
    found = learned(op, lambda call: true.takes(*call))
    assert {key: getattr(found.limits, key) for key in limits} == limits
    assert found.lost == 0


def test_what_the_format_cannot_say_is_excluded_with_some_that_is_taken():
    def sides_up_to_15(call):
        return max(bind(call.op, call.inputs).filter.shape[1:3]) <= 15

    found = learned(Op.CONV_2D, sides_up_to_15)
    assert found.limits.max_window == 15 and found.lost  # 1 × 16 is refused, and 7 × 7 taken


def test_a_refusal_is_not_blamed_on_the_shape_that_it_was_asked_with():
    def no_bytes_from_floats(call):
        return call.inputs[0].type.code is not FLOAT or call.outputs[0].dtype != np.uint8

    limits = learned(Op.CAST, no_bytes_from_floats).limits
    assert FLOAT not in limits.types and HALF in limits.types and limits.max_rank is None


def test_an_operand_that_spoils_a_whole_model_costs_only_its_own_call():
    device = stand_in(lambda call: True, lambda call: call.inputs[0].type.code is HALF)
    found = fit(Op.TANH, survey([Op.TANH, Op.EXP], device.level, device.ask)[Op.TANH], Limits())
    assert found.limits == Limits(types=(FLOAT, OperandCode.TENSOR_QUANT8_ASYMM))


def test_a_device_without_int8_keeps_quantize():
    def supported(program):
        return [
            call.op in (Op.ADD, Op.QUANTIZE)
            and np.int8 not in (call.inputs[0].type.dtype, call.outputs[0].dtype)
            for call in calls_in(program.model)
        ]

    entries = probe(AskedDevice("npu", "a stand-in", [30], supported))["operations"]
    assert entries["QUANTIZE"] == {"types": ["TENSOR_FLOAT32", "TENSOR_FLOAT16"]}


def test_a_device_that_takes_nothing_is_an_error():
    with pytest.raises(nnconv.ExecutionError, match=r"takes no operation.*no such operand"):
        probe(stand_in(lambda call: True, lambda call: True))


def test_a_program_mends_a_profile():
    text = "a = Tanh(x) b = Sin(a) c = Mul(b, b) d = Exp(c) e = Concat <axis=1> (d, d) y = Exp(e)"
    program = nnconv.convert(onnx_model(text, {"x": f32(1, 500)}))
    profile = only("SIN", "EXP", "CONCATENATION", MUL={"note": "mine"})

    def takes(call):
        is_square = call.op is Op.MUL and call.inputs[0] is call.inputs[1]
        is_wide = call.op is Op.EXP and call.inputs[0].type.shape == (1, 1000)
        return not (is_square or is_wide or call.op is Op.SIN)

    mended = mend(profile, driver_of(profile, "npu"), program, stand_in(takes))
    entries = mended.profile["operations"]
    assert (entries["MUL"]["note"], entries["MUL"]["distinct_inputs"]) == ("mine", True)
    assert (entries["SIN"], entries["EXP"]) == ({"types": []}, {})
    assert "TENSOR_FLOAT32" in entries["TANH"]["types"]
    assert "no key of a profile tells 1 refused EXP from those taken" in mended.findings
    again = mend(mended.profile, driver_of(mended.profile, "npu"), program, stand_in(takes))
    assert again.profile == mended.profile


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "npu.json", only("ADD", api_level=29, RELU={"max_rank": 2}))
    probed = command(
        "drivers", "probe", "--device", "simulated:npu.json", "-o", "my.json", "--json"
    )
    report = json.loads(probed.succeeded().out)
    assert (report["file"], report["api_level"], report["operations"]) == ("my.json", 29, 2)
    found = load_driver("my.json")
    assert (found.api_level, set(found.operations)) == (29, {Op.ADD, Op.RELU})
    assert found.operations[Op.RELU].max_rank == 2
    flags = "drivers", "probe", "--backend", "bundled", "-o", "my.json", "--device"
    command(*flags, "npu").failed("no device 'npu'", "nnconv-reference")
    command(*flags, "simulated:my.json").failed("my.json is an input")
    assert load_driver("my.json") == found
