import numpy as np
import pytest

import nnconv
from nnconv.reports.overview import overview_text
from nnconv.reports.text import amount
from tests.examples import images, onnx_example, tflite_example
from tests.harness import f32, ints, onnx_model


def lines_of(program):
    return [
        " ".join(line.split()) for line in overview_text(program, program.summary()).split("\n")
    ]


def test_a_program_in_a_few_lines():
    model = onnx_model("y = Gemm(x, w, b)", {"x": f32(2, 500)}, {"w": f32(500, 3), "b": f32(3)})
    assert lines_of(nnconv.convert(model)) == [
        "input 'x': float32[2, 500]",
        "output 'y': float32[2, 3]",
        "operations 1: 1 FULLY_CONNECTED",
        "precision all float32",
        "size 6.01 kB of weights, 3 k multiply-adds, 10 kB moved",
        "needs API level 27 (Android 8.1) or later",
    ]


def test_scales_and_what_stayed_float_are_told():
    assert lines_of(nnconv.convert(tflite_example()))[1].endswith("0.00390625, zero point -128")
    program = nnconv.convert(
        onnx_example(), quantize="uint8", calibration=images(4), keep_float=["head"]
    )
    assert any(line.startswith("stays float") and "'head'" in line for line in lines_of(program))


@pytest.mark.parametrize(
    ("node", "level", "risk"),
    [
        ("Conv(x, w)", 29, None),
        ("Conv <dilations = [2, 2]> (x, w)", 29, "a dilated convolution"),
        ("MatMul(x, x)", 29, "weights that are not constant"),
        ("MatMul(x, x)", 33, "BATCH_MATMUL"),
    ],
)
def test_driver_risks_are_named_with_their_layer(node, level, risk):
    model = onnx_model(f"[risky] y = {node}", {"x": f32(1, 2, 8, 8)}, {"w": f32(3, 2, 3, 3)})
    lines = lines_of(nnconv.convert(model, api_level=level))
    risks = [line for line in lines if line.startswith("driver risk")]
    assert [risk in line and "'risky'" in line for line in risks] == [True] * bool(risk)


@pytest.mark.parametrize(("scale", "is_risky"), [(0.25, True), (0.5, False)])
def test_an_output_scale_that_hardware_refuses(scale, is_risky):
    constants = {"s": np.float32(0.5), "t": np.float32(scale), "z": np.uint8(3)}
    model = onnx_model(
        "y = QLinearConv(x, s, z, w, s, z, t, z)",
        {"x": ints(1, 2, 4, 4, low=0, dtype=np.uint8)},
        {"w": ints(2, 2, 1, 1, low=0, dtype=np.uint8), **constants},
    )
    assert any("filter scale" in line for line in lines_of(nnconv.convert(model))) == is_risky


@pytest.mark.parametrize(
    ("number", "text"),
    [(0, "0 B"), (999, "999 B"), (999_600, "1 MB"), (np.int64(2**31), "2.15 GB")],
)
def test_amounts(number, text):
    assert amount(number, "B") == text
