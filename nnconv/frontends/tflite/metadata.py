"""What a TFLite file carries besides its graphs."""

import zipfile
from io import BytesIO

from nnconv.frontends.archives import BAD_ARCHIVE, read_member
from nnconv.frontends.faults import MALFORMED, in_words
from nnconv.frontends.flatbuffer import Table
from nnconv.frontends.tflite.model import Tensor
from nnconv.frontends.tflite.reader import ModelFile
from nnconv.ir.builder import Builder
from nnconv.ir.types import F32

Normalizations = dict[Tensor, tuple[tuple[float, ...], tuple[float, ...]]]

MAX_METADATA_BYTES = 2**28
# The converter writes these for LiteRT itself, and they say nothing of a converted program.
_FOR_LITERT = frozenset({"min_runtime_version", "CONVERSION_METADATA", "keep_stablehlo_constant"})
_DESCRIPTION, _IDENTIFIER, _LABELS = "TFLITE_METADATA", b"M001", "labels.txt"
# The numbers of fields and kinds in metadata_schema.fbs.
_SUBGRAPHS, _INPUTS, _OUTPUTS, _PROCESS_UNITS, _FILES = 3, 2, 3, 4, 6
_NORMALIZATION, _KINDS_OF_LABELS = 1, (2, 3)


def carry_metadata(file: ModelFile, b: Builder) -> Normalizations:
    """Keep the metadata, and give the mean and standard deviation that it has for any input."""
    _carry_files(file, b)
    if (description := b.metadata.get(_DESCRIPTION, b""))[4:8] != _IDENTIFIER:
        return {}
    try:
        for subgraph in Table.root(description).tables(_SUBGRAPHS)[:1]:
            _carry_labels(subgraph, b)
            return _normalizations(subgraph, file.subgraph(0).inputs)
    except MALFORMED as error:
        b.diagnostics.notice(
            "metadata", f"{_DESCRIPTION} is damaged and was not used: {in_words(error)}"
        )
    return {}


def _carry_files(file: ModelFile, b: Builder) -> None:
    """The named buffers, and the files of an appended archive."""
    room = MAX_METADATA_BYTES

    def fits(name: str, size: int) -> bool:
        nonlocal room
        if size > room:
            text = f"{name!r} was left out, as metadata may take {MAX_METADATA_BYTES >> 20} MiB"
            b.diagnostics.notice("metadata", text)
            return False
        room -= size
        return True

    for name, data in file.metadata().items():
        if name not in _FOR_LITERT and fits(name, data.size):
            b.metadata[name] = data.tobytes()
    try:
        if zipfile.is_zipfile(stream := BytesIO(file.data)):
            with zipfile.ZipFile(stream) as archive:
                for member in archive.infolist():
                    if not member.is_dir() and fits(member.filename, member.file_size):
                        b.metadata[member.filename] = read_member(archive, member)
    except BAD_ARCHIVE as error:
        b.diagnostics.notice(
            "metadata", f"the appended archive is damaged and was left out: {in_words(error)}"
        )


def _carry_labels(subgraph: Table, b: Builder) -> None:
    """The first file of labels becomes the program's. Those after it are often translations."""
    names = [
        entry.text(0)
        for output in subgraph.tables(_OUTPUTS)
        for entry in output.tables(_FILES)
        if entry.number(2, "Int8") in _KINDS_OF_LABELS and entry.text(0) in b.metadata
    ]
    if names:
        text = b.metadata[_LABELS if _LABELS in names else names[0]].removeprefix(b"\xef\xbb\xbf")
        b.metadata[_LABELS] = b"".join(line + b"\n" for line in text.splitlines())


def _normalizations(subgraph: Table, inputs: list[Tensor]) -> Normalizations:
    return {
        tensor: (tuple(options.array(0, F32).tolist()), tuple(options.array(1, F32).tolist()))
        for tensor, described in zip(inputs, subgraph.tables(_INPUTS), strict=False)
        for unit in described.tables(_PROCESS_UNITS)
        if unit.number(0, "Uint8") == _NORMALIZATION and (options := unit.table(1))
    }
