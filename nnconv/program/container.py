"""The outside of a `.nnapi` file: its header, its sections and its checksum."""

import zlib
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import BinaryIO, NamedTuple

from nnconv.errors import ModelError
from nnconv.program import layout
from nnconv.program.layout import CHECKSUM, HEADER, MAGIC, SECTION, VERSION, aligned
from nnconv.program.pool import Pool
from nnconv.spec.enums import FeatureLevel

_NEEDED: dict[int, tuple[bytes, ...]] = {1: (*layout.TABLES, layout.TEXT, layout.POOL)}
_NEEDED[2] = (*_NEEDED[1], *layout.TABLES_OF_VERSION_2)
_UPGRADE = "it was written by a newer release of nnconv; upgrade nnconv, or convert the model again"


class Section(NamedTuple):
    tag: bytes
    content: bytes | memoryview


class Damage(Exception):
    """The file breaks a rule of the format."""


def write(file: BinaryIO, level: FeatureLevel, sections: Sequence[Section], pool: Pool) -> None:
    checksum = 0
    for piece in chain([_head(level, sections, pool)], pool.pieces()):
        checksum = zlib.crc32(piece, checksum)
        file.write(piece)
    file.write(CHECKSUM.pack(checksum))


def _head(level: FeatureLevel, sections: Sequence[Section], pool: Pool) -> bytes:
    """All that comes before the pool. The sections decide the version."""
    version = 2 if any(tag in layout.TABLES_OF_VERSION_2 for tag, _ in sections) else 1
    count = len(sections) + 1
    start = HEADER.size + count * SECTION.size
    directory, body = bytearray(), bytearray()
    for tag, content in sections:
        flags = layout.REQUIRED if tag in _NEEDED[version] else 0
        directory += SECTION.pack(tag, flags, start + len(body), len(content))
        body += content
        body += bytes(-len(body) % layout.SECTION_ALIGNMENT)
    pool_start = aligned(start + len(body), layout.POOL_ALIGNMENT)
    directory += SECTION.pack(layout.POOL, layout.REQUIRED, pool_start, pool.size)
    size = pool_start + pool.size + CHECKSUM.size
    header = HEADER.pack(MAGIC, version, level, size, count)
    return (header + directory + body).ljust(pool_start, b"\0")


def read(content: memoryview) -> tuple[FeatureLevel, list[Section]]:
    """Check the file as a whole, and give its sections as views of `content`."""
    head = bytes(content[: HEADER.size])
    if not head or not MAGIC.startswith(head[: len(MAGIC)]):
        raise ModelError(_what_else(head))
    if len(head) < HEADER.size:
        raise ModelError(f"it is cut short, at {len(head)} bytes")
    _, version, level, size, count = HEADER.unpack(head)
    if version > VERSION:
        raise ModelError(f"its format version is {version}, and we read {VERSION}: {_UPGRADE}")
    if len(content) < size:
        raise ModelError(f"it is cut short, at {len(content):,} of {size:,} bytes")
    if len(content) > size:
        raise Damage(f"it has {len(content):,} bytes where its header says {size:,}")
    body = content[: -CHECKSUM.size]
    if zlib.crc32(body) != CHECKSUM.unpack(content[-CHECKSUM.size :])[0]:
        raise Damage("its checksum does not match")
    directory = body[HEADER.size :][: count * SECTION.size]
    if version == 0 or len(directory) != count * SECTION.size:
        raise Damage("its header is not valid")
    if level not in tuple(FeatureLevel):
        raise ModelError(f"it needs NNAPI feature level {level}, which is unknown: {_UPGRADE}")
    return FeatureLevel(level), _sections(body, SECTION.iter_unpack(directory), _NEEDED[version])


def _sections(
    body: memoryview, directory: Iterable[tuple[bytes, int, int, int]], needed: Sequence[bytes]
) -> list[Section]:
    sections = []
    for tag, flags, offset, size in directory:
        if flags & layout.REQUIRED and tag not in needed:
            raise ModelError(f"it needs section {tag!r}, which is unknown: {_UPGRADE}")
        alignment = layout.POOL_ALIGNMENT if tag == layout.POOL else layout.SECTION_ALIGNMENT
        if offset + size > len(body) or offset % alignment:
            raise Damage(f"section {tag!r} is out of place")
        if tag in needed or tag not in layout.TABLES_OF_VERSION_2:
            sections.append(Section(tag, body[offset : offset + size]))
    tags = [section.tag for section in sections]
    for tag in needed:
        if tags.count(tag) != 1:
            raise Damage(f"it does not have exactly one section {tag!r}")
    return sections


def _what_else(head: bytes) -> str:
    if not head:
        return "it is empty"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; fetch the file itself with `git lfs pull`"
    if head[4:8] == b"TFL3":
        return "it is a TFLite model; make a program of it with `nnconv convert`"
    # An ONNX file starts with field 1, its IR version.
    if head[0] == 0x08:
        return "it looks like an ONNX model; make a program of it with `nnconv convert`"
    return "it is not a .nnapi file"
