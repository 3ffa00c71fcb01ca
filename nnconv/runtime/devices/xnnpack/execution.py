"""Run a translated model on LiteRT's interpreter."""

import threading
import time
from collections.abc import Sequence

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from nnconv.runtime.devices.base import DeviceError, Limits
from nnconv.runtime.devices.xnnpack.flatbuffer import write
from nnconv.runtime.devices.xnnpack.graph import INT8, UINT8, Dtype, Unsupported, flip_sign
from nnconv.runtime.devices.xnnpack.translation import translate
from nnconv.spec.enums import ResultCode
from nnconv.spec.graph import Array, Model


class PreparedModel:
    """One interpreter, which executions take in turn."""

    def __init__(self, model: Model, threads: int) -> None:
        graph, tensors, refusals = translate(model)
        if refusals:
            raise DeviceError(ResultCode.BAD_DATA, f"cannot run {min(refusals.items())[1]}")
        read = [(n, tensors[index]) for n, index in enumerate(model.inputs) if index in tensors]
        try:
            content = write(
                graph.operators, [x for _, x in read], [tensors[i] for i in model.outputs]
            )
            self._interpreter = Interpreter(model_content=content, num_threads=threads)
            self._interpreter.allocate_tensors()
        except (Unsupported, RuntimeError, ValueError) as error:
            raise DeviceError(ResultCode.OP_FAILED, f"LiteRT refused the model: {error}") from None
        inputs, outputs = (
            self._interpreter.get_input_details(),
            self._interpreter.get_output_details(),
        )
        self._inputs = [
            (position, self._interpreter.tensor(details["index"]), tensor.dtype)
            for (position, tensor), details in zip(read, inputs, strict=True)
        ]
        self._outputs = [
            (details["index"], model.operands[index].type.dtype)
            for index, details in zip(model.outputs, outputs, strict=True)
        ]
        self._lock = threading.Lock()

    def execute(self, inputs: Sequence[Array | None], limits: Limits) -> list[Array]:
        with self._lock:
            # The interpreter cannot be stopped, so a deadline is only checked before it starts.
            if limits.deadline is not None and time.monotonic() > limits.deadline:
                raise DeviceError(ResultCode.MISSED_DEADLINE_TRANSIENT, "the deadline has passed")
            for position, buffer, dtype in self._inputs:
                array = inputs[position]
                if array is None:
                    raise DeviceError(ResultCode.OP_FAILED, f"input {position} is omitted")
                buffer()[...] = _converted(array, dtype)
            try:
                self._interpreter.invoke()
            except RuntimeError as error:
                raise DeviceError(ResultCode.OP_FAILED, f"LiteRT failed: {error}") from None
            return [
                _converted(self._interpreter.get_tensor(i), dtype) for i, dtype in self._outputs
            ]


def _converted(array: Array, dtype: Dtype) -> Array:
    """Across the boundary, inside which uint8 may be held as int8, and float16 is float32."""
    if array.dtype == dtype:
        return array
    if dtype in (INT8, UINT8):
        return flip_sign(array)
    with np.errstate(over="ignore"):
        return array.astype(dtype)
