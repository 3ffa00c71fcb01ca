"""Run a conformance vector on the device, and judge it by Android's criteria."""

from dataclasses import replace

import numpy as np

from nnconv.runtime.devices.base import Limits, PrepareOptions
from nnconv.runtime.devices.xnnpack import XnnpackDevice
from nnconv.spec.graph import Operand
from nnconv.spec.operations import OPERATIONS

DEVICE = XnnpackDevice()


def with_constant_parameters(vector, also_weights):
    """Many vectors pass parameters and weights as inputs, where a real model has constants."""
    model, fixed = vector.model, set()
    for op, inputs, _ in model.operations:
        parameters = OPERATIONS[op].shape_inputs([model.operands[index] for index in inputs])
        fixed.update(inputs[position] for position in parameters)
    fixed.update(index for index in model.inputs if vector.values[index] is None)
    if also_weights:
        fixed.update(model.inputs[1:])
    operands = list(model.operands)
    for index in fixed.intersection(model.inputs):
        value = vector.values[index]
        operands[index] = Operand(operands[index].type, value, omitted=value is None)
    inputs = tuple(index for index in model.inputs if index not in fixed)
    return vector._replace(model=replace(model, operands=tuple(operands), inputs=inputs))


def is_claimed(vector):
    return all(DEVICE.supported_operations(vector.model))


def run(model, inputs):
    return DEVICE.prepare(model, PrepareOptions()).execute(inputs, Limits())


def check(vector):
    model = vector.model
    half = model.relaxed or any(x.type.code.name == "TENSOR_FLOAT16" for x in model.operands)
    results = run(model, [vector.values[index] for index in model.inputs])
    for index, got in zip(model.outputs, results, strict=True):
        want = vector.values[index]
        if vector.fields["main"]["operands"][index]["ignored"]:
            continue
        assert (got.dtype, got.shape) == (want.dtype, want.shape), vector.name
        if want.dtype.kind == "f":
            atol, rtol = (5 * 2**-10, 5 * 2**-10) if half else (1e-5, 5 * 2**-23)
        else:
            atol, rtol = (1 if want.itemsize == 1 and want.dtype != bool else 0), 0
        np.testing.assert_allclose(
            got.astype(float), want.astype(float), rtol, atol, equal_nan=False, err_msg=vector.name
        )
