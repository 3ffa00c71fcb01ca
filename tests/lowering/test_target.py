"""One rule on the target is all that it takes to steer every kind of conversion."""

import numpy as np
import pytest

import nnconv
from nnconv.lowering import target
from nnconv.spec.checks import Violation
from nnconv.spec.enums import Op
from tests.harness import Refused, assert_close, check, f32, onnx_model, open_session, operations

X = {"x": f32(1, 4, 6, 6, low=-5, high=5)}


@pytest.fixture
def forbid(monkeypatch):
    def forbid(*names, where=lambda inputs: True):
        def rule(_, op, inputs, outputs):
            if op.name in names and where(inputs):
                yield Violation(f"the test forbids {op.name}")

        monkeypatch.setattr(target, "RULES", [*target.RULES, rule])

    return forbid


def test_a_rule_sends_a_float_conversion_to_the_expansion(forbid):
    model = onnx_model("y = HardSwish(x)", X)
    check(model, X, 30, "HARD_SWISH")
    forbid("HARD_SWISH")
    check(model, X, 30, "ADD MUL MUL")


def test_a_rule_sends_a_quantized_conversion_to_the_expansion(forbid):
    model, x = onnx_model("y = HardSwish(x)", X), X["x"]
    options = {"api_level": 30, "quantize": "int8", "calibration": [X], "allow_float": False}
    assert operations(nnconv.convert(model, **options)) == "HARD_SWISH"
    forbid("HARD_SWISH")
    program = nnconv.convert(model, **options)
    assert set(operations(program).split()) == {"ADD", "MUL"}
    with open_session(program) as session:
        assert_close(session.run(X).values(), [x * np.clip(x + 3, 0, 6) / 6], tolerance=0.02)


def test_a_rule_sees_the_real_operands(forbid):
    forbid("HARD_SWISH", where=lambda inputs: inputs[0].type.nbytes == 40)
    inputs = {"x": f32(2, 5), "z": f32(2, 6)}
    model = onnx_model("y = HardSwish(x) w = HardSwish(z)", inputs, outputs="y w")
    check(model, inputs, 30, "ADD MUL MUL HARD_SWISH")


def test_quantization_keeps_in_float_what_is_refused_in_8_bits_alone(forbid):
    forbid("SOFTMAX", where=lambda inputs: inputs[0].type.scale)
    program = nnconv.convert(onnx_model("y = Softmax(x)", X), quantize="uint8", calibration=[X])
    assert operations(program) == "SOFTMAX"
    assert "the test forbids SOFTMAX" in [notice.text for notice in program.notices]


def test_a_form_that_is_refused_halfway_leaves_nothing_behind(forbid):
    inputs, weights = {"x": f32(1, 2, 8, 8)}, {"w": f32(3, 2, 2, 2)}
    model = onnx_model("y = Conv<dilations=[2, 2]>(x, w)", inputs, weights)
    check(model, inputs, 28, "SPACE_TO_BATCH_ND CONV_2D BATCH_TO_SPACE_ND")
    forbid("BATCH_TO_SPACE_ND", "TRANSPOSE", "EMBEDDING_LOOKUP", "STRIDED_SLICE")
    check(model, inputs, 28, "CONV_2D")


def test_with_no_form_left_the_rule_is_the_reason(forbid):
    forbid(*[op.name for op in Op if op is not Op.RESHAPE])
    check(onnx_model("y = HardSwish(x)", X), X, 30, Refused("the test forbids HARD_SWISH"))
