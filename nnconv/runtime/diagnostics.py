"""Makes the diagnostic records of compilations and executions."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from nnconv.runtime.devices.base import Device
from nnconv.spec.diagnostics import CompilationRecord, DataClass, ExecutionRecord
from nnconv.spec.enums import FeatureLevel, OperandCode
from nnconv.spec.graph import Model

_SESSION_ID = hash((os.getpid(), time.time_ns())) % 2**31
_DATA_CLASSES = {
    OperandCode.TENSOR_FLOAT32: DataClass.FLOAT32,
    OperandCode.TENSOR_FLOAT16: DataClass.FLOAT16,
    **{code: DataClass.QUANT for code in OperandCode if "QUANT" in code.name},
}


class Reporter:
    """Holds the callbacks of one runtime. No record is made while it has none."""

    def __init__(self, level: FeatureLevel) -> None:
        self._level = level
        self.on_compilation: Callable[[CompilationRecord], None] | None = None
        self.on_execution: Callable[[ExecutionRecord], None] | None = None

    def register(self, listeners: Sequence[Callable[[Any], None] | None]) -> None:
        self.on_compilation, self.on_execution = listeners

    def facts(self, model: Model, devices: Iterable[Device], caching: bool) -> dict[str, Any]:
        """The fields that all records of one compilation share."""
        boundary = {*model.inputs, *model.outputs}
        temporaries = {index for op in model.operations for index in op.outputs} - boundary
        return {
            "session_id": _SESSION_ID,
            "nnapi_version": int(self._level),
            "model_arch_hash": fingerprint(model, values=False),
            "device_ids": ",".join(sorted(f"{each.name}={each.version}" for each in devices)),
            "input_data_class": _data_class(model, model.inputs),
            "output_data_class": _data_class(model, model.outputs),
            "caching_enabled": caching,
            "control_flow_used": any(operand.model for operand in model.operands),
            "dynamic_tensors_used": not all(
                model.operands[index].type.is_specified for index in temporaries
            ),
        }


def fingerprint(model: Model, *, values: bool) -> bytes:
    """32 bytes that tell models apart: by their structure, or by their constants too."""
    operations = [(int(code), inputs, outputs) for code, inputs, outputs in model.operations]
    digest = hashlib.sha256(repr((operations, model.inputs, model.outputs)).encode())
    for operand in model.operands:
        code, *details = operand.type
        digest.update(repr((int(code), details, operand.omitted, operand.value is None)).encode())
        if operand.model:
            digest.update(fingerprint(operand.model, values=values))
        elif values and operand.value is not None:
            digest.update(np.ascontiguousarray(operand.value).data)
    return digest.digest()


def _data_class(model: Model, indexes: Iterable[int]) -> DataClass:
    codes = {model.operands[index].type.code for index in indexes}
    found = {_DATA_CLASSES[code] for code in codes if code in _DATA_CLASSES}
    if len(found) > 1:
        return DataClass.MIXED
    return found.pop() if found else DataClass.OTHER
