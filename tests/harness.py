"""Convert a small model, run it, and compare it with its source's own runtime."""

import os
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import nnconv

LEVELS = (27, 28, 29, 30, 31, 33)
_ONNX_TYPES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class Refused:
    """Expect an UnsupportedError that holds this text."""

    text: str = ""


def f32(*shape, low=-2.0, high=2.0):
    return np.random.default_rng([1, *shape]).uniform(low, high, shape).astype(np.float32)


def ints(*shape, low=-9, high=9, dtype=np.int64):
    return np.random.default_rng([2, *shape]).integers(low, high, shape, dtype, endpoint=True)


def bools(*shape):
    return np.asarray(np.random.default_rng([3, *shape]).random(shape) < 0.5)


def onnx_model(text, inputs, constants=None, outputs="y", opset=20):
    """A model from nodes in ONNX's text syntax. Its outputs' types are left to the reader."""
    declared = ", ".join(
        f"{_ONNX_TYPES.get(x.dtype.name, x.dtype.name)}{list(x.shape) or ''} {name}"
        for name, x in inputs.items()
    )
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "custom": 1]> '
        f"g ({declared}) => ({', '.join(outputs.split())}) {{ {text} }}"
    )
    for name, array in (constants or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def run_source(model, inputs):
    """Outputs in order, from onnxruntime with no rewriting or from LiteRT's reference kernels."""
    if isinstance(model, onnx.ModelProto):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level, options.intra_op_num_threads = 3, 1
        return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    interpreter = Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    for details in interpreter.get_input_details():
        interpreter.set_tensor(details["index"], inputs[details["name"]])
    interpreter.invoke()
    return [
        interpreter.get_tensor(d["index"]) if d["shape"].all() else np.zeros(d["shape"], d["dtype"])
        for d in interpreter.get_output_details()
    ]


def open_session(program):
    """On the bundled executor, or on the NNAPI library that NNCONV_TEST_LIBRARY names."""
    library = os.environ.get("NNCONV_TEST_LIBRARY")
    return nnconv.Session(program, backend="nnapi" if library else "bundled", library=library)


def operations(program):
    """The names of the main model's operations, in order."""
    return " ".join(operation.code.name for operation in program.model.operations)


def assert_close(actual, expected, tolerance=1e-5, steps=0):
    """Floats agree within `tolerance` of full scale, and integers within `steps`."""
    for got, want in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        allowed = steps
        if want.dtype.kind == "f":
            allowed = tolerance * np.abs(want).max(initial=1, where=np.isfinite(want))
        np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=0, atol=allowed)


def check(model, inputs, level=29, expect=None, tolerance=1e-5, steps=0, **options):
    """`expect` is the operations' names in order, or `Refused`. Gives the program."""
    if isinstance(expect, Refused):
        with pytest.raises(nnconv.UnsupportedError) as caught:
            nnconv.convert(model, api_level=level, **options)
        assert expect.text in str(caught.value)
        return None
    program = nnconv.convert(model, api_level=level, **options)
    assert program.api_level <= level
    with open_session(program) as session:
        actual = list(session.run(inputs).values())
    assert_close(actual, run_source(model, inputs), tolerance, steps)
    if expect is not None:
        assert operations(program) == expect
    return program
