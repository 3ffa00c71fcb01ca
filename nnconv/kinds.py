"""Tell from its first bytes whether a file is a model, which no other output may replace."""

import re
from enum import StrEnum
from pathlib import Path


class Kind(StrEnum):
    PROGRAM = "an nnconv program"
    VIEW = "a view of a program for Netron"
    ONNX = "an ONNX model"
    TFLITE = "a TFLite model"
    OTHER_MODEL = "a model or its weights"


WRITTEN_HERE = (Kind.PROGRAM, Kind.VIEW)
_HEADS = {
    rb"\x89NNAPI": Kind.PROGRAM,
    rb"\x08.\x12\x06nnconv\x1a": Kind.VIEW,
    rb".{4}TFL3": Kind.TFLITE,
    # The version of the format, and then another field of ModelProto.
    rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]": Kind.ONNX,
    rb'\x80[\x02-\x05]|\x89HDF|GGUF|.{4}(ORTM|ET\d\d|\0{4}\{")': Kind.OTHER_MODEL,
}
# These are zip archives or bare numbers.
_ENDINGS = (".pt", ".pth", ".pt2", ".ckpt", ".keras", ".task", ".pb", ".onnx.data", ".onnx_data")


def kind_of_model(path: Path) -> Kind | None:
    """None for any other file, and for one that cannot be read."""
    try:
        with path.open("rb") as file:
            head = file.read(16)
    except OSError:
        return None
    by_name = Kind.OTHER_MODEL if head and path.name.lower().endswith(_ENDINGS) else None
    return next((kind for at, kind in _HEADS.items() if re.match(at, head, re.DOTALL)), by_name)
