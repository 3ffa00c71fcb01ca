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
        dtypes = {i: model.operands[i].type.dtype for i in (*model.inputs, *model.outputs)}
        self._inputs = [
            (position, details["index"], _other_dtype(x.dtype, dtypes[model.inputs[position]]))
            for (position, x), details in zip(read, inputs, strict=True)
        ]
        self._outputs = [
            (details["index"], _other_dtype(dtypes[index], tensors[index].dtype))
            for index, details in zip(model.outputs, outputs, strict=True)
        ]
        self._lock = threading.Lock()

    def execute(self, inputs: Sequence[Array | None], limits: Limits) -> list[Array]:
        with self._lock:
            # The interpreter cannot be stopped, so a deadline is only checked before it starts.
            if limits.deadline is not None and time.monotonic() > limits.deadline:
                raise DeviceError(ResultCode.MISSED_DEADLINE_TRANSIENT, "the deadline has passed")
            interpreter = self._interpreter
            for position, index, dtype in self._inputs:
                x = inputs[position]
                if x is None:
                    raise DeviceError(ResultCode.OP_FAILED, f"input {position} is omitted")
                interpreter.set_tensor(index, x if dtype is None else _converted(x, dtype))
            try:
                interpreter.invoke()
            except RuntimeError as error:
                raise DeviceError(ResultCode.OP_FAILED, f"LiteRT failed: {error}") from None
            get = interpreter.get_tensor
            return [
                get(index) if dtype is None else _converted(get(index), dtype)
                for index, dtype in self._outputs
            ]


def _other_dtype(wanted: Dtype, given: Dtype) -> Dtype | None:
    return None if wanted == given else wanted


def _converted(array: Array, dtype: Dtype) -> Array:
    """Across the boundary, inside which uint8 may be held as int8, and float16 is float32."""
    if dtype in (INT8, UINT8):
        return np.asarray(flip_sign(array))
    with np.errstate(over="ignore"):
        return array.astype(dtype)
