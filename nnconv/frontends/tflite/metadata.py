"""What a TFLite file carries besides its graphs."""

import lzma
import zipfile
import zlib
from io import BytesIO

from nnconv.frontends.faults import MALFORMED
from nnconv.frontends.tflite.reader import ModelFile
from nnconv.ir.builder import Builder

MAX_METADATA_BYTES = 2**28
# The converter writes these for LiteRT itself, and they say nothing of a converted program.
_FOR_LITERT = frozenset({"min_runtime_version", "CONVERSION_METADATA", "keep_stablehlo_constant"})
_BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


def carry_metadata(file: ModelFile, b: Builder) -> None:
    """Keep the named buffers, and the files of an appended archive, such as labels."""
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
                        b.metadata[member.filename] = archive.read(member)
    except (*_BAD_ARCHIVE, *MALFORMED) as error:
        b.diagnostics.notice(
            "metadata", f"the appended archive is damaged and was left out: {error}"
        )
