"""An ONNX model on onnxruntime."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from nnconv.errors import ModelError
from nnconv.frontends.onnx.class_labels import class_names
from nnconv.frontends.onnx.source import read_graph
from nnconv.frontends.onnx.tensors import PLAIN_TYPES, Weights
from nnconv.program.model import Port
from nnconv.spec.graph import Array
from nnconv.verification.noise import Shapes, feed_onnx_noise
from nnconv.verification.onnx_grids import grids_of
from nnconv.verification.runtimes import (
    Declared,
    Grid,
    Step,
    cannot_load,
    cannot_run,
    need,
    require_tensors,
)

_QUIET = 4
_INT8, _UINT8 = onnx.TensorProto.INT8, onnx.TensorProto.UINT8
_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
_INTEGER_PRODUCTS = ("QLinear", "QGemm", "MatMulInteger", "ConvInteger")


class OrtModel:
    """`ports` give the types of the tensors at which the program starts.

    If `source` was read from an `ort_file`, that is run wherever it can be, to check the reading.
    """

    runtime = "onnxruntime"

    def __init__(
        self,
        source: Path | bytes | onnx.ModelProto,
        options: Mapping[str, Any],
        ports: Sequence[Port],
        noise: Shapes,
        ort_file: bytes | None = None,
    ) -> None:
        self._ort = need("onnxruntime", "onnxruntime")
        self._model = _copy_of(source)
        self._path = source if isinstance(source, Path) else None
        graph = self._model.graph
        self._ort_file = ort_file
        self._own_ends = {each.name for each in graph.input}, {each.name for each in graph.output}
        self.outputs = options.get("outputs") or [output.name for output in graph.output]
        _cut(self._model, options.get("inputs") or [], self.outputs, ports)
        if noise:
            feed_onnx_noise(self._model, noise)
        fixed = options.get("constants") or {}
        for place in reversed(range(len(graph.initializer))):
            if graph.initializer[place].name in fixed:
                del graph.initializer[place]
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self.inputs: Mapping[str, Declared] = {
            each.name: _declared(each.type.tensor_type, options.get("dims") or {})
            for each in graph.input
            if each.name not in self._constants
        }
        read = read_graph(graph)
        self._grids, self._labels = grids_of(read), class_names(read, read.nodes)
        unreadable = {name for name, grid in self._grids.items() if grid is None}
        computed = {name for node in graph.node for name in node.output if name}
        self.tensors: Collection[str] = computed - unreadable
        self.has_float16 = any(t.data_type == onnx.TensorProto.FLOAT16 for t in graph.initializer)
        self._weights = self._external_weights()
        self._unsign_channels_last_filters()

    def grid(self, tensor: str) -> Grid | None:
        return self._grids.get(tensor)

    def start(self, wanted: Sequence[str], tuned: bool = False) -> Step:
        graph, names = self._model.graph, list(dict.fromkeys(wanted))
        declared = {each.name: each for each in graph.input}
        del graph.output[:]
        graph.output.extend(declared.get(name, onnx.ValueInfoProto(name=name)) for name in names)
        try:
            settings = self._settings(tuned)
            is_whole = self._own_ends[0] == declared.keys() and self._own_ends[1].issuperset(names)
            is_rewritten = not is_whole or self._multiplies_unsigned_by_signed()
            content = None if is_rewritten else self._ort_file
            content = content or self._model.SerializeToString()
            session = self._ort.InferenceSession(content, settings, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors have no base class of their own.
            raise cannot_load(self.runtime, error) from None

        def step(inputs: Mapping[str, Array]) -> dict[str, Array]:
            try:
                results = session.run(names, dict(inputs))
            except Exception as error:
                raise cannot_run(self.runtime, error) from None
            return dict(zip(names, map(self._in_numbers, results), strict=True))

        return step

    def _in_numbers(self, result: Any) -> Array:
        """String labels and ZipMap's dictionaries, as a program gives them."""
        if isinstance(result, list):
            rows = [{str(label): score for label, score in row.items()} for row in result]
            return np.array(
                [[row[k] for k in self._labels if k in row] for row in rows], np.float32
            )
        if result.dtype != object:
            return result
        numbers = {label: place for place, label in enumerate(self._labels)}
        return np.reshape([numbers.get(label, -1) for label in result.flat], result.shape)

    def _settings(self, tuned: bool) -> Any:
        settings = self._ort.SessionOptions()
        settings.log_severity_level = _QUIET
        settings.add_external_initializers(list(self._weights), list(self._weights.values()))
        if self._path:
            settings.add_session_config_entry(_WEIGHTS_FOLDER, str(self._path.parent))
        if self._multiplies_unsigned_by_signed():
            # On x86 without VNNI that saturates, and the cure is one of the graph rewrites.
            settings.add_session_config_entry("session.x64quantprecision", "1")
        elif not tuned:
            settings.graph_optimization_level = self._ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        return settings

    def _multiplies_unsigned_by_signed(self) -> bool:
        kinds = self._kinds()
        return any(
            _INT8 in map(kinds.get, node.input) and kinds.get([*node.input, "", ""][2]) != _INT8
            for node in self._model.graph.node
            if node.op_type.startswith(_INTEGER_PRODUCTS)
        )

    def _unsign_channels_last_filters(self) -> None:
        """onnxruntime's cure for saturation passes over the QLinearConv of its own domain."""
        graph, weights, kinds = self._model.graph, Weights(self._path), self._kinds()
        for node in graph.node:
            if (node.domain, node.op_type) != ("com.microsoft", "QLinearConv"):
                continue
            zero, filters, _, filter_zero = map(kinds.get, node.input[2:6])
            if (zero, filters, filter_zero) == (_UINT8, _INT8, _INT8):
                self._ort_file = None
                for place in (3, 5):
                    codes = weights.read(self._constants[node.input[place]]).view(np.uint8) ^ 128
                    node.input[place] = f"{node.output[0]}/unsigned {place}"
                    graph.initializer.append(numpy_helper.from_array(codes, node.input[place]))

    def _kinds(self) -> dict[str, int]:
        return {name: tensor.data_type for name, tensor in self._constants.items()}

    def _external_weights(self) -> dict[str, Any]:
        """onnxruntime would not follow a link out of the model's folder, so it is handed these."""
        weights = Weights(self._path)
        return {
            name: self._ort.OrtValue.ortvalue_from_numpy(weights.read(tensor))
            for name, tensor in self._constants.items()
            if tensor.external_data and tensor.data_type in PLAIN_TYPES
        }


