"""A `Driver` against the scoreboard's judge, on the operations of Android's conformance vectors."""

import importlib.util
from contextlib import suppress

import pytest

from nnconv.spec.checks import Violation, check_strictly
from nnconv.spec.drivers import bundled_drivers, load_driver
from nnconv.spec.drivers.profile import driver_of, profile_of
from nnconv.spec.drivers.rules import RULES
from nnconv.spec.enums import Op, OperandCode
from tests.spec import vectors
from tests.spec.operands import f32, operand, per_channel, u8


@pytest.fixture(scope="module")
def judge(shared):
    spec = importlib.util.spec_from_file_location("profiles", shared / "score" / "profiles.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def calls(shared):
    found = []
    for vector in vectors.read(shared / "cts" / "cases", every=2):
        model = vector.model
        for operation in model.operations:
            inputs = [model.operands[i] for i in operation.inputs]
            outputs = [model.operands[i].type for i in operation.outputs]
            if not vector.fields["expect_failure"]:
                found.append((model, operation, (operation.code, inputs, outputs)))
    return found


@pytest.mark.parametrize("name", bundled_drivers())
def test_verdicts_are_the_judges(judge, calls, name):
    driver, profile, verdicts = load_driver(name), judge.load(name), []
    for model, operation, call in calls:
        with suppress(Violation):
            check_strictly(*call)
            # The judge reads NHWC only, and does not expect an omitted permutation.
            if operation.code is Op.GROUPED_CONV_2D and call[1][-1].value:
                continue
            if operation.code is Op.TRANSPOSE and call[1][1].omitted:
                continue
            verdicts.append(not any(judge.objections(model, operation, profile)))
            assert driver.takes(*call) == verdicts[-1], (call, list(driver.objections(*call)))
    assert min(verdicts.count(True), verdicts.count(False)) > 200


def test_every_key_and_rule_as_a_default_gives_an_answer_for_every_operation(calls):
    defaults = {"rules": list(RULES), "max_window": 4, "constant": [1, 99], "variable": [0, 99]}
    operations = {op.name: {} for op in Op}
    driver = driver_of({"api_level": 33, "defaults": defaults, "operations": operations}, "all")
    said = {violation.rule for *_, call in calls for violation in driver.objections(*call)}
    assert all(any(rule.sentence in sentence for sentence in said) for rule in RULES.values())


def test_an_objection_names_the_driver_the_operation_and_the_particulars():
    one = operand(1)
    inputs = [*map(operand, [f32(1, 4, 4, 2), 1]), one, one, *map(operand, [2, 2, 0])]
    [found] = load_driver("vsi-npu").objections(Op.MAX_POOL_2D, inputs, [f32(1, 4, 4, 2)])
    assert found.rule == "vsi-npu takes MAX_POOL_2D only if no operand is named twice"
    assert found.found == "input 3 is input 2"


def test_the_cheap_questions():
    npu, armnn = load_driver("vsi-npu"), load_driver("armnn")
    assert npu.implements(Op.SELECT, OperandCode.TENSOR_FLOAT32)
    assert not npu.implements(Op.ADD, OperandCode.TENSOR_FLOAT16)
    assert not armnn.implements(Op.SELECT)
    assert npu.wants_distinct_inputs(Op.CONV_2D) and not armnn.wants_distinct_inputs(Op.CONV_2D)
    assert not npu.takes(Op.DEQUANTIZE, [operand(per_channel(2, 2))], [f32(2, 2)])
    assert npu.takes(Op.DEQUANTIZE, [operand(u8(2, 2))], [f32(2, 2)])


@pytest.mark.parametrize("name", bundled_drivers())
def test_a_driver_survives_json(name):
    driver = load_driver(name)
    assert {driver_of(profile_of(driver)), driver} == {driver}
