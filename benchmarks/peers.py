"""Each format's own runtime: how fast it runs a model, and what it executes to do so."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from nnconv.spec.graph import Array

Feeds = Mapping[str, Array]
Shape = Sequence[int]


class Workload(NamedTuple):
    """As in `Program.summary`: products of convolutions and matrices, bytes read plus written."""

    operations: int
    multiply_adds: int
    bytes_moved: int


def runner(model: Path, feeds: Feeds, threads: int = 1) -> Callable[[], object]:
    """One run at the runtime's fastest setting, from arrays to arrays."""
    if model.suffix == ".onnx":
        session = _onnx_session(model, _onnx_options(threads))
        return lambda: session.run(None, feeds)
    interpreter = _interpreter(model, feeds, num_threads=threads)
    inputs = [(x["index"], feeds[x["name"]]) for x in interpreter.get_input_details()]
    outputs = [y["index"] for y in interpreter.get_output_details()]

    def run() -> list[Array]:
        for index, array in inputs:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def workload(model: Path, feeds: Feeds) -> Workload:
    """What the runtime executes once it has folded constants and fused operators."""
    steps = _onnx_steps if model.suffix == ".onnx" else _tflite_steps
    return _total(steps(model, feeds))


def _total(steps: Iterable[Workload]) -> Workload:
    return Workload(*map(sum, zip(*steps, strict=True)))


def _onnx_options(threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # Threads that spin on after a run would take the cores from whatever is timed next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def _onnx_session(model: Path, options: Any) -> Any:
    return onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])


def _onnx_steps(model: Path, feeds: Feeds) -> Iterator[Workload]:
    options = _onnx_options(threads=1)
    # The next level rewrites layouts for this CPU, and packed weights hide their shapes.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.add_session_config_entry("session.disable_prepacking", "1")
    with tempfile.TemporaryDirectory() as folder:
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = _onnx_session(model, options)
        session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
    for node in (event["args"] for event in events if event["name"].endswith("_kernel_time")):
        kind = node["op_name"]
        inputs, outputs = (
            [shape for typed in node[f"{side}_type_shape"] for shape in typed.values()]
            for side in ("input", "output")
        )
        yield Workload(
            kind not in ("QuantizeLinear", "DequantizeLinear"),
            _onnx_multiply_adds(kind, inputs, outputs[0]),
            sum(int(node[f"{part}_size"]) for part in ("activation", "parameter", "output")),
        )


def _onnx_multiply_adds(kind: str, inputs: Sequence[Shape], y: Shape) -> int:
    if "Conv" in kind:
        weights = inputs[3 if kind.startswith("QLinear") else 1]
        return prod(inputs[0] if "Transpose" in kind else y) * prod(weights[1:])
    return prod(inputs[0]) * y[-1] if "MatMul" in kind or "Gemm" in kind else 0


def _interpreter(model: Path, feeds: Feeds, **options: Any) -> Any:
    interpreter = Interpreter(str(model), **options)
    for details in interpreter.get_input_details():
        if tuple(details["shape"]) != feeds[details["name"]].shape:
            interpreter.resize_tensor_input(details["index"], feeds[details["name"]].shape)
    interpreter.allocate_tensors()
    return interpreter


def _tflite_steps(model: Path, feeds: Feeds) -> Iterator[Workload]:
    interpreter = _interpreter(model, feeds, experimental_op_resolver_type=OpResolverType.AUTO)
    tensors = {details["index"]: details for details in interpreter.get_tensor_details()}
    live = {details["index"] for details in interpreter.get_input_details()}
    for operator in interpreter._get_ops_details():
        if operator["op_name"] == "DELEGATE" or live.isdisjoint(operator["inputs"]):
            continue
        live.update(operator["outputs"])
        inputs, outputs = (
            [tensors[index] for index in operator[side] if index in tensors]
            for side in ("inputs", "outputs")
        )
        shapes = [details["shape"].tolist() for details in inputs]
        yield Workload(
            1,
            _tflite_multiply_adds(operator["op_name"], shapes, outputs[0]["shape"].tolist()),
            sum(
                prod(x["shape"].tolist()) * np.dtype(x["dtype"]).itemsize for x in inputs + outputs
            ),
        )


def _tflite_multiply_adds(kind: str, inputs: Sequence[Shape], y: Shape) -> int:
    match kind:
        case "CONV_2D" | "FULLY_CONNECTED":
            return prod(y) * prod(inputs[1][1:])
        case "DEPTHWISE_CONV_2D":
            return prod(y) * prod(inputs[1][1:3])
        case "TRANSPOSE_CONV":
            return prod(inputs[2]) * prod(inputs[1][:3])
        case "Convolution2DTransposeBias":
            return prod(inputs[0]) * prod(inputs[1][:3])
        case "BATCH_MATMUL":
            return prod(inputs[0]) * y[-1]
    return 0
