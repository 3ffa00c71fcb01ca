"""The files that a command reads and writes."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from nnconv.cli.sources import weight_files
from nnconv.errors import InputError, ModelError
from nnconv.files import check_replaceable
from nnconv.kinds import WRITTEN_HERE

if TYPE_CHECKING:
    from nnconv.program.model import Program

_KINDS = {"onnx": "an ONNX", "tflite": "a TFLite", "ort": "an onnxruntime", "task": "a bundled"}


def is_program(path: Path) -> bool:
    """Whether it starts as a `.nnapi` file does. A pipe is left unread, and taken for one."""
    from nnconv.program.layout import MAGIC

    with suppress(OSError):
        if path.is_fifo():
            return True
        with path.open("rb") as file:
            head = file.read(len(MAGIC))
            return bool(head) and MAGIC.startswith(head)
    return False


def load_program(path: Path) -> "Program":
    """Load a program, or say what the file is instead."""
    from nnconv.program.file import load

    if is_program(path):
        return load(path)
    from nnconv.frontends.detect import detect_format

    try:
        kind = _KINDS[detect_format(path)]
    except ModelError as error:
        raise ModelError(f"expected a .nnapi program, but {error}") from None
    raise ModelError(f"{path} is {kind} model, not a program; make one with `nnconv convert`")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | str | None]) -> None:
    """Refuse, before any long work, an output that would replace an input or cannot be written.

    An input that is text may be `NAME=PATH`.
    """
    sources = [path for given in filter(None, inputs) for path in _readings(given) if path.exists()]
    earlier: list[Path] = []
    for output in filter(None, outputs):
        if output.is_dir():
            raise InputError(f"cannot write {output}: it is a folder")
        if not output.parent.is_dir():
            raise InputError(f"cannot write {output}: there is no folder {output.parent}")
        if output.resolve() in earlier:
            raise InputError(f"{output} is named for two outputs")
        earlier.append(output.resolve())
        if output.is_file() and any(_is_part_of(output, source) for source in sources):
            raise InputError(f"{output} is an input, and would be lost; name another output")
        check_replaceable(output, WRITTEN_HERE)


def _is_part_of(file: Path, source: Path) -> bool:
    """Whether reading `source` reads `file`: itself, one in that folder, or a model's weights."""
    if file.samefile(source):
        return True
    if is_program(file):
        return False
    if source.is_dir():
        return file.resolve().is_relative_to(source.resolve())
    return any(each.is_file() and file.samefile(each) for each in weight_files(source))


def _readings(given: Path | str) -> list[Path]:
    if isinstance(given, Path):
        return [given]
    parts = given.split("=")
    texts = ["=".join(parts[start:]) for start in range(len(parts))]
    return [Path(text).expanduser() if text[:2] == "~/" else Path(text) for text in texts if text]
