"""Hand a model, in whichever form it is given, to its frontend."""

import os
from pathlib import Path
from typing import Any

from nnconv.errors import InputError
from nnconv.frontends.archives import bundled_model
from nnconv.frontends.detect import detect_format
from nnconv.frontends.options import ImportOptions
from nnconv.ir.budget import one_budget
from nnconv.ir.collector import collector_paused
from nnconv.ir.graph import Graph


def import_source(source: Any, options: ImportOptions) -> Graph:
    """The graph of a file, its bytes or an `onnx.ModelProto`."""
    if isinstance(source, str | os.PathLike):
        source = Path(source)
    elif isinstance(source, bytearray | memoryview):
        source = bytes(source)
    elif not isinstance(source, bytes) and type(source).__name__ != "ModelProto":
        kinds = "a path, bytes, an onnx.ModelProto or a torch.nn.Module"
        raise InputError(f"the model must be {kinds}, not {type(source).__name__}")
    return _import_file(source, options)


def unpacked(source: Any, member: str | None) -> Any:
    """The TFLite bytes in a bundle, the `onnx.ModelProto` in an .ort file, or else the source."""
    kind = detect_format(source) if isinstance(source, Path | bytes) else "onnx"
    if kind == "task":
        return bundled_model(source, member)
    if member is not None:
        raise InputError("member: only a bundle, such as a .task file, has members")
    if kind == "ort":
        from nnconv.frontends.onnx.ort_format import read_ort

        return read_ort(source if isinstance(source, bytes) else source.read_bytes())
    return source


@collector_paused()
@one_budget()
def _import_file(source: Any, options: ImportOptions) -> Graph:
    """Each frontend is loaded only when it is needed: importing onnx alone takes long."""
    source = unpacked(source, options.member)
    if isinstance(source, Path | bytes) and detect_format(source) == "tflite":
        from nnconv.frontends.tflite import import_tflite

        return import_tflite(source, options)
    from nnconv.frontends.onnx import import_onnx

    return import_onnx(source, options)
