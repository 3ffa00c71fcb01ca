import runpy
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import nnconv
from nnconv.spec.enums import OperandCode
from tests.harness import LEVELS, assert_close, check, ints, open_session

MOBILENET = "mobilenet_v1_025_128_uint8.tflite"


@pytest.mark.parametrize("level", [27, 29, 33])
def test_uint8_mobilenet_has_no_float_and_equals_the_reference_kernels(shared, level):
    path = shared / "zoo" / "models" / MOBILENET
    source = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    source.allocate_tensors()
    (softmax,) = [op for op in source._get_ops_details() if op["op_name"] == "SOFTMAX"]
    logits, (output,) = softmax["inputs"][0], source.get_output_details()
    whole = nnconv.convert(path, api_level=level)
    cut = nnconv.convert(
        path, api_level=level, outputs=[source.get_tensor_details()[logits]["name"]]
    )
    floats = {OperandCode.TENSOR_FLOAT32, OperandCode.TENSOR_FLOAT16}
    assert not floats & {operand.type.code for operand in whole.model.operands}

    for image in np.load(shared / "zoo" / "inputs" / f"{MOBILENET}.npz")["input"]:
        source.set_tensor(source.get_input_details()[0]["index"], image)
        source.invoke()
        for program, index, steps in [(cut, logits, 0), (whole, output["index"], 1)]:
            with open_session(program) as session:
                actual = session.run({"input": image}).values()
            assert_close(actual, [source.get_tensor(index)], steps=steps)


@pytest.mark.parametrize("level", [level for level in LEVELS if level >= 29])
def test_the_example_model(level):
    script = Path(__file__).parents[3] / "models" / "tflite_example.py"
    data = runpy.run_path(str(script))["build"]()
    check(data, {"image": ints(1, 32, 32, 3, low=-128, high=127, dtype=np.int8)}, level, steps=1)
