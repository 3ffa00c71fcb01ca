"""One row of a table: a few nodes in ONNX's text syntax, to compare with onnxruntime."""

from dataclasses import dataclass

import numpy as np
import pytest

from tests.harness import Refused, check, f32, onnx_model


@dataclass(frozen=True)
class Fixed:
    array: np.ndarray


def fixed(data, dtype=None):
    """An initializer. Python's floats are float32."""
    array = np.asarray(data, dtype)
    return Fixed(array.astype(np.float32) if array.dtype == float else array)


def weights(*shape, **bounds):
    return fixed(f32(*shape, 2, **bounds)[..., 0])


def floats(*values):
    return np.array(values, np.float32)


def model_and_inputs(text, outputs="y", opset=20, **tensors):
    """Arrays are inputs. Numbers, lists and whatever is `fixed` are initializers."""
    inputs = {name: x for name, x in tensors.items() if isinstance(x, np.ndarray)}
    constants = {
        name: (x if isinstance(x, Fixed) else fixed(x)).array
        for name, x in tensors.items()
        if name not in inputs
    }
    model = onnx_model(text, inputs, constants, outputs, opset)
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    return model, inputs


def case(text, *, tolerance=1e-5, steps=0, level=29, refused=None, **description):
    expect = None if refused is None else Refused(refused)
    settings = {"tolerance": tolerance, "steps": steps, "level": level, "expect": expect}

    def run():
        return check(*model_and_inputs(text, **description), **settings)

    return pytest.param(run, id=" ".join(text.split())[:90])
