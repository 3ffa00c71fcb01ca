import numpy as np
import pytest

import nnconv
from nnconv.reports.overview import overview_text
from nnconv.reports.text import amount
from tests.examples import images, onnx_example, tflite_example
from tests.harness import f32, onnx_model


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
    ("number", "text"),
    [(0, "0 B"), (999, "999 B"), (999_600, "1 MB"), (np.int64(2**31), "2.15 GB")],
)
def test_amounts(number, text):
    assert amount(number, "B") == text