def _copy_of(source: Path | bytes | onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.ModelProto()
    try:
        if isinstance(source, onnx.ModelProto):
            model.CopyFrom(source)
        else:
            model.ParseFromString(source.read_bytes() if isinstance(source, Path) else source)
    except DecodeError as error:
        raise ModelError(f"the ONNX model is damaged: {error}") from None
    return model


def _cut(
    model: onnx.ModelProto, cuts: Sequence[str], outputs: Sequence[str], ports: Sequence[Port]
) -> None:
    """Leave only what lies between the cuts and the outputs, and no shape annotation."""
    graph = model.graph
    source = read_graph(graph)
    require_tensors([*cuts, *outputs], source.tensor_names())
    nodes, needed = source.plan(outputs, cuts)
    # The frontend takes Constant nodes for initializers, so `nodes` has none of them.
    kept = needed.difference(cuts).union(*(node.outputs for node in nodes)) - {""}
    for place in reversed(range(len(graph.node))):
        if kept.isdisjoint(graph.node[place].output):
            del graph.node[place]
    for node in graph.node:
        # A node may be needed for one output while the graph is cut at another.
        node.output[:] = [f"{name}/unused" if name in cuts else name for name in node.output]
    for fields, dropped in ((graph.initializer, cuts), (graph.input, ())):
        for place in reversed(range(len(fields))):
            if fields[place].name not in needed or fields[place].name in dropped:
                del fields[place]
    declared = {each.name for each in graph.input}
    for port in ports:
        if port.name in cuts and port.name not in declared:
            kind = helper.np_dtype_to_tensor_dtype(port.dtype)
            graph.input.append(helper.make_tensor_value_info(port.name, kind, port.shape))
    del graph.value_info[:]


def _declared(tensor: onnx.TypeProto.Tensor, dims: Mapping[str, int]) -> Declared:
    sizes = [dims.get(size.dim_param, max(size.dim_value, 1)) for size in tensor.shape.dim]
    return Declared(tuple(sizes), np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type)))
