"""A test is a row: ONNX text, its tensors, and the operations expected at each API level."""

import numpy as np
import pytest

from tests.harness import check, onnx_model


def case(text, ops, constants=None, outputs="y", tolerance=1e-5, **inputs):
    """`ops` maps a level to the operations' names, to `Refused`, or to None for any."""
    constants = {name: _array(value) for name, value in (constants or {}).items()}
    title = " ".join(text.split())[:70]
    return [
        pytest.param(
            text, inputs, constants, outputs, level, expect, tolerance, id=f"{title}@{level}"
        )
        for level, expect in ops.items()
    ]


def _array(value):
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def table(*cases):
    """A test that runs each case at each of its levels against onnxruntime."""
    names = ("text", "inputs", "constants", "outputs", "level", "expect", "tolerance")

    @pytest.mark.parametrize(names, [row for rows in cases for row in rows])
    def test(text, inputs, constants, outputs, level, expect, tolerance):
        check(onnx_model(text, inputs, constants, outputs), inputs, level, expect, tolerance)

    return test
