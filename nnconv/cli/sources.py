"""The little that a command must know of a source model before it is converted."""

from pathlib import Path
from typing import TYPE_CHECKING

from nnconv.errors import ModelError

if TYPE_CHECKING:
    from onnx import GraphProto


def input_names(model: Path, member: str | None) -> list[str]:
    from nnconv.frontends.source import unpacked

    source = unpacked(model, member)
    if isinstance(source, Path):
        graph = _onnx_graph(source)
    else:
        graph = None if isinstance(source, bytes) else source.graph
    if graph is None:
        from nnconv.frontends.tflite.reader import ModelFile

        content = source if isinstance(source, bytes) else model.read_bytes()
        return [tensor.name for tensor in ModelFile(content).subgraph(0).inputs]
    constants = {tensor.name for tensor in graph.initializer}
    return [each.name for each in graph.input if each.name not in constants]


def weight_files(path: Path) -> list[Path]:
    """Where its external weights may be, if this file is an ONNX model."""
    try:
        graph = _onnx_graph(path)
    except ModelError:
        return []
    entries = (
        [entry for tensor in graph.initializer for entry in tensor.external_data] if graph else []
    )
    names = {str(entry.value) for entry in entries if entry.key == "location"}
    return [model.parent / name for name in names for model in (path, path.resolve())]


def _onnx_graph(model: Path) -> "GraphProto | None":
    from nnconv.frontends.detect import detect_format

    if detect_format(model) != "onnx":
        return None
    from google.protobuf.message import DecodeError
    from onnx import ModelProto

    try:
        return ModelProto.FromString(model.read_bytes()).graph
    except DecodeError:
        raise ModelError(f"{model} is a damaged ONNX model") from None
