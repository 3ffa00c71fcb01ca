"""Members of zip archives, read into memory. No member's name is ever used as a path."""

import zipfile
import zlib
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from nnconv.errors import InputError, ModelError
from nnconv.frontends.faults import MALFORMED

BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, *MALFORMED)
MAX_UNPACKED_BYTES = 2**31
MAX_MEMBERS, MAX_DEPTH = 4096, 4
# Weights hardly compress, so a large member that does is a trap or a mistake.
_ANY_RATIO_BYTES, _MOST_RATIO = 2**26, 100
HEAD_BYTES = 8


def is_tflite(head: bytes) -> bool:
    return head[4:8] == b"TFL3"


def is_zip(head: bytes) -> bool:
    """MediaPipe's bundles have a few bytes of padding before the archive."""
    return b"PK\x03\x04" in head[:HEAD_BYTES]


def read_member(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, count: int | None = None
) -> bytes:
    """Its first `count` bytes, or all that its header declares, and never more."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile puts no bound on what the other methods expand to.
        raise ValueError(f"{member.filename!r} is neither stored nor deflated")
    with archive.open(member) as stream:
        return stream.read(member.file_size if count is None else count)


def holds_models(file: BinaryIO) -> bool:
    """Whether the archive has a TFLite model, or a bundle that may have one."""
    names: list[str] = []
    try:
        with zipfile.ZipFile(file) as archive:
            names = archive.namelist()
            return any(_candidates(archive))
    except BAD_ARCHIVE:  # reading the model will then tell what is wrong
        return any(name.endswith((".tflite", ".task")) for name in names)


def bundled_model(source: Path | bytes, wanted: str | None) -> bytes:
    """The TFLite model in a bundle. One in an inner bundle is named "inner.task/model.tflite"."""
    name, bundle = str(source) if isinstance(source, Path) else "the bundle", _Bundle()
    try:
        with zipfile.ZipFile(source if isinstance(source, Path) else BytesIO(source)) as archive:
            models = bundle.models(archive)
            return bundle.read(*models[_chosen(list(models), wanted, name)])
    except BAD_ARCHIVE as error:
        raise ModelError(f"cannot read {name}: {error}") from None


def _chosen(names: list[str], wanted: str | None, bundle: str) -> str:
    if not names:
        raise ValueError("it holds no TFLite model")
    matches = [name for name in names if wanted is None or wanted == name] or [
        name for name in names if wanted in (PurePosixPath(name).name, PurePosixPath(name).stem)
    ]
    if len(matches) != 1:
        listed = ", ".join(map(repr, names))
        fault = f"holds {len(names)} models" if wanted is None else f"has no one model {wanted!r}"
        raise InputError(f"{bundle} {fault}; choose with member= (--member) among {listed}")
    return matches[0]


def _candidates(archive: zipfile.ZipFile) -> dict[zipfile.ZipInfo, bytes]:
    """Models and inner bundles, told by their first bytes, which come with them."""
    heads = {x: read_member(archive, x, HEAD_BYTES) for x in archive.infolist()[:MAX_MEMBERS]}
    return {member: head for member, head in heads.items() if is_tflite(head) or is_zip(head)}


class _Bundle:
    """Holds a bundle and all those within it to the limits."""

    def __init__(self) -> None:
        self._bytes = self._members = 0

    def models(
        self, archive: zipfile.ZipFile, depth: int = 0
    ) -> dict[str, tuple[zipfile.ZipFile, zipfile.ZipInfo]]:
        self._members += len(archive.infolist())
        if depth >= MAX_DEPTH or self._members > MAX_MEMBERS:
            raise ValueError(f"a bundle has at most {MAX_MEMBERS:,} members, {MAX_DEPTH} deep")
        if min((member.header_offset for member in archive.infolist()), default=0) >= HEAD_BYTES:
            raise ValueError("it is cut short or damaged")  # the directory found is an inner one
        found = {}
        for member, head in _candidates(archive).items():
            if is_tflite(head):
                found[member.filename] = archive, member
            else:
                inner = self.models(zipfile.ZipFile(BytesIO(self.read(archive, member))), depth + 1)
                found |= {f"{member.filename}/{name}": model for name, model in inner.items()}
        return found

    def read(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
        self._bytes += (size := member.file_size)
        if self._bytes > MAX_UNPACKED_BYTES:
            limit = f"{MAX_UNPACKED_BYTES >> 30} GiB"
            raise ValueError(f"{member.filename!r} has {size:,} bytes, past the limit of {limit}")
        if self._bytes > _ANY_RATIO_BYTES and size > _MOST_RATIO * member.compress_size:
            limit = f"{_MOST_RATIO} times its packed size"
            raise ValueError(f"{member.filename!r} has {size:,} bytes, past the limit of {limit}")
        return read_member(archive, member)
