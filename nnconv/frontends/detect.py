"""Tell a model's format from its content, or say what the file is instead."""

import io
import re
import zipfile
from pathlib import Path
from typing import BinaryIO, Literal

from nnconv.errors import ModelError
from nnconv.frontends.archives import holds_models, is_tflite, is_zip

Format = Literal["onnx", "tflite", "ort", "task"]

_HEAD = 512
_MOST_FIELDS = 100_000
_VARINT, _BYTES = 0, 2
_GRAPH, _OPSET_IMPORT = 7, 8
_MEMBERS_SHOWN = 4

_FROM_TORCH = (
    "load it in PyTorch, then call nnconv.convert(module, example_inputs=...) "
    "or export it with torch.onnx.export"
)
_CHECKPOINT = f"a PyTorch checkpoint, which nnconv does not open; {_FROM_TORCH}"
_SAVED_MODEL = (
    "a TensorFlow SavedModel; export it with tf.lite.TFLiteConverter.from_saved_model, "
    "or with tf2onnx"
)
_KERAS = "a Keras model or weights; export it with tf.lite.TFLiteConverter.from_keras_model"

# What a file is, by how it starts.
_SIGNATURES = {
    rb"\x89NNAPI": "an nnconv program, which is already converted",
    rb"version https://(git-lfs|hawser)": "a Git LFS pointer; get the model with `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|!--)": (
        "an HTML page; download the model again, from the link to the raw file"
    ),
    rb"\x1f\x8b": "a gzip archive; unpack it first",
    rb"BZh[1-9]|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar": "an archive; unpack it first",
    rb"\x80[\x02-\x05]": f"a pickle, such as {_CHECKPOINT}",
    rb"\x89HDF": _KERAS,
    rb'.{4}\0{4}\{"': f"a safetensors file, which has weights but no graph; {_FROM_TORCH}",
    rb"GGUF": "a GGUF file, which has weights but no graph; export the model to ONNX",
    rb".{4}ET\d\d": f"an ExecuTorch program; export its module instead: {_FROM_TORCH}",
    rb"\x93NUMPY": "a numpy array",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"\x08\x01\x12[\x80-\xff]": f"the graph file of {_SAVED_MODEL}",
    rb"[\t\n\r -~]+\Z": "a text file, not an ONNX or TFLite model",
    rb"\x0a.{1,5}\x0a.*Placeholder": "a frozen TensorFlow graph; export it with tf2onnx",
}


def detect_format(source: Path | bytes) -> Format:
    """Look at the head and the outline of a file, whatever its size or name."""
    if isinstance(source, bytes):
        return _format_of(io.BytesIO(source), "the model")
    try:
        if source.is_dir():
            raise ModelError(f"{source} is {_folder_kind(source)}")
        if source.is_symlink() and not source.exists():
            raise ModelError(f"{source} is a link to {source.readlink()}, which is missing")
        if source.exists() and not source.is_file():
            raise ModelError(f"{source} is a pipe or a device; save the model to a file first")
        with source.open("rb") as file:
            return _format_of(file, str(source))
    except OSError as error:
        raise ModelError(f"cannot read {source}: {error.strerror or error}") from None


def _format_of(file: BinaryIO, name: str) -> Format:
    head = file.read(_HEAD)
    size = file.seek(0, io.SEEK_END)
    if not head:
        raise ModelError(f"{name} is empty")
    if is_tflite(head):
        return "tflite"
    if head[4:8] == b"ORTM":
        return "ort"
    fields, end = _protobuf_outline(file, size)
    if _GRAPH in fields and end == size and (_OPSET_IMPORT in fields or head[0] == 0x08):
        return "onnx"
    for pattern, kind in _SIGNATURES.items():
        if re.match(pattern, head, re.DOTALL):
            raise ModelError(f"{name} is {kind}")
    if is_zip(head):
        if holds_models(file):
            return "task"
        raise ModelError(f"{name} is {_archive_kind(file)}")
    if head[0] == 0x08 and end > size:
        raise ModelError(
            f"{name} is cut short: it has {size:,} bytes, of an ONNX model of at least {end:,}; "
            "copy or download it again"
        )
    if head[0] == 0x08 and _GRAPH in fields:
        raise ModelError(f"{name} is an ONNX model that is damaged from byte {end:,} on")
    raise ModelError(f"{name} is not an ONNX or TFLite model: it starts with {head[:8]!r}")


def _protobuf_outline(file: BinaryIO, size: int) -> tuple[set[int], int]:
    """The outermost fields that have a length, and where the last well-formed field ends."""
    fields: set[int] = set()
    end = file.seek(0)
    for _ in range(_MOST_FIELDS):
        if end >= size:
            return fields, end
        number, wire_type = divmod(_varint(file), 8)
        if number == 0 or wire_type not in (_VARINT, _BYTES):
            return fields, end
        length = _varint(file)
        end = file.tell()
        if wire_type == _BYTES:
            fields.add(number)
            end += length
        file.seek(min(end, size))
    return fields, size


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = int.from_bytes(file.read(1))
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value


def _archive_kind(file: BinaryIO) -> str:
    try:
        with zipfile.ZipFile(file) as archive:
            members = [Path(name) for name in archive.namelist()]
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError):
        return "a zip archive or a PyTorch checkpoint, and is cut short or damaged"
    names = {member.name for member in members}
    if names & {"data.pkl", "archive_format"}:
        return _CHECKPOINT
    if "model.weights.h5" in names:
        return _KERAS
    if "saved_model.pb" in names:
        return f"a zip archive of {_SAVED_MODEL}"
    if members and all(member.suffix == ".npy" for member in members):
        return "a zip archive of numpy arrays"
    return f"a zip archive; unpack it first{_models_among(members)}"


def _folder_kind(folder: Path) -> str:
    if (folder / "saved_model.pb").exists():
        return _SAVED_MODEL
    files = sorted([*folder.glob("*"), *folder.glob("onnx/*")])
    return f"a folder, not a model{_models_among([file.relative_to(folder) for file in files])}"


def _models_among(paths: list[Path]) -> str:
    models = [
        str(path) for path in paths if path.suffix.lower() in (".onnx", ".tflite", ".ort", ".task")
    ]
    return f" (it holds {', '.join(models[:_MEMBERS_SHOWN])})" if models else ""
