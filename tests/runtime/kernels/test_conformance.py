"""Android's conformance vectors, run straight on the reference device."""

from collections import defaultdict

import numpy as np
import pytest

from nnconv.runtime.devices.base import DeviceError
from nnconv.spec.enums import Op, OperandCode
from tests.runtime.kernels.running import run
from tests.spec.vectors import read

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def vectors(shared):
    by_op = defaultdict(list)
    for vector in read(shared / "cts" / "cases"):
        by_op[vector.model.operations[-1].code].append(vector)
    return by_op


def tolerance(model, dtype):
    if dtype.kind != "f":
        return {"atol": int(dtype.kind != "b"), "rtol": 0}
    if model.relaxed or any(x.type.code == OperandCode.TENSOR_FLOAT16 for x in model.operands):
        return {"atol": 5 * 2**-10, "rtol": 5 * 2**-10}
    return {"atol": 1e-5, "rtol": 5 * 2**-23}


def backwards_in_memory(x):
    """The same values, as a view like those that REVERSE and the slices hand on."""
    return np.flip(np.flip(x).copy(order="F")) if x is not None and x.ndim else x


def check(fields, model, values, arranged=lambda x: x):
    inputs = [arranged(values[index]) for index in model.inputs]
    if fields["expect_failure"]:
        with pytest.raises(DeviceError):
            run(model, *inputs, loop_timeout=0.05)
        return
    for actual, index in zip(run(model, *inputs), model.outputs, strict=True):
        declared = model.operands[index].type
        if limit := fields["multinomial_tolerance"]:
            odds = np.exp(inputs[0].ravel().astype(float))
            shares = np.bincount(actual.ravel(), minlength=odds.size) / actual.size
            np.testing.assert_allclose(shares, odds / odds.sum(), rtol=0, atol=limit)
        elif not fields["main"]["operands"][index]["ignored"]:
            assert (actual.shape, actual.dtype) == (declared.shape, declared.dtype), fields["name"]
            expected = values[index] if actual.size else np.empty(declared.shape)
            np.testing.assert_allclose(
                actual.astype(float),
                expected.astype(float),
                equal_nan=False,
                err_msg=fields["name"],
                **tolerance(model, declared.dtype),
            )


@pytest.mark.parametrize("op", Op, ids=lambda op: op.name)
def test_every_vector_passes(vectors, op):
    assert vectors[op]
    for vector in vectors[op]:
        check(*vector)
    for vector in vectors[op][::5]:
        check(*vector, arranged=backwards_in_memory)


def test_invalid_graphs_fail_with_androids_result_code(shared):
    for fields, model, values in read(shared / "cts" / "invalid"):
        call, _, code = fields["rejected_by"].split()
        if call == "Execution_compute":
            with pytest.raises(DeviceError) as caught:
                run(model, *(values[index] for index in model.inputs))
            assert caught.value.result_code == int(code), fields["name"]
