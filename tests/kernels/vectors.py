"""Android's conformance vectors, run straight on the reference device."""

import base64
import gzip
import json

import numpy as np

from nnconv.runtime.devices.base import DeviceError, Limits, PrepareOptions
from nnconv.runtime.devices.reference import ReferenceDevice
from nnconv.spec.enums import Op, OperandCode
from nnconv.spec.graph import DTYPES, Model, Operand, OperandType, Operation


def cases_in(path):
    with gzip.open(path) as lines:
        return [json.loads(line) for line in lines]


def data_of(operand):
    dtype = DTYPES[OperandCode[operand["type"]]]
    return np.frombuffer(base64.b64decode(operand["data"]), dtype).reshape(operand["dimensions"])


def operand_of(case, operand):
    if operand["type"] == "SUBGRAPH":
        body = case["referenced"][int.from_bytes(base64.b64decode(operand["data"]), "little")]
        return Operand(OperandType(OperandCode.MODEL), model=model_of(case, body))
    channels = operand["per_channel"] or {"scales": [], "channel_dim": 0}
    type = OperandType(
        OperandCode[operand["type"]],
        tuple(operand["dimensions"]),
        float(np.float32(operand["scale"])),
        operand["zero_point"],
        tuple(np.float32(channels["scales"]).tolist()),
        channels["channel_dim"],
    )
    if operand["lifetime"].startswith("CONSTANT"):
        return Operand(type, data_of(operand)) if operand["data"] else Operand(type, omitted=True)
    return Operand(type, omitted=operand["lifetime"] == "NO_VALUE")


def model_of(case, graph):
    return Model(
        tuple(operand_of(case, operand) for operand in graph["operands"]),
        tuple(
            Operation(Op[op["op"]], tuple(op["inputs"]), tuple(op["outputs"]))
            for op in graph["operations"]
        ),
        tuple(graph["inputs"]),
        tuple(graph["outputs"]),
    )


def compute(case):
    main = case["main"]
    inputs = [main["operands"][index] for index in main["inputs"]]
    prepared = ReferenceDevice().prepare(model_of(case, main), PrepareOptions())
    return prepared.execute([data_of(x) if x["data"] else None for x in inputs], Limits(None, 0.2))


def tolerance(case, dtype):
    if dtype.kind != "f":
        return {"atol": int(dtype.kind != "b"), "rtol": 0}
    if case["relaxed"] or any(x["type"] == "TENSOR_FLOAT16" for x in case["main"]["operands"]):
        return {"atol": 5 * 2**-10, "rtol": 5 * 2**-10}
    return {"atol": 1e-5, "rtol": 5 * 2**-23}


def check(case):
    main = case["main"]
    try:
        outputs = compute(case)
    except DeviceError:
        if case["expect_failure"]:
            return
        raise
    assert not case["expect_failure"], case["name"]
    for actual, index in zip(outputs, main["outputs"], strict=True):
        if main["operands"][index]["ignored"] and not case["multinomial_tolerance"]:
            continue
        expected = data_of(main["operands"][index])
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), case["name"]
        if case["multinomial_tolerance"]:
            weights = np.exp(data_of(main["operands"][main["inputs"][0]]).astype(float))
            shares = np.bincount(actual.ravel(), minlength=weights.size) / actual.size
            assert abs(shares - weights / weights.sum()).max() <= case["multinomial_tolerance"]
        else:
            np.testing.assert_allclose(
                actual.astype(float),
                expected.astype(float),
                equal_nan=False,
                err_msg=case["name"],
                **tolerance(case, expected.dtype),
            )
